"""A table's keys into dimensions and days, computed in SQL: for `migrate` and for `verify`."""

from starfeed.control.batch import Batch
from starfeed.errors import ConfigError
from starfeed.history.fold import rules_of
from starfeed.model.star import UNKNOWN_KEY, Dimension, Reference, Star, Table
from starfeed.postgres.sql import affected, assigned, listed, quote, star_table, unnest
from starfeed.star.calendar import add_years, date_key_sql
from starfeed.star.lookup import add_unknown_member, infer
from starfeed.star.versions import is_unknown, unreferenced, version_as_of

_PAGE = 10_000


def _is_missing(reference: Reference) -> str:
    return " OR ".join(f"linked.{quote(name)} IS NULL" for name in reference.fields)


def _found(star: Star, table: Table, reference: Reference) -> str:
    time = table.time_of(reference)
    as_of = f"linked.{quote(time)}" if time else "'infinity'"
    key = [f"linked.{quote(name)}" for name in reference.fields]
    version = version_as_of(star, star.dimensions[reference.dimension], key, as_of)
    return f"(SELECT found.key FROM {version} AS found)"


def expected_keys(star: Star, table: Table) -> dict[str, str]:
    """SQL for the right value of each such column, in the row `linked`."""
    expected = {
        column: date_key_sql(f"linked.{quote(name)}") for column, name in table.date_keys.items()
    }
    for reference in table.references:
        # A fact lacks a required reference only if the column was added after it.
        missing = UNKNOWN_KEY if reference.optional or table.as_of else "NULL"
        expected[reference.column] = (
            f"CASE WHEN {_is_missing(reference)} THEN {missing} "
            f"ELSE {_found(star, table, reference)} END"
        )
    return expected


async def repoint_all(batch: Batch, table: Table) -> None:
    star, connection = batch.star, batch.connection
    name = star_table(star, table.table)
    if table.as_of and await connection.fetchval(
        f"SELECT EXISTS (SELECT FROM {name} WHERE {quote(table.as_of)} IS NULL)"
    ):
        raise ConfigError(
            f"{table.table} would have rows without {table.as_of}, its as_of; nothing was changed, "
            "so add that column first and load the records again, or keep the old as_of"
        )
    for reference in table.references:
        dimension, missing = star.dimensions[reference.dimension], _is_missing(reference)
        lacking = f"SELECT EXISTS (SELECT FROM {name} AS linked WHERE {missing})"
        if table.as_of and await connection.fetchval(lacking):
            await add_unknown_member(batch, dimension)
        unseen = await connection.cursor(
            f"""SELECT DISTINCT {listed(reference.fields)} FROM {name} AS linked
                WHERE NOT ({missing}) AND {_found(star, table, reference)} IS NULL"""
        )
        while keys := await unseen.fetch(_PAGE):
            await infer(batch, dimension, [tuple(key) for key in keys])
    # A table can't be altered under an open cursor, and asyncpg can't close one by itself.
    await connection.execute("CLOSE ALL")
    for day in table.date_keys.values():
        years = await connection.fetch(
            f"""SELECT DISTINCT extract(year FROM {quote(day)})::integer FROM {name}
                WHERE isfinite({quote(day)})"""
        )
        await add_years(batch, [year for (year,) in years])
    for column, expected in expected_keys(star, table).items():
        status = await connection.execute(
            f"""UPDATE {name} AS linked SET {quote(column)} = {expected}, updated_batch_id = $1
                WHERE {quote(column)} IS DISTINCT FROM {expected}""",
            batch.batch_id,
        )
        batch.counts[table.table]["repointed"] += affected(status)


async def drop_unknown_member(batch: Batch, dimension: Dimension) -> None:
    """Unless rows from before a required reference was added point at it."""
    condition = f"WHERE {is_unknown(dimension)} {unreferenced(batch.star, dimension)}"
    removed = await batch.remove_rows(dimension, condition)
    batch.counts[dimension.table]["deleted"] += len(removed)


async def reset_placeholders(batch: Batch, dimension: Dimension) -> None:
    """Gives the inferred and unknown members the model's `inferred` values."""
    placeholder = rules_of(dimension).placeholder
    types = {name: dimension.value_types[name] for name in placeholder}
    if types:
        await batch.write(
            f"""UPDATE {star_table(batch.star, dimension.table)} AS version
                SET {assigned(types, "given")}, updated_batch_id = $1 FROM {unnest(types, 2)}
                WHERE (version.is_inferred OR version.{quote(dimension.key[0])} IS NULL)
                    AND ROW({listed(types, "version")})
                    IS DISTINCT FROM ROW({listed(types, "given")})""",
            [tuple(placeholder.values())],
        )
