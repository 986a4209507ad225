"""Carries out a dimension's plan, in a fixed number of statements."""

from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

from starfeed.control.batch import Batch
from starfeed.history.fold import Version, rules_of
from starfeed.history.plan import Plan
from starfeed.model.records import Key
from starfeed.model.star import BATCH_COLUMNS, Dimension, Fact
from starfeed.postgres.sql import assigned, picked, quote, same, star_table, unnest
from starfeed.star.lookup import link_versions, new_keys
from starfeed.star.versions import unreferenced

_SPAN = {"valid_from": "timestamptz", "valid_to": "timestamptz"}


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
        await batch.connection.execute(
            f"DELETE FROM {table} WHERE {quote(surrogate)} = ANY($1::bigint[])", plan.deletes
        )
    # Old rows close before new ones open: a member has one current row at every moment.
    await batch.write(
        _update_sql(table, surrogate, _SPAN),
        [(version.key, version.valid_from, version.valid_to) for version in plan.respans],
    )
    links: dict[str, str] = dict(dimension.link_types)
    changing = _SPAN | {"is_inferred": "boolean"} | dimension.value_types | links
    names = [*dimension.value_types, *links]
    await batch.write(
        _update_sql(table, surrogate, changing),
        [
            (version.key, version.valid_from, version.valid_to, version.inferred, *values)
            for version, values in await _linked(batch, dimension, plan.updates, names)
        ],
    )
    await _overwrite(batch, plan)
    ids = (batch.batch_id, batch.batch_id)
    await batch.copy(
        batch.star.schema,
        dimension.table,
        (surrogate, *_SPAN, "is_current", "is_inferred", *BATCH_COLUMNS, *names),
        [
            (v.key, v.valid_from, v.valid_to, v.valid_to is None, v.inferred, *ids, *values)
            for v, values in await _linked(batch, dimension, plan.inserts, names)
        ],
    )
    await _repoint(batch, plan)


def _update_sql(table: str, surrogate: str, types: dict[str, str]) -> str:
    return f"""
        UPDATE {table} AS version
        SET {assigned(types, "given")}, is_current = given.valid_to IS NULL, updated_batch_id = $1
        FROM {unnest({surrogate: "bigint"} | types, 2)}
        WHERE {same([surrogate], "version", "given")}"""


async def _linked(
    batch: Batch,
    dimension: Dimension,
    versions: Sequence[tuple[Key, Version]],
    names: Sequence[str],
) -> Iterable[tuple[Version, Sequence[Any]]]:
    """Each version with the values of these columns."""
    rows = [version.values.copy() for _, version in versions]
    for position, name in enumerate(dimension.key):
        for row, (key, _) in zip(rows, versions, strict=True):
            row[name] = key[position]
    await link_versions(batch, dimension, rows)
    return zip(map(itemgetter(1), versions), picked(rows, names), strict=True)


async def _overwrite(batch: Batch, plan: Plan) -> None:
    dimension = plan.dimension
    if not plan.overwrites:
        return
    shared = rules_of(dimension).shared
    links = [r.column for r in dimension.references if {*r.fields} <= {*shared, *dimension.key}]
    links += [column for column, name in dimension.date_keys.items() if name in shared]
    known = dimension.value_types | dimension.link_types
    types: dict[str, str] = {name: known[name] for name in (*dimension.key, *shared, *links)}
    batch.counts[dimension.table]["overwritten"] += await batch.write(
        f"""UPDATE {star_table(batch.star, dimension.table)} AS version
            SET {assigned([*shared, *links], "given")}, updated_batch_id = $1
            FROM {unnest({"valid_from": "timestamptz"} | types, 2)}
            WHERE {same(dimension.key, "version", "given")}
                AND version.valid_from < given.valid_from""",
        [
            (version.valid_from, *values)
            for version, values in await _linked(batch, dimension, plan.overwrites, list(types))
        ],
    )


async def _repoint(batch: Batch, plan: Plan) -> None:
    spans = [(s.old_key, s.version.key, s.start, s.end) for s in plan.spans]
    for table, reference in batch.star.pointing_at(plan.dimension):
        name, column = star_table(batch.star, table.table), quote(reference.column)
        types = {"old_key": "bigint", "new_key": "bigint"}
        condition = f"linked.{column} = given.old_key"
        rows: Sequence[Sequence[Any]] = spans
        if isinstance(table, Fact):
            types |= {"starts": "timestamptz", "ends": "timestamptz"}
            as_of = f"linked.{quote(table.as_of)}"
            condition += f""" AND {as_of} >= coalesce(given.starts, '-infinity')
                              AND {as_of} < coalesce(given.ends, 'infinity')"""
        else:
            rows = [(old_key, version.key) for old_key, version in plan.successors]
        batch.counts[table.table]["repointed"] += await batch.write(
            f"""UPDATE {name} AS linked SET {column} = given.new_key, updated_batch_id = $1
                FROM {unnest(types, 2)} WHERE {condition}""",
            rows,
        )
    if plan.orphans:
        await batch.connection.execute(
            f"""DELETE FROM {star_table(batch.star, plan.dimension.table)} AS version
                WHERE {quote(plan.dimension.surrogate)} = ANY($1::bigint[])
                {unreferenced(batch.star, plan.dimension)}""",
            plan.orphans,
        )
