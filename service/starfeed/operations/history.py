"""One member's or fact's story: its rows, the records behind them, and a member's facts."""

from typing import Any

from starfeed.control.erased import read_erased_at
from starfeed.control.log import SHELVES, read_logs
from starfeed.history.entry import Entry, arrival_order
from starfeed.model.records import Key, key_text
from starfeed.model.star import BATCH_COLUMNS, SPAN_COLUMNS, Dimension, Star, Table
from starfeed.model.zones import FIRST
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import listed, quote, star_table


async def read_history(
    connection: Connection, star: Star, table: Table, key: Key
) -> dict[str, Any]:
    business_key = key_text(key)
    story: dict[str, Any] = {
        "fact" if table.as_of else "dimension": table.name,
        "key": dict(zip(table.key, key, strict=True)),
    }
    async with connection.transaction(isolation="repeatable_read", readonly=True):
        rows = await _rows(connection, star, table, key)
        for name, shelf in zip(("changes", "retracted"), SHELVES, strict=True):
            logs = await read_logs(connection, star, table, {business_key: None}, shelf)
            late = _late(logs[business_key])
            story[name] = [_described(each, each in late) for each in logs[business_key]]
        if not isinstance(table, Dimension):
            return story | {"rows": rows}
        return story | {
            "erased_at": await read_erased_at(connection, star, table, business_key),
            "versions": rows,
            "facts": await _facts(connection, star, table, [row[table.surrogate] for row in rows]),
        }


def is_known(story: dict[str, Any]) -> bool:
    return any(story.get(part) for part in ("versions", "changes", "retracted", "erased_at"))


async def _rows(connection: Connection, star: Star, table: Table, key: Key) -> list[dict[str, Any]]:
    names = [name for name in table.value_types if name not in table.key]
    names += [*table.lookup_types, *(each.name for each in table.generated), *BATCH_COLUMNS]
    order = table.row_key
    if isinstance(table, Dimension):
        names, order = [table.surrogate, *SPAN_COLUMNS, *names], ("valid_from",)
    matches = " AND ".join(f"{quote(name)} = ${n}" for n, name in enumerate(table.key, 1))
    rows = await connection.fetch(
        f"""SELECT {listed(names)} FROM {star_table(star, table.table)}
            WHERE {matches} ORDER BY {listed(order)}""",
        *key,
    )
    return [dict(row) for row in rows]


def _late(log: list[Entry]) -> set[Entry]:
    """Those that arrived after one with a later time, in the same batch or an earlier one."""
    late, latest = set(), FIRST
    for entry in sorted((each for each in log if not each.is_implied), key=arrival_order):
        if entry.effective_at < latest:
            late.add(entry)
        latest = max(latest, entry.effective_at)
    return late


def _described(entry: Entry, is_late: bool) -> dict[str, Any]:
    record, arrival = entry.record, entry.arrival
    lines = {"lines": record.lines, "removed_lines": record.removed_lines}
    return {
        "at": entry.effective_at,
        "own_time": record.time,
        "batch_id": arrival.batch_id,
        "message_number": arrival.message_number,
        "load_id": arrival.load_id,
        "deleted": record.deleted,
        "late": is_late,
        "values": record.values,
    } | {name: given for name, given in lines.items() if given}


async def _facts(
    connection: Connection, star: Star, dimension: Dimension, keys: list[int]
) -> list[dict[str, Any]]:
    summaries = []
    for table, reference in star.pointing_at(dimension):
        if table.as_of:
            column, as_of = quote(reference.column), quote(table.as_of)
            rows = await connection.fetch(
                f"""SELECT {column} AS version, count(*) AS rows,
                           min({as_of}) AS first, max({as_of}) AS last
                    FROM {star_table(star, table.table)} WHERE {column} = ANY($1::bigint[])
                    GROUP BY 1 ORDER BY 3""",
                keys,
            )
            summaries += [{"table": table.table, "column": reference.column, **row} for row in rows]
    return summaries
