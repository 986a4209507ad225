"""What the database says it is: its revision of the etl schema, its model and its key range."""

from dataclasses import dataclass
from datetime import datetime

from starfeed.control.batch import require_model
from starfeed.errors import ConfigError
from starfeed.model.load import stored_model
from starfeed.model.star import Star
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import etl_table, literal
from starfeed.settings import KeyRange

# Alembic's head, known here so that a worker starts without importing Alembic.
REVISION = "0002"
VERSION_TABLE = "starfeed_version"


@dataclass(frozen=True)
class Stored:
    revision: str
    hash: str
    definition: str
    key_range: str | None


async def exists(connection: Connection, schema: str, name: str) -> bool:
    # to_regclass answers from a cache, which is stale after a wait for an advisory lock.
    row = await connection.fetchrow(
        """SELECT FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
           WHERE nspname = $1 AND relname = $2""",
        schema,
        name,
    )
    return row is not None


async def read_stored(connection: Connection, star: Star) -> Stored | None:
    version = etl_table(star, VERSION_TABLE)
    if not await exists(connection, star.etl_schema, VERSION_TABLE):
        return None
    row = await connection.fetchrow(
        f"""SELECT version_num, hash, definition, key_range
            FROM {version}, {etl_table(star, "model")}"""
    )
    return Stored(*row) if row else None


def store_model_sql(star: Star, key_range: str | None) -> str:
    values = [star.hash, star.file.stored(), key_range]
    return f"""INSERT INTO {etl_table(star, "model")} (hash, definition, key_range)
VALUES ({", ".join("NULL" if value is None else literal(value) for value in values)})
ON CONFLICT (only_row) DO UPDATE SET hash = excluded.hash, definition = excluded.definition,
    key_range = excluded.key_range, migrated_at = now()"""


def _require_release(stored: Stored | None) -> Stored:
    if stored is None:
        raise ConfigError("the database has no starfeed tables; run `starfeed migrate`")
    if stored.revision != REVISION:
        raise ConfigError(
            "the database belongs to another release of starfeed; "
            "run `starfeed migrate` with the newer of the two"
        )
    return stored


def require_current(stored: Stored | None, star: Star, key_range: KeyRange | None) -> None:
    """For the commands that write."""
    stored = _require_release(stored)
    require_model(star, stored.hash)
    if key_range and str(key_range) != stored.key_range:
        raise ConfigError(
            f"the database's key range is {stored.key_range or 'not set'}, and STARFEED_KEY_RANGE "
            f"is {key_range}; run `starfeed migrate` to change it"
        )


async def read_star(connection: Connection, star: Star) -> Star:
    """The model that the tables follow. `star` only says where the etl schema is."""
    return stored_model(_require_release(await read_stored(connection, star)).definition)


async def read_frozen_before(connection: Connection, star: Star) -> datetime | None:
    sql = f"SELECT frozen_before FROM {etl_table(star, 'model')}"
    moment: datetime | None = await connection.fetchval(sql)
    return moment


async def freeze(connection: Connection, star: Star, before: datetime) -> None:
    """What is frozen stays so."""
    sql = f"UPDATE {etl_table(star, 'model')} SET frozen_before = greatest(frozen_before, $1)"
    await connection.execute(sql, before)
