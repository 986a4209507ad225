"""The statements that bring a database up to this release and this model."""

import io
from importlib.resources import files

import asyncpg
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from starfeed.control.stored import REVISION, VERSION_TABLE, exists, read_stored, store_model_sql
from starfeed.errors import ConfigError
from starfeed.model.load import stored_model
from starfeed.model.star import Dimension, Star
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import quote, star_table
from starfeed.schema.comments import comment_statements
from starfeed.schema.evolution import Evolution, evolve
from starfeed.schema.renames import Renaming, rename
from starfeed.schema.rereading import stale_queues
from starfeed.schema.retyping import Retyping, obstacle, retypings
from starfeed.settings import KeyRange


async def plan_migration(
    connection: Connection, star: Star, key_range: KeyRange | None
) -> Evolution:
    """Reads only. An evolution without statements means that all is up to date."""
    stored = await read_stored(connection, star)
    is_format_1 = stored is not None and stored.revision == "0001"
    old = stored_model(stored.definition, is_format_1) if stored else None
    if old and is_format_1:
        _require_follow(old, star)
    if old and old.schema != star.schema:
        raise ConfigError(
            f"this etl_schema has the control tables of the star in schema {old.schema!r}; "
            "set schema back to that, or give the new star an etl_schema of its own"
        )
    renaming = rename(old, star, is_format_1) if old else Renaming(star)
    obstacles: dict[Retyping, str | None] = {}
    for retyping in retypings(renaming.star, star):
        obstacles[retyping] = (
            "to convert them, upgrade with the old type first"
            if is_format_1
            else await obstacle(connection, renaming, retyping)
        )
    evolution = evolve(old and renaming.star, star, obstacles, is_format_1)
    if old and not is_format_1:
        evolution.stale_queues = stale_queues(old, star, evolution.kept)
    freed = {was for (name, column), was in renaming.stored.items() if was != name and not column}
    await _check_room(connection, star, [name for name in evolution.created if name not in freed])
    first = []
    for schema in dict.fromkeys((star.etl_schema, star.schema)):
        # Even IF NOT EXISTS would need the right to create schemas.
        if await connection.fetchval("SELECT to_regnamespace($1)", quote(schema)) is None:
            first.append(f"CREATE SCHEMA {quote(schema)}")
    if stored is None or stored.revision != REVISION:
        first.append(_etl_upgrade(star, old, stored.revision if stored else None))
    evolution.statements[:0] = first + renaming.statements
    for view in evolution.replaced_views:
        evolution.statements += await _grants(connection, renaming, view)
    evolution.statements += await _indexes(connection, renaming, evolution.remade)
    evolution.statements += await comment_statements(connection, old, star, renaming, evolution)
    old_range = stored.key_range if stored else None
    new_range = str(key_range) if key_range else old_range
    for dimension in star.dimensions.values() if new_range else ():
        is_new = dimension.table not in evolution.kept
        if new_range and (is_new or new_range != old_range):
            evolution.statements.append(
                await _range(connection, renaming, dimension, new_range, is_new)
            )
    if evolution.statements or stored is None or (stored.hash, old_range) != (star.hash, new_range):
        evolution.statements.append(store_model_sql(star, new_range))
    return evolution


def _require_follow(old: Star, star: Star) -> None:
    """The default would rewrite a history that release 0.1 made, so the user must choose."""
    for name in old.dimensions.keys() & star.dimensions.keys():
        for column, spec in star.file.dimensions[name].columns.items():
            is_old = column in old.file.dimensions[name].columns
            if is_old and spec.dimension not in (None, name) and spec.scd == 2 and not spec.follow:
                raise ConfigError(
                    f'dimensions.{name}.columns.{column}: add follow = "latest" to keep {name} as '
                    f'it is, or follow = "versions" to give it a version wherever its '
                    f"{spec.dimension} has one; nothing was changed"
                )


