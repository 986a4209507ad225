"""Folds facts' new entries onto the facts as they stand, and writes their rows."""

from collections.abc import Sequence

from starfeed.control.batch import Batch
from starfeed.control.incomplete import measure_incomplete, read_incomplete
from starfeed.history.facts import FactPlan, needs_start
from starfeed.history.placing import Placed
from starfeed.model.records import Record, Values, key_text
from starfeed.model.star import Fact
from starfeed.pipeline.pages import pages
from starfeed.star.facts import measure_rows, read_rows, write_facts


async def apply_to_fact(batch: Batch, fact: Fact, page: Sequence[Placed], max_weight: int) -> None:
    plan = FactPlan(fact)
    continued: dict[str, Placed] = {}
    for placed in page:
        if (fact.is_partial or not placed.is_in_order) and needs_start(fact, placed):
            continued[key_text(placed.key)] = placed
        else:
            plan.add(placed)
    await batch.lock_tables()
    await write_facts(batch, plan)
    if not continued:
        return
    measured = await measure_rows(batch, fact, [placed.key for placed in continued.values()])
    sizes = dict(zip(continued, measured, strict=True))
    sizes |= await measure_incomplete(batch, fact, list(continued))
    for keys in pages(fact, sizes, "lines", max_weight):
        plan, some = FactPlan(fact), [continued[key] for key in keys]
        incomplete = await read_incomplete(batch.connection, batch.star, fact, keys)
        stored = await read_rows(batch.connection, batch.star, fact, [each.key for each in some])
        for key, placed, rows in zip(keys, some, stored, strict=True):
            plan.add(placed, _standing(fact, key, placed, rows) if rows else incomplete.get(key))
        await write_facts(batch, plan)


def _standing(fact: Fact, business_key: str, placed: Placed, rows: list[Values]) -> Record:
    values = {field.name: rows[0][field.name] for field in fact.attributes}
    lines = [{name: row[name] for name in fact.line_fields} for row in rows if fact.has_lines]
    return Record(fact.table, business_key, placed.key, values, lines=tuple(lines))
