"""etl.change, the log: every record that a table has had, which its rows are folded from."""

from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Any, Literal, NamedTuple

from pydantic import TypeAdapter
from pydantic_core import SchemaValidator, core_schema, to_json

from starfeed.control.batch import Batch
from starfeed.history.entry import Entry
from starfeed.history.placing import Latest, Need
from starfeed.history.ties import in_history_order
from starfeed.model.envelope import Arrival, ArrivalKind, new_arrival
from starfeed.model.records import Record, key_of
from starfeed.model.star import Star, Table
from starfeed.model.values import PYTHON_TYPES
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import columns, etl_table, listed, unnest

# The columns that hold an `Arrival`, here and in etl.reject.
ARRIVAL: tuple[str, ...] = (
    "arrival_kind",
    "batch_id",
    "message_number",
    "message_time",
    "load_id",
    "load_row",
)
ARRIVAL += ("queue", "corrected_by")
_COLUMNS = (
    *("business_key", "values", "lines", "own_time", "sequence", "deleted", "pinned_key"),
    *("removed_lines", "until", "position", "rank", "effective_at", *ARRIVAL),
)
ALL_COLUMNS = ("table_name", *_COLUMNS)
# In SQL, an entry's `Arrival.place` and `Entry.wanted_at`.
PLACE = "coalesce(entry.message_number, entry.load_row, 0)"
WANTED_AT = "coalesce(entry.own_time, entry.message_time)"
# The log, and the entries that retractions have taken out of it. Both have the same columns.
Shelf = Literal["change", "retracted"]
SHELVES: tuple[Shelf, ...] = ("change", "retracted")
_KINDS = {kind.value: kind for kind in ArrivalKind}
_PAGE_ENTRIES = 20_000
_SIZE = """count(*) AS entries,
           coalesce(sum(octet_length(concat("values", lines, removed_lines))), 0) AS text_bytes"""


def arrival_of(row: Sequence[Any]) -> Arrival:
    """From the values of the `ARRIVAL` columns."""
    return new_arrival((_KINDS[row[0]], *row[1:]))


def entry_rows(entries: Iterable[Entry]) -> Iterator[tuple[Any, ...]]:
    """Their `ALL_COLUMNS`, one at a time, since they may share a long text."""
    for entry in entries:
        r = entry.record
        lines = to_json(r.lines).decode() if r.lines else None
        kind, batch_id, message_number, message_time, load_id, load_row, queue, by = entry.arrival
        yield (
            r.table,
            r.business_key,
            to_json(r.values).decode(),
            lines,
            r.time,
            r.sequence,
            r.deleted,
            r.pinned_key,
            None if r.removed_lines is None else to_json(r.removed_lines).decode(),
            r.until,
            entry.position,
            entry.rank,
            entry.effective_at,
            +kind,  # asyncpg is slow with an enum
            batch_id,
            message_number,
            message_time,
            load_id,
            load_row,
            queue,
            by,
        )


async def write_entries(batch: Batch, entries: Sequence[Entry], shelf: Shelf = "change") -> None:
    if entries:
        await batch.copy(batch.star.etl_schema, shelf, ALL_COLUMNS, entry_rows(entries))


async def replace_logs(
    batch: Batch, table: Table, logs: Mapping[str, Sequence[Entry]], shelf: Shelf = "change"
) -> None:
    await remove_entries(batch, table, dict.fromkeys(logs), shelf)
    await write_entries(batch, [entry for log in logs.values() for entry in log], shelf)


def _from_each_time(star: Star, selected: str, shelf: Shelf) -> str:
    """Takes the table's name, business keys, and for each a time or NULL."""
    # Without OFFSET, a planner whose statistics lag may read the whole log for each batch.
    return f"""SELECT entry.*
        FROM {unnest({"business_key": "text", "since": "timestamptz"}, 2)}, LATERAL (
            SELECT {selected} FROM {etl_table(star, shelf)}
            WHERE business_key = given.business_key AND table_name = $1
                AND effective_at >= coalesce(given.since, '-infinity') OFFSET 0) AS entry"""


async def remove_entries(
    batch: Batch, table: Table, since: Mapping[str, datetime | None], shelf: Shelf = "change"
) -> None:
    """Each business key's entries from its time on, or all of them."""
    await batch.fetch(
        f"""DELETE FROM {etl_table(batch.star, shelf)}
            WHERE ctid = ANY(ARRAY({_from_each_time(batch.star, "ctid", shelf)}))""",
        list(since.items()),
        table.table,
    )


async def read_latest(
    connection: Connection, star: Star, table: Table, keys: Sequence[str]
) -> dict[str, Latest]:
    """Of those business keys that have entries."""
    rows = await connection.fetch(
        f"""SELECT given.business_key, effective_at, deleted
            FROM {unnest({"business_key": "text"}, 2)}, LATERAL (
                SELECT effective_at, deleted FROM {etl_table(star, "change")}
                WHERE business_key = given.business_key AND table_name = $1
                ORDER BY effective_at DESC, deleted DESC LIMIT 1) AS latest""",
        table.table,
        keys,
    )
    return {key: (effective_at, deleted) for key, effective_at, deleted in rows}


async def with_deletes(batch: Batch, table: Table, keys: Sequence[str]) -> set[str]:
    rows = await batch.fetch(
        f"""SELECT business_key FROM {unnest({"business_key": "text"}, 2)} WHERE EXISTS (
                SELECT FROM {etl_table(batch.star, "change")}
                WHERE business_key = given.business_key AND table_name = $1
                    AND deleted OFFSET 0)""",
        [(key,) for key in keys],
        table.table,
    )
    return {row[0] for row in rows}