async def execute(connection: Connection, statements: list[str]) -> None:
    """Nothing cascades, so whatever a user made stops the migration and stays as it is."""
    try:
        for statement in statements:
            await connection.execute(statement)
    except (asyncpg.DependentObjectsStillExistError, asyncpg.FeatureNotSupportedError) as error:
        if not error.detail:
            raise
        raise ConfigError(
            f"{error.message}: {'; '.join(error.detail.splitlines())}; nothing was changed, "
            "so drop what depends on it, migrate, and create that again"
        ) from None
    except asyncpg.DuplicateTableError as error:
        raise ConfigError(
            f"{error.message}, and starfeed never alters a table that it didn't create; "
            "choose another schema or etl_schema"
        ) from None


def _etl_upgrade(star: Star, old: Star | None, revision: str | None) -> str:
    output = io.StringIO()
    config = Config(output_buffer=output)
    config.set_main_option("script_location", str(files("starfeed.migrations")).replace("%", "%%"))
    config.attributes.update(schema=star.etl_schema, version_table=VERSION_TABLE, stored=old)
    try:
        command.upgrade(config, f"{revision}:head" if revision else "head", sql=True)
    except CommandError:
        raise ConfigError(
            f"the database is at revision {revision}, from a newer release; upgrade starfeed"
        ) from None
    return output.getvalue().strip().removesuffix(";")


async def _check_room(connection: Connection, star: Star, names: list[str]) -> None:
    encoding = await connection.fetchval("SHOW server_encoding")
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise ConfigError(f"the database's encoding is {encoding}; create it with ENCODING 'UTF8'")
    for name in names:
        if await exists(connection, star.schema, name):
            raise ConfigError(
                f"{star.schema}.{name} exists, and starfeed never alters a table that it didn't "
                "create; choose another schema, and import the old table with `starfeed load`"
            )


async def _grants(connection: Connection, renaming: Renaming, view: str) -> list[str]:
    rows = await connection.fetch(
        """SELECT format('GRANT %s ON %s TO %s%s', privilege_type, $2::text,
                      CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                      CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
           FROM pg_class, aclexplode(relacl)
           WHERE oid = to_regclass($1::text) AND grantee <> relowner""",
        star_table(renaming.star, renaming.stored_name(view)),
        star_table(renaming.star, view),
    )
    return [row[0] for row in rows]


async def _indexes(
    connection: Connection, renaming: Renaming, columns: list[tuple[str, str]]
) -> list[str]:
    """Users' indexes on these (table, column), which PostgreSQL drops with the column."""
    rows = await connection.fetch(
        """SELECT DISTINCT pg_get_indexdef(indexrelid)
           FROM unnest($1::text[], $2::text[]) AS remade(relation, name)
           JOIN pg_attribute ON attrelid = to_regclass(relation) AND attname = name
           JOIN pg_depend ON refobjid = attrelid AND refobjsubid = attnum
           JOIN pg_index ON indexrelid = objid AND classid = 'pg_class'::regclass""",
        [star_table(renaming.star, renaming.stored_name(table)) for table, _ in columns],
        [renaming.stored_name(table, name) for table, name in columns],
    )
    return [row[0] for row in rows]


async def _range(
    connection: Connection, renaming: Renaming, dimension: Dimension, key_range: str, is_new: bool
) -> str:
    low, high = map(int, key_range.split("-"))
    table, column = star_table(renaming.star, dimension.table), quote(dimension.surrogate)
    used = None
    if not is_new:
        stored = star_table(renaming.star, renaming.stored_name(dimension.table))
        key = renaming.stored_name(dimension.table, dimension.surrogate)
        used = await connection.fetchval(
            f"""SELECT max(key) FROM (
                    SELECT max({quote(key)}) FROM {stored} WHERE {quote(key)} BETWEEN $1 AND $2
                    UNION ALL SELECT pg_sequence_last_value(pg_get_serial_sequence($3, $4))
                ) AS used(key) WHERE key BETWEEN $1 AND $2""",
            *(low, high, stored, key),
        )
    if used == high:
        raise ConfigError(f"{dimension.table} has used up {key_range}; widen STARFEED_KEY_RANGE")
    return (
        f"ALTER TABLE {table} ALTER COLUMN {column} SET MINVALUE {low} SET MAXVALUE {high} "
        f"SET START {low} RESTART {low if used is None else used + 1}"
    )
