"""`rejects list`, `show`, `replay` and `drop`."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from starfeed.cli import options as flag
from starfeed.cli.database import for_reading, for_writing
from starfeed.cli.envelopes import body_as_json, print_envelope
from starfeed.cli.options import configure, read_file, read_past
from starfeed.cli.output import print_json, print_table, say, warn
from starfeed.control.rejects import Reject, Selection, drop_rejects, list_rejects, read_rejects
from starfeed.errors import ConfigError, StarfeedError
from starfeed.model.star import Star
from starfeed.processes import complete
from starfeed.settings import MAX_KEY

app = typer.Typer(no_args_is_help=True, help="Work on rejected messages.", rich_markup_mode=None)

Ids = Annotated[list[int] | None, Argument(metavar="[ID]...", min=1, max=MAX_KEY)]
All = Annotated[bool, Option("--all", help="Every reject.")]
Reason = Annotated[str | None, Option(help="Those of this kind, or whose reason has this text.")]

_SHOWN_FAILURES = 20


def _select(
    star: Star,
    ids: list[int] | None,
    everything: bool,
    queue: str | None,
    reason: str | None,
    since: str | None,
) -> Selection:
    if not (ids or everything or queue or reason or since):
        raise ConfigError("choose rejects by id, or with --all, --queue, --reason or --since")
    return Selection(ids or (), queue, reason, read_past("--since", since or None, star))


def _require_found(selection: Selection, count: int) -> None:
    if count < len(set(selection.ids)):
        raise StarfeedError("there is no reject under some of these ids; see `rejects list`")


@app.command("list")
def list_(
    ids: Ids = None,
    everything: flag.Unlimited = False,
    queue: flag.Queue = None,
    reason: Reason = None,
    since: flag.Since = None,
    limit: flag.Limit = 100,
    as_json: flag.Json = False,
    database_url: flag.DatabaseUrl = None,
    model: flag.Model = None,
) -> None:
    """List rejects, newest first."""
    settings, star = configure(needs_hooks=False, database_url=database_url, model=model)
    selection = _select(star, ids, True, queue, reason, since)

    async def read() -> list[dict[str, Any]]:
        async with for_reading(settings, star) as (connection, _):
            return await list_rejects(
                connection, star, selection, None if everything else limit + 1
            )

    rows = complete(read())
    shown = rows if everything else rows[:limit]
    print_json(shown) if as_json else print_table("Rejects", shown)
    if len(shown) < len(rows):
        warn(flag.BEYOND_LIMIT)


@app.command()
def show(
    ids: Ids = None,
    everything: All = False,
    queue: flag.Queue = None,
    reason: Reason = None,
    since: flag.Since = None,
    body: Annotated[bool, Option("--body", help="Write only the body's exact bytes.")] = False,
    as_json: flag.Json = False,
    database_url: flag.DatabaseUrl = None,
    model: flag.Model = None,
) -> None:
    """Show rejects with their properties and bodies."""
    settings, star = configure(needs_hooks=False, database_url=database_url, model=model)
    selection = _select(star, ids, everything, queue, reason, since)
    documents = []

    def emit(reject: Reject) -> None:
        if as_json:
            documents.append(reject.described() | body_as_json(reject.envelope, settings))
        else:
            print_envelope(reject.envelope, None if body else reject.described(), settings)

    async def read() -> None:
        count = 0
        async with for_reading(settings, star) as (connection, _):
            async for rejects in read_rejects(connection, star, selection):
                for reject in rejects:
                    emit(reject)
                count += len(rejects)
        _require_found(selection, count)

    complete(read())
    if as_json:
        print_json(documents)


@app.command()
def replay(
    ids: Ids = None,
    everything: All = False,
    queue: flag.Queue = None,
    reason: Reason = None,
    since: flag.Since = None,
    file: Annotated[Path | None, Option(help="A corrected body for the one ID.")] = None,
    as_json: flag.Json = False,
    database_url: flag.DatabaseUrl = None,
    model: flag.Model = None,
) -> None:
    """Load rejects again. Each keeps its first time and place."""
    from starfeed.operations.replay import replay

    settings, star = configure(database_url=database_url, model=model)
    selection = _select(star, ids, everything, queue, reason, since)
    if file and len(selection.ids) != 1:
        raise ConfigError("--file corrects one reject; give exactly one id")
    corrected = read_file(file) if file else None

    skipped: Counter[str] = Counter()

    def skip(reject: Reject) -> None:
        skipped[reject.kind] += 1

    async def attempt_all() -> tuple[int, int, list[dict[str, Any]]]:
        loaded, failed = 0, 0
        failures: list[dict[str, Any]] = []
        async with for_writing(settings, star) as connection:
            async for outcome in replay(connection, star, settings, selection, corrected, skip):
                batch = outcome.batch
                loaded += batch.messages - batch.repeats - batch.rejects
                failed += batch.rejects
                for reject in outcome.rejects[: _SHOWN_FAILURES - len(failures)]:
                    failures.append(
                        {"reject_id": reject.envelope.reject_id, "reason": reject.reason}
                    )
        return loaded, failed, failures

    loaded, failed, failures = complete(attempt_all())
    if as_json:
        print_json(
            {"loaded": loaded, "rejected": failed, "skipped": skipped.total(), "failures": failures}
        )
    else:
        if failures:
            print_table("Still rejected", failures)
        say(f"Loaded {loaded:,}; {failed:,} still rejected.")
        for kind, count in skipped.items():
            say(f"Skipped {count:,} of the kind {kind}: replay by its id each that should win.")
    _require_found(selection, loaded + failed)
    raise typer.Exit(1 if failed else 0)


@app.command()
def drop(
    ids: Ids = None,
    everything: All = False,
    queue: flag.Queue = None,
    reason: Reason = None,
    since: flag.Since = None,
    as_json: flag.Json = False,
    database_url: flag.DatabaseUrl = None,
    model: flag.Model = None,
) -> None:
    """Delete rejects for good."""
    settings, star = configure(needs_hooks=False, database_url=database_url, model=model)
    selection = _select(star, ids, everything, queue, reason, since)

    async def delete() -> int:
        async with for_reading(settings, star) as (connection, _):
            return await drop_rejects(connection, star, selection)

    count = complete(delete())
    print_json({"dropped": count}) if as_json else say(f"Dropped {count:,}.")
    _require_found(selection, count)
