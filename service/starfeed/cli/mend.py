"""`reprocess`, `retract` and `prune`."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from starfeed.cli import options as flag
from starfeed.cli.database import for_reading, for_writing
from starfeed.cli.options import configure, read_moment, read_past, read_span
from starfeed.cli.output import print_json, print_table, say
from starfeed.cli.progress import progress
from starfeed.errors import ConfigError
from starfeed.model.envelope import Span
from starfeed.model.keys import typed_key
from starfeed.model.records import ACTIONS
from starfeed.model.star import Star
from starfeed.operations.mend.report import Report
from starfeed.processes import Pipe, complete, forked, processes_for
from starfeed.settings import MAX_KEY, Settings

if TYPE_CHECKING:
    from starfeed.operations.mend.mending import Mending

_SHOWN = 20


def reprocess(
    queue: flag.Queue = None,
    since: flag.Since = None,
    until: flag.Until = None,
    dry_run: flag.DryRun = False,
    as_json: flag.Json = False,
    database_url: flag.DatabaseUrl = None,
    model: flag.Model = None,
    processes: flag.Processes = None,
) -> None:
    """Read kept messages again under the current model. Exits 1 if some had to be left."""
    settings, star = configure(database_url=database_url, model=model, processes=processes)
    report = _reprocess(settings, star, read_span(star, queue, since, until), dry_run)
    totals = report.totals
    lines = [
        f"Messages read again: {totals['messages']:,}. Records that differ: {totals['records']:,}."
    ]
    unread = {"erased": "erased messages", "not_kept": "messages not kept", "loads": "loads"}
    if counted := [f"{words} {totals[name]:,}" for name, words in unread.items() if totals[name]]:
        lines.append(f"Not read again: {', '.join(counted)}.")
    _finish(report, lines, dry_run, as_json)


def _reprocess(settings: Settings, star: Star, span: Span, dry_run: bool) -> Report:
    from starfeed.operations.mend.mending import Mending
    from starfeed.operations.mend.reprocess import reprocess, reprocess_share

    async def take_share(pipe: Pipe) -> Report:
        with pipe:
            queues = pipe.recv()
            async with for_writing(settings, star) as connection:
                mending = Mending(connection, star, settings, dry_run, lambda *at: pipe.send(at))
                return await reprocess_share(mending, span, queues)

    count = processes_for(len(star.queues) if span.queue is None else 1, settings, star)
    with forked([take_share] * (count - 1)) as others:
        return _run(settings, star, dry_run, lambda mending: reprocess(mending, span, others))


def retract(
    subject: Annotated[
        list[str] | None, Argument(metavar="[TABLE KEY...]", help="One member's or fact's records.")
    ] = None,
    at: Annotated[str | None, Option(help="With TABLE KEY: only the records at this time.")] = None,
    message: Annotated[
        list[int] | None, Option(metavar="NUMBER", min=1, max=MAX_KEY, help="Repeatable.")
    ] = None,
    batch: Annotated[int | None, Option(metavar="ID", min=1, max=MAX_KEY)] = None,
    load: Annotated[int | None, Option(metavar="ID", min=1, max=MAX_KEY)] = None,
    queue: flag.Queue = None,
    since: flag.Since = None,
    until: flag.Until = None,
    undo: Annotated[
        int | None, Option(metavar="ID", min=1, max=MAX_KEY, help="Take a retraction back.")
    ] = None,
    listing: Annotated[bool, Option("--list", help="List the retractions.")] = False,
    dry_run: flag.DryRun = False,
    as_json: flag.Json = False,
    database_url: flag.DatabaseUrl = None,
    model: flag.Model = None,
) -> None:
    """Make the tables what they would be had some records never arrived."""
    from starfeed.operations.mend import choices
    from starfeed.operations.mend import retract as operation

    settings, star = configure(database_url=database_url, model=model)
    ways = [subject, message, batch, load, queue or since or until, undo, listing]
    if (
        sum(map(bool, ways)) != 1
        or (at and not subject)
        or bool(queue) != bool(since)
        or (until and not since)
    ):
        raise ConfigError(
            "choose one of: TABLE KEY... [--at T], --message NUMBER, --batch ID, --load ID, "
            "--queue Q --since T [--until T], --undo ID, --list"
        )
    if listing:
        return _list_retractions(settings, star, as_json)
    if undo:
        report = _run(settings, star, dry_run, lambda mending: operation.undo(mending, undo))
        return _finish(
            report, [f"Records put back: {report.totals['records']:,}."], dry_run, as_json
        )
    choice: choices.Choice
    if subject:
        table = star.table(subject[0])
        moment = read_moment("--at", at, star) if at else None
        choice = choices.OneKey(table, typed_key(table, subject[1:]), moment)
    elif message:
        choice = choices.Messages(tuple(message))
    elif batch:
        choice = choices.OneBatch(batch)
    elif load:
        choice = choices.OneLoad(load)
    else:
        choice = choices.Received(read_span(star, queue, since, until))
    report = _run(settings, star, dry_run, lambda mending: operation.retract(mending, choice))
    lines = [f"Records retracted: {report.totals['records']:,}."]
    if report.retraction_id:
        lines.append(f"To take it back: starfeed retract --undo {report.retraction_id}")
    return _finish(report, lines, dry_run, as_json)


def _list_retractions(settings: Settings, star: Star, as_json: bool) -> None:
    from starfeed.control.retractions import list_retractions

    async def read() -> list[dict[str, Any]]:
        async with for_reading(settings, star) as (connection, _):
            return await list_retractions(connection, star)

    rows = complete(read())
    print_json(rows) if as_json else print_table("Retractions", rows)


def prune(
    before: Annotated[str, Option(help="A time, or a span before now such as 400d.")],
    dry_run: flag.DryRun = False,
    as_json: flag.Json = False,
    database_url: flag.DatabaseUrl = None,
    model: flag.Model = None,
) -> None:
    """Free space by freezing history before a time, for good. The star stays as it is."""
    from starfeed.operations.mend.prune import prune

    settings, star = configure(needs_hooks=False, database_url=database_url, model=model)
    moment = read_past("--before", before, star)
    assert moment is not None
    report = _run(settings, star, dry_run, lambda mending: prune(mending, moment))
    removed = ", ".join(
        f"{name.replace('_', ' ')} {count:,}" for name, count in report.totals.items()
    )
    _finish(report, [f"Removed: {removed}."], dry_run, as_json)


def _run(
    settings: Settings, star: Star, dry_run: bool, work: Callable[["Mending"], Awaitable[Report]]
) -> Report:
    from starfeed.operations.mend.mending import Mending

    async def run() -> Report:
        async with for_writing(settings, star) as connection:
            with progress() as tell:
                return await work(Mending(connection, star, settings, dry_run, tell))

    return complete(run())


def _finish(report: Report, lines: list[str], dry_run: bool, as_json: bool) -> None:
    counts = {table: own for table, own in report.counts.items() if own.total()}
    if as_json:
        print_json(
            ({"retraction_id": report.retraction_id} if report.retraction_id else {})
            | {"dry_run": dry_run, **report.totals}
            | {"tables": {table: {a: own[a] for a in ACTIONS} for table, own in counts.items()}}
            | {"left": report.left.total(), "examples": report.examples}
        )
        raise typer.Exit(1 if report.left else 0)
    if counts:
        shown = [action for action in ACTIONS if any(own[action] for own in counts.values())]
        rows = [{"table": t} | {a: f"{own[a]:,}" for a in shown} for t, own in counts.items()]
        print_table("Rows", rows)
    if report.left:
        examples = [{k: v for k, v in each.items() if v} for each in report.examples[:_SHOWN]]
        print_table(f"Left as they were: {report.left.total():,}", examples)
    for line in [*lines, *(["That was a dry run: nothing was written."] if dry_run else [])]:
        say(line)
    raise typer.Exit(1 if report.left else 0)
