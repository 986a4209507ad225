"""`check`: what the model makes of sample messages. It needs no server."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument

from starfeed.cli import options as flag
from starfeed.cli import sender as message
from starfeed.cli.gaps import coverage_of, described, show_gaps, show_unread
from starfeed.cli.options import configure, read_file
from starfeed.cli.output import print_json, print_table, say
from starfeed.errors import ConfigError, RejectionError
from starfeed.formats.readers import Readers
from starfeed.model.envelope import Envelope
from starfeed.model.records import Record
from starfeed.model.star import Star, Table


def check(
    queue: Annotated[str | None, Argument(metavar="[QUEUE]")] = None,
    files: Annotated[list[Path] | None, Argument(metavar="[FILE]...", help="- is stdin.")] = None,
    content_type: message.ContentType = None,
    routing_key: message.RoutingKey = None,
    headers: message.Headers = None,
    properties: message.Properties = None,
    as_json: flag.Json = False,
    model: flag.Model = None,
) -> None:
    """Validate the model, and show the records that each file would give. Exits 1 on a reject."""
    settings, star = configure(model=model)
    if queue is None:
        tables = [
            {
                "table": f"{star.schema}.{name}",
                "queue": table.queue,
                "key": ", ".join(table.key),
                "columns": ", ".join(_columns(table)),
            }
            for name, table in star.tables.items()
        ]
        valid = f"{settings.model or 'The built-in model'} is valid"
        print_json({"ok": True, "tables": tables}) if as_json else print_table(valid, tables)
        return
    star.fed_by(queue)  # Refuses a name that is not in the model.
    if not files:
        raise ConfigError("give the files to check after the queue; - is standard input")
    readers = Readers(star, settings)
    sender = message.read_sender(star, content_type, routing_key, headers, properties)
    results, coverages = [], []
    for path in files:
        envelope = sender.envelope(queue, read_file(path))
        coverages.append(coverage := coverage_of(readers, envelope))
        results.append({"file": str(path)} | _outcome(readers, envelope) | described(coverage))
    if as_json:
        print_json(results)
    else:
        for result in results:
            _show(result)
        show_gaps(coverages)
    raise typer.Exit(1 if any("rejected" in result for result in results) else 0)


def _columns(table: Table) -> list[str]:
    names = [*table.value_types, *table.lookup_types, *(each.name for each in table.generated)]
    return [name for name in names if name not in table.key]


def _outcome(readers: Readers, envelope: Envelope) -> dict[str, Any]:
    reading = readers.decode(envelope, datetime.now(UTC))
    if isinstance(reading, RejectionError):
        return {"rejected": reading.kind, "reason": reading.reason}
    return {
        "records": [_described(readers.star, record) for record in reading.records],
        "skipped": reading.skipped,
        "unread": sorted(set(reading.unread)),
    }


def _described(star: Star, record: Record) -> dict[str, Any]:
    table = star.tables[record.table]
    return {
        "table": record.table,
        "key": dict(zip(table.key, record.key, strict=True)),
        "time": record.time,
        "sequence": record.sequence,
        "deleted": record.deleted,
        "values": {name: record.values[name] for name in table.fields if name in record.values},
        "lines": list(record.lines),
        **({"removed_lines": list(record.removed_lines)} if record.removed_lines else {}),
    }


def _rows(record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    said = {"time": record["time"], "sequence": record["sequence"]}
    said["deleted"] = record["deleted"] or None
    about = {f"({name})": value for name, value in said.items() if value is not None}
    removed = [line | {"(line deleted)": True} for line in record.get("removed_lines", ())]
    for line in [*record["lines"], *removed] or [{}]:
        # In a dimension, NULL and absent differ; absent is the empty cell.
        values = {n: "NULL" if v is None else v for n, v in (record["values"] | line).items()}
        yield record["key"] | values | about


def _show(result: dict[str, Any]) -> None:
    file = result["file"]
    if "rejected" in result:
        say(f"{file}: rejected ({result['rejected']}): {result['reason']}")
        return
    for table in dict.fromkeys(record["table"] for record in result["records"]):
        records = [record for record in result["records"] if record["table"] == table]
        print_table(f"{file}: {table}", [row for record in records for row in _rows(record)])
    if result["skipped"]:
        say(f"{file}: `where` skips {result['skipped']} of its records")
    show_unread(file, result["unread"])
