"""Reads and writes a fact table's rows, and the head row that each of its keys has."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from operator import itemgetter
from typing import Any, get_args

from starfeed.messages.build import instant
from starfeed.model.records import Record
from starfeed.model.star import BATCH_COLUMNS, Fact
from starfeed.scd.revisions import Head
from starfeed.warehouse.links import link_days, link_members
from starfeed.warehouse.sql import assigned, etl_table, listed, same, star_table, unnest
from starfeed.warehouse.transaction import Transaction

_HEAD = {
    name: {datetime: "timestamptz", bool: "boolean", int: "bigint"}[(get_args(kind) or [kind])[0]]
    for name, kind in Head.__annotations__.items()
}


async def read_heads(batch: Transaction, fact: Fact, members: Sequence[str]) -> dict[str, Head]:
    rows = await batch.connection.fetch(
        f"""SELECT member, {listed(_HEAD)} FROM {etl_table(batch.star, "fact_head")}
            WHERE fact = $1 AND member = ANY($2::text[])""",
        fact.name,
        members,
    )
    return {member: Head(*rest) for member, *rest in rows}


async def write_heads(
    batch: Transaction, fact: Fact, stored: Mapping[str, Head], heads: Mapping[str, Head]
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


async def insert_rows(batch: Transaction, fact: Fact, records: Sequence[Record]) -> None:
    names = (*fact.value_types, *fact.link_types, *BATCH_COLUMNS)
    rows = await _rows(batch, fact, records, names)
    await batch.copy(batch.star.schema, fact.table, names, rows)
    batch.counts[fact.table]["inserted"] += len(rows)


async def replace_rows(batch: Transaction, fact: Fact, records: Sequence[Record]) -> None:
    """Makes stored records equal to these revisions, writing only the rows that differ."""
    if not records:
        return
    table, counts = star_table(batch.star, fact.table), batch.counts[fact.table]
    types: dict[str, str] = {**fact.value_types, **fact.link_types}
    changing = [name for name in types if name not in fact.row_key]
    surplus = "AND fact.line_number > given.xmin" if fact.lines else "AND given.xmin = 0"
    kept = [(*record.key, 0 if record.deleted else len(record.lines) or 1) for record in records]
    removed = await batch.fetch(
        f"""DELETE FROM {table} AS fact USING {unnest(fact.key_types | {"xmin": "integer"})}
            WHERE {same(fact.key, "fact", "given")} {surplus}
            RETURNING {listed(fact.key, "fact")}""",
        kept,
    )
    written = await batch.fetch(
        f"""INSERT INTO {table} AS fact ({listed([*types, *BATCH_COLUMNS])})
            SELECT *, $1::bigint, $1::bigint FROM {unnest(types, 2)}
            ON CONFLICT ({listed(fact.row_key)}) DO UPDATE
            SET {assigned([*changing, "updated_batch_id"], "excluded")}
            WHERE ROW({listed(changing, "fact")})
                IS DISTINCT FROM ROW({listed(changing, "excluded")})
            RETURNING inserted_batch_id = $1, {listed(fact.key)}""",
        await _rows(batch, fact, records, tuple(types)),
        batch.batch_id,
    )
    counts["deleted"] += len(removed)
    counts.update("inserted" if row[0] else "overwritten" for row in written)
    counts["unchanged"] += len(records) - len({*map(tuple, removed), *(r[1:] for r in written)})


async def _rows(
    batch: Transaction, fact: Fact, records: Sequence[Record], names: Sequence[str]
) -> list[tuple[Any, ...]]:
    records = [record for record in records if not record.deleted]
    ids = dict.fromkeys(BATCH_COLUMNS, batch.batch_id)
    headers = [record.values | ids for record in records]
    for position, name in enumerate(fact.key):
        for header, record in zip(headers, records, strict=True):
            header[name] = record.key[position]

    async def link(rows: list[dict[str, Any]], of_lines: bool) -> None:
        times = list(map(itemgetter(fact.as_of), rows))
        if fact.fields[fact.as_of].type == "date":
            midnights = {day: instant(day, batch.star.zone) for day in set(times)}
            times = [midnights[day] for day in times]
        for reference in fact.references:
            if (reference.fields[0] in fact.line_fields) == of_lines:
                await link_members(batch, reference, rows, times)
        days = {c: n for c, n in fact.date_keys.items() if (n in fact.line_fields) == of_lines}
        await link_days(batch, days, rows)

    await link(rows := headers, of_lines=False)
    if fact.lines:
        rows = [
            {**header, **line, "line_number": number}
            for header, record in zip(headers, records, strict=True)
            for number, line in enumerate(record.lines, 1)
        ]
        await link(rows, of_lines=True)
    return list(map(itemgetter(*names), rows))
