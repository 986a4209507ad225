"""Applies a batch's revisions to one fact table."""

from collections.abc import Sequence

from starfeed.control.batch import Batch
from starfeed.history.revisions import revise
from starfeed.model.records import Record
from starfeed.model.star import Fact
from starfeed.star.facts import insert_rows, read_heads, replace_rows, write_heads


async def apply_revisions(batch: Batch, fact: Fact, records: Sequence[Record]) -> None:
    stored = await read_heads(batch, fact, [record.member for record in records])
    heads = dict(stored)
    standing: dict[str, Record] = {}
    counts = batch.counts[fact.table]
    for record in records:
        head = heads.get(record.member)
        heads[record.member], stands = revise(head, record)
        if stands:
            standing[record.member] = record
        elif head and record.time != head.newest:
            counts["late"] += 1
    counts["unchanged"] += len(records) - len(standing)
    await write_heads(batch, fact, stored, heads)
    await batch.lock_tables()
    await insert_rows(batch, fact, [r for key, r in standing.items() if key not in stored])
    await replace_rows(batch, fact, [r for key, r in standing.items() if key in stored])
