"""Reads and writes a fact table's rows."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from starfeed.control.batch import Batch
from starfeed.control.incomplete import write_incomplete
from starfeed.history.facts import FactPlan
from starfeed.model.records import Key, Record, Values
from starfeed.model.star import BATCH_COLUMNS, UNKNOWN_KEY, Fact, Star
from starfeed.model.times import instant
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import (
    assigned,
    columns,
    has_key,
    listed,
    same,
    star_table,
    unnest,
    unnest_keys,
)
from starfeed.star.lookup import (
    Columns,
    add_unknown_member,
    columns_of,
    key_columns,
    look_up_days,
    look_up_keys,
)
from starfeed.star.trial import try_inserts, try_rows


async def read_rows(
    connection: Connection, star: Star, fact: Fact, keys: Sequence[Key]
) -> list[list[Values]]:
    """Each key's rows in the order of their lines, with the values that records gave."""
    names = list(fact.value_types)
    found = await connection.fetch(
        f"""SELECT given.number, {listed(names, "fact")} {_rows_of_keys(star, fact)}
            ORDER BY given.number, {listed(fact.row_key, "fact")}""",
        *columns(keys),
    )
    rows: list[list[Values]] = [[] for _ in keys]
    for number, *values in found:
        rows[number - 1].append(dict(zip(names, values, strict=True)))
    return rows


async def measure_rows(batch: Batch, fact: Fact, keys: Sequence[Key]) -> list[tuple[int, int]]:
    """For each key, how many rows it has, and their bytes as text."""
    sizes = [(0, 0)] * len(keys)
    for number, *size in await batch.fetch(
        f"""SELECT given.number, count(*), sum(octet_length(ROW(fact.*)::text))
            {_rows_of_keys(batch.star, fact)} GROUP BY 1""",
        keys,
    ):
        sizes[number - 1] = tuple(size)
    return sizes


def _rows_of_keys(star: Star, fact: Fact) -> str:
    table = star_table(star, fact.table)
    return f"FROM {unnest_keys(fact)} JOIN {table} AS fact ON {has_key(fact, 'fact')}"


async def write_facts(batch: Batch, plan: FactPlan) -> None:
    fact = plan.fact
    types = {**fact.value_types, **fact.lookup_types, **dict.fromkeys(BATCH_COLUMNS, "bigint")}
    rows = await _rows(batch, fact, plan.inserts, types)
    await try_inserts(batch, fact, types, rows)
    await batch.copy(batch.star.schema, fact.table, list(types), rows)
    batch.counts[fact.table].update(inserted=len(rows), unchanged=plan.unchanged)
    if plan.replacements:
        await _replace(batch, fact, plan.replacements, types)
    await write_incomplete(batch, fact, plan.replacements, plan.incomplete)


async def _replace(
    batch: Batch, fact: Fact, records: Sequence[Record], types: Mapping[str, str]
) -> None:
    """Makes stored facts equal to these records, writing only the rows that differ."""
    table, counts = star_table(batch.star, fact.table), batch.counts[fact.table]
    changing = [name for name in types if name not in (*fact.row_key, *BATCH_COLUMNS)]
    rows = await _rows(batch, fact, records, types)
    # The first columns of a row are its `row_key`.
    row_key = {name: types[name] for name in fact.row_key}
    removed = await batch.remove_rows(
        fact,
        f"""USING (
                SELECT {listed(row_key, "fact")} {_rows_of_keys(batch.star, fact)}
                EXCEPT SELECT * FROM {unnest(row_key, len(fact.key) + 1)}) AS surplus
            WHERE {same(row_key, "doomed", "surplus")}""",
        *columns(record.key for record in records),
        *([row[number] for row in rows] for number in range(len(row_key))),
    )

    def upsert(given: str, _: str) -> str:
        return f"""INSERT INTO {table} AS fact ({listed(types)}) SELECT * FROM {given}
                   ON CONFLICT ({listed(fact.row_key)}) DO UPDATE
                   SET {assigned([*changing, "updated_batch_id"], "excluded")}
                   WHERE ROW({listed(changing, "fact")})
                       IS DISTINCT FROM ROW({listed(changing, "excluded")})"""

    await try_rows(batch, fact, upsert, types, rows)
    written = await batch.fetch(
        f"{upsert(unnest(types, 2), '$1')} RETURNING inserted_batch_id = $1, {listed(fact.key)}",
        rows,
        batch.batch_id,
    )
    counts["deleted"] += len(removed)
    counts.update("inserted" if row[0] else "overwritten" for row in written)
    changed = {row[: len(fact.key)] for row in removed} | {row[1:] for row in written}
    counts["unchanged"] += len(records) - len(changed)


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
    if fact.has_lines:
        owners, numbers, lines = [], [], []
        for owner, record in enumerate(records):
            number = 0
            for line in record.lines:
                owners.append(owner)
                numbers.append(number := number + 1)
                lines.append(line)
        of_record = {n: list(map(column.__getitem__, owners)) for n, column in columns.items()}
        columns = of_record | columns_of(lines, fact.line_fields)
        await _look_up(batch, fact, columns, list(map(times.__getitem__, owners)))
        if not fact.line_key:
            columns["line_number"] = numbers
    columns |= dict.fromkeys(BATCH_COLUMNS, [batch.batch_id] * len(columns[fact.as_of]))
    return list(zip(*map(columns.__getitem__, names), strict=True))


async def _look_up(batch: Batch, fact: Fact, columns: Columns, times: Sequence[datetime]) -> None:
    """Adds the keys that these columns give, and that they don't have yet."""
    for reference in fact.references:
        if reference.column not in columns and all(name in columns for name in reference.fields):
            await look_up_keys(batch, reference, columns, times)
            if None in (keys := columns[reference.column]):  # The record is older than the column.
                await add_unknown_member(batch, batch.star.dimensions[reference.dimension])
                keys[:] = [UNKNOWN_KEY if key is None else key for key in keys]
    days = {c: n for c, n in fact.date_keys.items() if n in columns and c not in columns}
    await look_up_days(batch, days, columns)
