"""A worker's lease on an ordered queue.

The lease is a session lock on the connection that commits the queue's batches. It ends the moment
that connection does, so a worker without the lease has no way to commit.
"""

from datetime import datetime

from starfeed.control.batch import require_model
from starfeed.model.star import Star
from starfeed.postgres.connection import Connection
from starfeed.postgres.locks import lock_id
from starfeed.postgres.sql import etl_table

_IDLE = "/* idle */"


async def take_lease(connection: Connection, star: Star, queue: str) -> bool:
    return bool(await connection.fetchval("SELECT pg_try_advisory_lock($1)", _lease(star, queue)))


async def leave_lease(connection: Connection, star: Star, queue: str) -> None:
    await connection.execute("SELECT pg_advisory_unlock($1)", _lease(star, queue))


async def check_in(connection: Connection, star: Star, idle: bool = False) -> None:
    """Keeps the session alive, and stops a worker whose model is out of date."""
    sql = f"{_IDLE if idle else ''} SELECT hash FROM {etl_table(star, 'model')}"
    require_model(star, await connection.fetchval(sql))


async def holder_idle_at(connection: Connection, star: Star, queue: str) -> datetime | None:
    """When the worker that has the lease last said that it had nothing to commit."""
    moment: datetime | None = await connection.fetchval(
        """SELECT query_start FROM pg_stat_activity JOIN pg_locks USING (pid)
           WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = $1
               AND datname = current_database() AND starts_with(query, $2)""",
        _lease(star, queue),
        _IDLE,
    )
    return moment


def _lease(star: Star, queue: str) -> int:
    return lock_id(star, f"lease {queue}")
