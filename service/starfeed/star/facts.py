"""Reads and writes a fact table's rows."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from starfeed.control.batch import Batch
from starfeed.history.facts import FactPlan
from starfeed.model.records import Key, Record, Values
from starfeed.model.star import BATCH_COLUMNS, Fact, Star
from starfeed.model.times import instant
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import (
    assigned,
    columns,
    has_key,
    listed,
    star_table,
    unnest,
    unnest_keys,
)
from starfeed.star.lookup import Columns, columns_of, key_columns, look_up_days, look_up_keys
from starfeed.star.trial import try_inserts, try_rows


async def read_rows(
    connection: Connection, star: Star, fact: Fact, keys: Sequence[Key]
) -> list[list[Values]]:
    """Each key's rows in the order of their lines, with the values that records gave."""
    names = list(fact.value_types)
    found = await connection.fetch(
        f"""SELECT given.number, {listed(names, "fact")} FROM {unnest_keys(fact)}
            JOIN {star_table(star, fact.table)} AS fact ON {has_key(fact, "fact")}
            ORDER BY given.number, {listed(fact.row_key, "fact")}""",
        *columns(keys),
    )
    rows: list[list[Values]] = [[] for _ in keys]
    for number, *values in found:
        rows[number - 1].append(dict(zip(names, values, strict=True)))
    return rows


async def write_facts(batch: Batch, plan: FactPlan) -> None:
    fact = plan.fact
    types = {**fact.value_types, **fact.lookup_types, **dict.fromkeys(BATCH_COLUMNS, "bigint")}
    rows = await _rows(batch, fact, plan.inserts, types)
    await try_inserts(batch, fact, types, rows)
    await batch.copy(batch.star.schema, fact.table, list(types), rows)
    batch.counts[fact.table].update(inserted=len(rows), unchanged=plan.unchanged)
    if plan.replacements:
        await _replace(batch, fact, plan.replacements, types)


async def _replace(
    batch: Batch, fact: Fact, records: Sequence[Record], types: Mapping[str, str]
) -> None:
    """Makes stored facts equal to these records, writing only the rows that differ."""
    table, counts = star_table(batch.star, fact.table), batch.counts[fact.table]
    changing = [name for name in types if name not in (*fact.row_key, *BATCH_COLUMNS)]
    surplus = "fact.line_number > given.rows" if fact.lines else "given.rows = 0"
    removed = await batch.fetch(
        f"""DELETE FROM {table} AS fact USING {unnest_keys(fact, rows="integer")}
            WHERE {has_key(fact, "fact")} AND {surplus} RETURNING {listed(fact.key, "fact")}""",
        [(*record.key, 0 if record.deleted else len(record.lines) or 1) for record in records],
    )

    def upsert(given: str, _: str) -> str:
        return f"""INSERT INTO {table} AS fact ({listed(types)}) SELECT * FROM {given}
                   ON CONFLICT ({listed(fact.row_key)}) DO UPDATE
                   SET {assigned([*changing, "updated_batch_id"], "excluded")}
                   WHERE ROW({listed(changing, "fact")})
                       IS DISTINCT FROM ROW({listed(changing, "excluded")})"""

    rows = await _rows(batch, fact, records, types)
    await try_rows(batch, fact, upsert, types, rows)
    written = await batch.fetch(
        f"{upsert(unnest(types, 2), '$1')} RETURNING inserted_batch_id = $1, {listed(fact.key)}",
        rows,
        batch.batch_id,
    )
    counts["deleted"] += len(removed)
    counts.update("inserted" if row[0] else "overwritten" for row in written)
    counts["unchanged"] += len(records) - len({*map(tuple, removed), *(r[1:] for r in written)})


async def _rows(
    batch: Batch, fact: Fact, records: Sequence[Record], names: Iterable[str]
) -> list[tuple[Any, ...]]:
    """The values of each row in these columns."""
    records = [record for record in records if not record.deleted]
    columns = key_columns(fact, [record.key for record in records])
    columns |= columns_of([record.values for record in records], [f.name for f in fact.attributes])
    times = columns[fact.as_of]
    if fact.fields[fact.as_of].type == "date":
        midnights = {day: instant(day, batch.star.zone) for day in set(times)}
        times = [midnights[day] for day in times]
    await _look_up(batch, fact, columns, times)
    if fact.lines:
        owners = [number for number, record in enumerate(records) for _ in record.lines]
        lines = columns_of([line for record in records for line in record.lines], fact.line_fields)
        await _look_up(batch, fact, lines, [times[owner] for owner in owners])
        lines["line_number"] = [n for record in records for n in range(1, len(record.lines) + 1)]
        columns = lines | {
            n: list(map(column.__getitem__, owners)) for n, column in columns.items()
        }
    columns |= dict.fromkeys(BATCH_COLUMNS, [batch.batch_id] * len(columns[fact.as_of]))
    return list(zip(*map(columns.__getitem__, names), strict=True))


async def _look_up(batch: Batch, fact: Fact, columns: Columns, times: Sequence[datetime]) -> None:
    """Adds the keys that these columns give, which are the record's or its lines'."""
    for reference in fact.references:
        if reference.fields[0] in columns:
            await look_up_keys(batch, reference, columns, times)
    await look_up_days(batch, {c: n for c, n in fact.date_keys.items() if n in columns}, columns)
