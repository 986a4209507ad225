"""`load`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from starfeed.cli import options as flag
from starfeed.cli.database import for_writing
from starfeed.cli.options import complete, configure, read_moment
from starfeed.cli.output import print_json, print_table, say
from starfeed.model.records import ACTIONS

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
    null: Annotated[str | None, _option("TEXT", "The cell that means NULL.")] = None,
    time: Annotated[str | None, _option("COLUMN", "Each row's time.")] = None,
    at: Annotated[str | None, _option("TIME", "The moment of the extract.")] = None,
    until: Annotated[str | None, _option("COLUMN", "When each row ends.")] = None,
    until_inclusive: Annotated[
        bool, Option("--until-inclusive", help="--until is the last valid day.")
    ] = False,
    keep_keys: Annotated[str | None, _option("COLUMN", "Surrogate keys to keep.")] = None,
    full: Annotated[bool, Option("--full", help="End the members that the source lacks.")] = False,
    incremental: Annotated[str | None, _option("COLUMN", "From its watermark on.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only print the difference.")] = False,
    as_json: flag.Json = False,
    database_url: flag.DatabaseUrl = None,
    model: flag.Model = None,
    batch_size: flag.BatchSize = None,
    key_range: flag.KeyRange = None,
) -> None:
    """Backfill dimensions and facts from a file or a query. Exits 1 if a row is rejected."""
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
        null=null,
        time=time,
        at=read_moment("--at", at, star) if at else None,
        until=until,
        until_inclusive=until_inclusive,
        keep_keys=keep_keys,
        full=full,
        incremental=incremental,
        dry_run=dry_run,
    )
    names = job.options(star).tables

    async def work() -> "Summary":
        async with for_writing(settings, star) as connection:
            with _progress() as progress:
                return await run_job(connection, star, settings, job, progress)

    summary = complete(work())
    _report(summary, names, dry_run, as_json)
    raise typer.Exit(1 if summary.rejected else 0)


@contextmanager
def _progress() -> Iterator[Callable[[float], None]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Reading", total=None)
        yield lambda done: bar.update(task, description="Loading", total=1, completed=done)


def _report(summary: "Summary", names: tuple[str, ...], dry_run: bool, as_json: bool) -> None:
    counts = summary.counts
    tables = [*names, *(t for t in counts if t not in names and counts[t].total())]
    if as_json:
        actions = (*ACTIONS, "rejected")
        report = {"load_id": summary.load_id, "dry_run": dry_run, "rejected": summary.rejected}
        print_json(
            report
            | {"tables": {table: {a: counts[table][a] for a in actions} for table in tables}}
            | {
                name: getattr(summary, name)
                for name in ("skipped", "reasons", "notes", "difference")
            }
        )
        return
    for table, rows in summary.difference.items():
        print_table(f"The first rows that would differ in {table}", rows)
    others = [a for a in ACTIONS if a not in _ALWAYS and any(counts[t][a] for t in tables)]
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
