"""`load`."""

from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from starfeed.cli import options as flag
from starfeed.cli.database import for_writing
from starfeed.cli.options import configure, read_moment
from starfeed.cli.output import print_json, print_table, say
from starfeed.cli.progress import progress
from starfeed.errors import ConfigError
from starfeed.model.records import ACTIONS, CONFLICTS
from starfeed.model.times import read_duration
from starfeed.processes import complete

if TYPE_CHECKING:
    from starfeed.operations.backfill.load import Summary

_ALWAYS = ("inserted", "versioned", "overwritten", "unchanged", "rejected")


def _option(metavar: str, text: str, **more: Any) -> Any:
    return Option(metavar=metavar, help=text, **more)


def load(
    tables: Annotated[list[str], Argument(metavar="TABLE...", help="As named in the model.")],
    file: Annotated[Path | None, Option(help="XML, JSON or delimited text; - is stdin.")] = None,
    query: Annotated[str | None, _option("SQL", "A SELECT.")] = None,
    source_url: Annotated[
        str | None,
        _option("URL", "For --query; by default the warehouse.", envvar="STARFEED_SOURCE_URL"),
    ] = None,
    delimiter: Annotated[str | None, _option("CHARACTER", "By default one of , ; tab |")] = None,
    columns: Annotated[str | None, _option("A,B,...", "For a file with no header.")] = None,
    encoding: Annotated[str | None, _option("NAME", "By default UTF-8.")] = None,
    quote: Annotated[str | None, _option("CHARACTER", 'Or none. By default ".')] = None,
    null: Annotated[
        list[str] | None, _option("TEXT", "A cell that means NULL. Repeatable.")
    ] = None,
    time: Annotated[str | None, _option("COLUMN", "Each row's time.")] = None,
    at: Annotated[str | None, _option("TIME", "The moment of the extract.")] = None,
    until: Annotated[str | None, _option("COLUMN", "When each row ends.")] = None,
    until_inclusive: Annotated[
        bool, Option("--until-inclusive", help="--until is the last valid day.")
    ] = False,
    keep_keys: Annotated[str | None, _option("COLUMN", "Surrogate keys to keep.")] = None,
    full: Annotated[bool, Option("--full", help="End all that the source lacks.")] = False,
    allow_destructive: Annotated[
        bool, Option("--allow-destructive", help="Let --full end over a tenth of a table.")
    ] = False,
    incremental: Annotated[str | None, _option("COLUMN", "From its watermark on.")] = None,
    look_back: Annotated[
        str | None, _option("SPAN|N", "How far below the watermark to start: 1d, or 10000.")
    ] = None,
    correct: Annotated[
        bool, Option("--correct", help="Win over messages that have the same time.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only print the difference.")] = False,
    as_json: flag.Json = False,
    database_url: flag.DatabaseUrl = None,
    model: flag.Model = None,
    batch_size: flag.BatchSize = None,
    key_range: flag.KeyRange = None,
) -> None:
    """Backfill dimensions and facts from a file or a query. Exits 1 if any row is rejected."""
    from starfeed.operations.backfill.job import Job, run_job

    settings, star = configure(
        database_url=database_url, model=model, batch_size=batch_size, key_range=key_range
    )
    job = Job(
        tables=tables,
        file=file,
        query=query,
        source_url=source_url if query else None,
        delimiter="\t" if delimiter in ("tab", "\\t") else delimiter,
        columns=[name.strip() for name in columns.split(",")] if columns else None,
        encoding=encoding,
        quote=quote,
        null=null or (),
        time=time,
        at=read_moment("--at", at, star) if at else None,
        until=until,
        until_inclusive=until_inclusive,
        keep_keys=keep_keys,
        full=full,
        incremental=incremental,
        look_back=_look_back(look_back),
        correct=correct,
        allow_destructive=allow_destructive,
        dry_run=dry_run,
    )
    names = job.options(star).tables

    async def work() -> "Summary":
        async with for_writing(settings, star) as connection:
            with progress() as tell:
                return await run_job(connection, star, settings, job, tell)

    summary = complete(work())
    _report(summary, names, dry_run, as_json)
    raise typer.Exit(1 if summary.rejected or summary.conflicts else 0)


def _look_back(text: str | None) -> timedelta | int | None:
    if text is None or text.isdecimal():
        return int(text) if text else None
    if (span := read_duration(text)) is None:
        raise ConfigError(f"--look-back {text!r} is neither a span such as 2h nor a count")
    return span


def _report(summary: "Summary", names: tuple[str, ...], dry_run: bool, as_json: bool) -> None:
    counts = summary.counts
    tables = [*names, *(t for t in counts if t not in names and counts[t].total())]
    if as_json:
        actions = (*ACTIONS, "rejected", CONFLICTS)
        report = {"load_id": summary.load_id, "dry_run": dry_run, "rejected": summary.rejected}
        print_json(
            report
            | {"tables": {table: {a: counts[table][a] for a in actions} for table in tables}}
            | {
                name: getattr(summary, name)
                for name in ("conflicts", "skipped", "reasons", "notes", "difference")
            }
            | {"reconciliation": {t: asdict(each) for t, each in summary.reconciliation.items()}}
        )
        return
    for table, rows in summary.difference.items():
        print_table(f"The first rows that would differ in {table}", rows)
    for table, each in summary.reconciliation.items():
        first = {kind: "; ".join(map(", ".join, keys)) for kind, keys in each.examples.items()}
        print_table(
            f"{table}, against the source",
            [
                {"records": k, "count": f"{n:,}", "such as": first.get(k)}
                for k, n in each.counts.items()
            ],
        )
        print_table("Sums", [{"measure": name, **sums} for name, sums in each.sums.items()])
    others = [
        a for a in (*ACTIONS, CONFLICTS) if a not in _ALWAYS and any(counts[t][a] for t in tables)
    ]
    print_table(
        "Dry run: nothing was written" if dry_run else f"Load {summary.load_id}",
        [{"table": t} | {a: f"{counts[t][a]:,}" for a in (*_ALWAYS, *others)} for t in tables],
    )
    for line in (*summary.notes, *summary.reasons):
        say(line)
    if summary.skipped:
        say(f"`where` skipped {summary.skipped:,} records.")
    if summary.rejected and not dry_run:
        say(f"Rejected {summary.rejected:,}; see `starfeed rejects list`.")
    if summary.conflicts:
        listed = "" if dry_run else " See `starfeed rejects list --reason conflict`."
        say(
            f"Rows that lost to another record with their key and time: {summary.conflicts:,}. "
            f"With --correct they would win.{listed}"
        )
