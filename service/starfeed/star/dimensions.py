"""Carries out a dimension's plan, in a fixed number of statements."""

from collections.abc import Iterable, Sequence
from typing import Any

from starfeed.control.batch import Batch
from starfeed.history.fold import Version, rules_of
from starfeed.history.plan import Plan
from starfeed.model.records import Key
from starfeed.model.star import BATCH_COLUMNS
from starfeed.postgres.sql import assigned, quote, same, star_table, unnest
from starfeed.star.inferred import drop_unreferenced
from starfeed.star.lookup import member_columns, new_keys
from starfeed.star.trial import Statement, try_inserts, try_rows

_END = {"valid_to": "timestamptz"}
_SPAN = {"valid_from": "timestamptz"} | _END


async def write_plan(batch: Batch, plan: Plan) -> None:
    dimension = plan.dimension
    table, surrogate = star_table(batch.star, dimension.table), dimension.surrogate
    batch.counts[dimension.table].update(plan.counts)
    if keyless := [version for _, version in plan.inserts if version.key is None]:
        for version, key in zip(
            keyless, await new_keys(batch, dimension, len(keyless)), strict=True
        ):
            version.key = key
    if plan.deletes:
        await batch.remove_rows(
            dimension, f"WHERE {quote(surrogate)} = ANY($1::bigint[])", plan.deletes
        )
    # Old rows close before new ones open: a member has one current row at every moment.
    await batch.write(
        _update(table, surrogate, _END)(unnest({surrogate: "bigint"} | _END, 2), "$1"),
        [(version.key, version.valid_to) for version in plan.ends],
    )
    stored: dict[str, str] = {**dimension.value_types, **dimension.lookup_types}
    changing = _SPAN | {"is_inferred": "boolean"} | stored
    update, types = _update(table, surrogate, changing), {surrogate: "bigint"} | changing
    rows = await _rows(batch, plan, plan.updates, types)
    await try_rows(batch, dimension, update, types, rows)
    await batch.write(update(unnest(types, 2), "$1"), rows)
    await _overwrite(batch, plan)
    flags = {"is_current": "boolean", "is_inferred": "boolean"}
    types = {surrogate: "bigint"} | _SPAN | flags | dict.fromkeys(BATCH_COLUMNS, "bigint") | stored
    rows = await _rows(batch, plan, plan.inserts, types)
    await try_inserts(batch, dimension, types, rows)
    await batch.copy(batch.star.schema, dimension.table, list(types), rows)
    await _repoint(batch, plan)


def _update(table: str, surrogate: str, types: dict[str, str]) -> Statement:
    def statement(given: str, batch_id: str) -> str:
        return f"""UPDATE {table} AS version
                   SET {assigned(types, "given")}, is_current = given.valid_to IS NULL,
                       updated_batch_id = {batch_id}
                   FROM {given} WHERE {same([surrogate], "version", "given")}"""

    return statement


async def _rows(
    batch: Batch, plan: Plan, planned: Sequence[tuple[Key, Version]], names: Iterable[str]
) -> list[tuple[Any, ...]]:
    """Each version's values in these columns."""
    dimension, versions = plan.dimension, [version for _, version in planned]
    columns = await member_columns(batch, dimension, planned, plan.latest)
    columns |= {
        dimension.surrogate: [each.key for each in versions],
        "valid_from": [each.valid_from for each in versions],
        "valid_to": [each.valid_to for each in versions],
        "is_current": [each.valid_to is None for each in versions],
        "is_inferred": [each.inferred for each in versions],
    }
    columns |= dict.fromkeys(BATCH_COLUMNS, [batch.batch_id] * len(versions))
    return list(zip(*map(columns.__getitem__, names), strict=True))


async def _overwrite(batch: Batch, plan: Plan) -> None:
    dimension = plan.dimension
    if not plan.overwrites:
        return
    shared = rules_of(dimension).shared
    constant = {*shared, *dimension.key}
    keys = [r.column for r in dimension.references if {*r.fields} <= constant and not r.follows]
    keys += [column for column, name in dimension.date_keys.items() if name in shared]
    known = dimension.value_types | dimension.lookup_types
    types: dict[str, str] = {name: known[name] for name in (*dimension.key, *shared, *keys)}
    batch.counts[dimension.table]["overwritten"] += await batch.write(
        f"""UPDATE {star_table(batch.star, dimension.table)} AS version
            SET {assigned([*shared, *keys], "given")}, updated_batch_id = $1
            FROM {unnest({"valid_from": "timestamptz"} | types, 2)}
            WHERE {same(dimension.key, "version", "given")}
                AND version.valid_from < given.valid_from""",
        await _rows(batch, plan, plan.overwrites, ["valid_from", *types]),
    )


async def _repoint(batch: Batch, plan: Plan) -> None:
    spans = [(s.old_key, s.version.key, s.start, s.end) for s in plan.spans]
    for table, reference in batch.star.pointing_at(plan.dimension):
        name, column = star_table(batch.star, table.table), quote(reference.column)
        types = {"old_key": "bigint", "new_key": "bigint"}
        condition = f"linked.{column} = given.old_key"
        rows: Sequence[Sequence[Any]] = spans
        if time := table.time_of(reference):
            types |= {"starts": "timestamptz", "ends": "timestamptz"}
            as_of = f"linked.{quote(time)}"
            condition += f""" AND {as_of} >= coalesce(given.starts, '-infinity')
                              AND {as_of} < coalesce(given.ends, 'infinity')"""
        else:
            rows = [(old_key, version.key) for old_key, version in plan.successors]
        batch.counts[table.table]["repointed"] += await batch.write(
            f"""UPDATE {name} AS linked SET {column} = given.new_key, updated_batch_id = $1
                FROM {unnest(types, 2)} WHERE {condition}""",
            rows,
        )
    await drop_unreferenced(batch, plan.dimension, plan.orphans)