async def first_rivalled(batch: Batch, records: Sequence[Record]) -> Record | None:
    """One whose key has an entry that only the order of arrival could put before or after it."""
    types = {"number": "int", "table_name": "text", "business_key": "text", "at": "timestamptz"}
    rows = await batch.fetch(
        f"""SELECT number FROM {unnest(types)} WHERE EXISTS (
                SELECT FROM {etl_table(batch.star, "change")}
                WHERE business_key = given.business_key AND table_name = given.table_name
                    AND coalesce(own_time = given.at, true) OFFSET 0) LIMIT 1""",
        [(n, each.table, each.business_key, each.time) for n, each in enumerate(records)],
    )
    return records[rows[0][0]] if rows else None


class Extent(NamedTuple):
    """The part of a key's log that a `Need` asks for."""

    since: datetime | None  # None for all of it
    entries: int
    text_bytes: int


async def measure(batch: Batch, table: Table, needs: Mapping[str, Need]) -> dict[str, Extent]:
    types = {"business_key": "text", "since": "timestamptz", "look_back": "bigint"}
    of_key = f"""FROM {etl_table(batch.star, "change")}
                 WHERE business_key = given.business_key AND table_name = $1"""
    rows = await batch.fetch(
        f"""SELECT given.business_key, start.effective_at, size.entries, size.text_bytes
            FROM {unnest(types | {"replayed": "bigint"}, 2)}
            LEFT JOIN LATERAL (
                SELECT effective_at {of_key} AND effective_at < least(given.since, (
                    SELECT min(coalesce(own_time, message_time)) {of_key}
                        AND given.replayed IS NOT NULL AND batch_id >= given.replayed))
                ORDER BY effective_at DESC OFFSET given.look_back - 1 LIMIT 1) AS start ON true,
            LATERAL (
                SELECT {_SIZE} {of_key}
                    AND effective_at >= coalesce(start.effective_at, '-infinity')) AS size""",
        [(key, need.since, need.look_back, need.batch_id) for key, need in needs.items()],
        table.table,
    )
    return {key: Extent(*extent) for key, *extent in rows}


async def measure_whole(
    batch: Batch, table: Table, keys: Sequence[str]
) -> dict[str, tuple[int, int]]:
    """For each business key, how many entries it has, and their bytes as text."""
    rows = await batch.fetch(
        f"""SELECT * FROM {unnest({"business_key": "text"}, 2)}, LATERAL (
                SELECT {_SIZE} FROM {etl_table(batch.star, "change")}
                WHERE business_key = given.business_key AND table_name = $1) AS size""",
        [(key,) for key in keys],
        table.table,
    )
    return {key: (entries, text_bytes) for key, entries, text_bytes in rows}


async def read_logs(
    connection: Connection,
    star: Star,
    table: Table,
    since: Mapping[str, datetime | None],
    shelf: Shelf = "change",
) -> dict[str, list[Entry]]:
    """Each business key's entries from its time on, or all of them, in the order of history."""
    rows = await connection.fetch(
        _from_each_time(star, listed(_COLUMNS), shelf), table.table, *columns(since.items())
    )
    keys = {business_key: key_of(table, business_key) for business_key in since}
    logs: dict[str, list[Entry]] = {business_key: [] for business_key in since}
    values_of, lines_of = (each.validate_json for each in decoders(table))
    for row in rows:
        text, values, lines, time, sequence, deleted, pinned, removed, until = row[:9]
        record = Record(
            table.table,
            text,
            keys[text],
            values_of(values),
            time,
            sequence,
            deleted,
            lines_of(lines) if lines else (),
            pinned,
            lines_of(removed) if removed else None,
            until,
        )
        logs[text].append(Entry(record, arrival_of(row[12:]), row[9], row[10], row[11]))
    return {key: in_history_order(log) if log[1:] else log for key, log in logs.items()}


async def whole_logs(
    connection: Connection, star: Star, table: Table, shelf: Shelf = "change"
) -> AsyncIterator[dict[str, list[Entry]]]:
    """Every business key's log, in pages."""
    after = ""
    while keys := await keys_after(connection, star, table, after, _PAGE_ENTRIES, shelf):
        yield await read_logs(connection, star, table, dict.fromkeys(keys), shelf)
        after = keys[-1]


async def keys_after(
    connection: Connection,
    star: Star,
    table: Table,
    after: str,
    entries: int,
    shelf: Shelf = "change",
) -> list[str]:
    """The next business keys in their order, as far as so many entries reach."""
    rows = await connection.fetch(
        f"""SELECT DISTINCT business_key FROM (
                SELECT business_key FROM {etl_table(star, shelf)}
                WHERE table_name = $1 AND business_key > $2 ORDER BY business_key LIMIT $3
            ) AS page ORDER BY business_key""",
        *(table.table, after, entries),
    )
    return [row[0] for row in rows]


@cache
def decoders(table: Table) -> tuple[SchemaValidator, SchemaValidator]:
    """For `values` and for `lines`. Each takes any column, since a model may have moved one."""
    row = core_schema.typed_dict_schema(
        {
            name: core_schema.typed_dict_field(
                core_schema.nullable_schema(TypeAdapter(PYTHON_TYPES[field.type]).core_schema),
                required=False,
            )
            for name, field in table.all_fields.items()
        }
    )
    return SchemaValidator(row), SchemaValidator(core_schema.tuple_variable_schema(row))
