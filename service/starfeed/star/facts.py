"""Reads and writes a fact table's rows, and the head row that each of its keys has."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import chain
from operator import itemgetter
from typing import Any, get_args

from starfeed.control.batch import Batch
from starfeed.formats.records import instant
from starfeed.history.revisions import Head
from starfeed.model.records import Record, Values
from starfeed.model.star import BATCH_COLUMNS, Fact
from starfeed.postgres.sql import assigned, etl_table, listed, picked, same, star_table, unnest
from starfeed.star.lookup import link_days, link_members

_HEAD = {
    name: {datetime: "timestamptz", bool: "boolean", int: "bigint"}[(get_args(kind) or [kind])[0]]
    for name, kind in Head.__annotations__.items()
}


async def read_heads(batch: Batch, fact: Fact, members: Sequence[str]) -> dict[str, Head]:
    rows = await batch.connection.fetch(
        f"""SELECT member, {listed(_HEAD)} FROM {etl_table(batch.star, "fact_head")}
            WHERE fact = $1 AND member = ANY($2::text[])""",
        fact.name,
        members,
    )
    return {member: Head(*rest) for member, *rest in rows}


async def write_heads(
    batch: Batch, fact: Fact, stored: Mapping[str, Head], heads: Mapping[str, Head]
) -> None:
    name = fact.name
    await batch.copy(
        batch.star.etl_schema,
        "fact_head",
        ("fact", "member", *_HEAD),
        [(name, key, *head) for key, head in heads.items() if key not in stored],
    )
    await batch.fetch(
        # An upsert leaves the planner no choice. With UPDATE, stale statistics make it quadratic.
        f"""INSERT INTO {etl_table(batch.star, "fact_head")} (fact, member, {listed(_HEAD)})
            SELECT $1, * FROM {unnest({"member": "text"} | _HEAD, 2)}
            ON CONFLICT (member, fact) DO UPDATE SET {assigned(_HEAD, "excluded")}""",
        [(key, *heads[key]) for key, head in stored.items() if heads[key] != head],
        name,
    )


async def insert_rows(batch: Batch, fact: Fact, records: Sequence[Record]) -> None:
    rows = await _rows(batch, fact, records)
    await batch.copy(batch.star.schema, fact.table, list(chain(*_columns(fact))), rows)
    batch.counts[fact.table]["inserted"] += len(rows)


async def replace_rows(batch: Batch, fact: Fact, records: Sequence[Record]) -> None:
    """Makes stored records equal to these revisions, writing only the rows that differ."""
    if not records:
        return
    table, counts = star_table(batch.star, fact.table), batch.counts[fact.table]
    known = fact.value_types | fact.link_types
    types = {name: known.get(name, "bigint") for name in chain(*_columns(fact))}
    changing = [name for name in known if name not in fact.row_key]
    surplus = "AND fact.line_number > given.xmin" if fact.lines else "AND given.xmin = 0"
    kept = [(*record.key, 0 if record.deleted else len(record.lines) or 1) for record in records]
    removed = await batch.fetch(
        f"""DELETE FROM {table} AS fact USING {unnest(fact.key_types | {"xmin": "integer"})}
            WHERE {same(fact.key, "fact", "given")} {surplus}
            RETURNING {listed(fact.key, "fact")}""",
        kept,
    )
    written = await batch.fetch(
        f"""INSERT INTO {table} AS fact ({listed(types)})
            SELECT * FROM {unnest(types, 2)}
            ON CONFLICT ({listed(fact.row_key)}) DO UPDATE
            SET {assigned([*changing, "updated_batch_id"], "excluded")}
            WHERE ROW({listed(changing, "fact")})
                IS DISTINCT FROM ROW({listed(changing, "excluded")})
            RETURNING inserted_batch_id = $1, {listed(fact.key)}""",
        await _rows(batch, fact, records),
        batch.batch_id,
    )
    counts["deleted"] += len(removed)
    counts.update("inserted" if row[0] else "overwritten" for row in written)
    counts["unchanged"] += len(records) - len({*map(tuple, removed), *(r[1:] for r in written)})


def _columns(fact: Fact) -> tuple[list[str], list[str]]:
    """The names of the columns that a record fills, and of those that each of its lines fills."""
    of_lines = [*fact.line_fields, *(["line_number"] if fact.lines else [])]
    of_lines += [each.column for each in fact.references if each.fields[0] in fact.line_fields]
    of_lines += [column for column, name in fact.date_keys.items() if name in fact.line_fields]
    names = (*fact.value_types, *fact.link_types, *BATCH_COLUMNS)
    return [name for name in names if name not in of_lines], of_lines


async def _rows(batch: Batch, fact: Fact, records: Sequence[Record]) -> list[tuple[Any, ...]]:
    """With their values in the order of `_columns`."""
    of_records, of_lines = _columns(fact)

    async def linked(rows: list[Values], times: list[Any], names: list[str]) -> list[Any]:
        for reference in fact.references:
            if reference.column in names:
                await link_members(batch, reference, rows, times)
        await link_days(batch, {c: n for c, n in fact.date_keys.items() if c in names}, rows)
        return picked(rows, names)

    records = [record for record in records if not record.deleted]
    ids = dict.fromkeys(BATCH_COLUMNS, batch.batch_id)
    headers = [record.values | ids for record in records]
    for position, name in enumerate(fact.key):
        for header, record in zip(headers, records, strict=True):
            header[name] = record.key[position]
    times = list(map(itemgetter(fact.as_of), headers))
    if fact.fields[fact.as_of].type == "date":
        midnights = {day: instant(day, batch.star.zone) for day in set(times)}
        times = [midnights[day] for day in times]
    starts = await linked(headers, times, of_records)
    if not fact.lines:
        return starts
    owners = [number for number, record in enumerate(records) for _ in record.lines]
    lines = [
        dict(line, line_number=number)
        for record in records
        for number, line in enumerate(record.lines, 1)
    ]
    ends = await linked(lines, [times[owner] for owner in owners], of_lines)
    return [starts[owner] + end for owner, end in zip(owners, ends, strict=True)]
