"""A worker's turn on an ordered queue, and what keeps a silent peer from blocking the others.

The turn is a session lock on the connection that commits the queue's batches. It ends the moment
that connection does, so a worker without the turn has no way to commit.
"""

from datetime import datetime, timedelta

from starfeed.model.star import Star
from starfeed.warehouse.connection import APPLICATION, Connection
from starfeed.warehouse.locks import lock_id
from starfeed.warehouse.sql import etl_table
from starfeed.warehouse.transaction import require_model

SILENCE = timedelta(seconds=15)
_WORKER = f"{APPLICATION} worker"

# The server itself ends the session of a worker that freezes or vanishes.
WORKER_SESSION = {
    "application_name": _WORKER,
    "idle_session_timeout": f"{SILENCE.seconds}s",
    "idle_in_transaction_session_timeout": f"{SILENCE.seconds}s",
    "client_connection_check_interval": "1s",
}
_IDLE = "/* idle */"


async def take_turn(connection: Connection, star: Star, queue: str) -> bool:
    return bool(await connection.fetchval("SELECT pg_try_advisory_lock($1)", _turn(star, queue)))


async def leave_turn(connection: Connection, star: Star, queue: str) -> None:
    await connection.execute("SELECT pg_advisory_unlock($1)", _turn(star, queue))


async def check_in(connection: Connection, star: Star, idle: bool = False) -> None:
    """Keeps the session alive, and stops a worker whose model is out of date."""
    sql = f"{_IDLE if idle else ''} SELECT hash FROM {etl_table(star, 'model')}"
    require_model(star, await connection.fetchval(sql))


async def holder_idle_at(connection: Connection, star: Star, queue: str) -> datetime | None:
    """When the worker that has the turn last said that it had nothing to commit."""
    moment: datetime | None = await connection.fetchval(
        """SELECT query_start FROM pg_stat_activity JOIN pg_locks USING (pid)
           WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = $1
               AND datname = current_database() AND starts_with(query, $2)""",
        _turn(star, queue),
        _IDLE,
    )
    return moment


def _turn(star: Star, queue: str) -> int:
    return lock_id(star, f"turn {queue}")


async def is_working(connection: Connection, pid: int) -> bool:
    """Whether the session `pid` is making progress, or waiting for a lock."""
    return bool(
        await connection.fetchval(
            """SELECT wait_event_type IS DISTINCT FROM 'Client'
                   OR state_change > now() - $2::interval
               FROM pg_stat_activity WHERE pid = $1""",
            pid,
            SILENCE,
        )
    )


async def evict_stalled(connection: Connection) -> None:
    """Ends sessions whose worker froze in the middle of a COPY or a result: no timeout does."""
    await connection.execute(
        """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
           WHERE application_name = $1 AND usename = current_user AND datname = current_database()
               AND state = 'active' AND wait_event_type = 'Client'
               AND state_change < now() - $2::interval""",
        _WORKER,
        SILENCE,
    )
