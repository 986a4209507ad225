"""Workers' sessions, and what keeps a silent one from blocking the others."""

import secrets
from datetime import timedelta

from starfeed.postgres.connection import Connection
from starfeed.postgres.hosts import APPLICATION

SILENCE = timedelta(seconds=15)
_WORKER = f"{APPLICATION} worker"

# The server itself ends the session of a worker that freezes or vanishes.
WORKER_SESSION = {
    "application_name": _WORKER,
    "idle_session_timeout": f"{SILENCE.seconds}s",
    "idle_in_transaction_session_timeout": f"{SILENCE.seconds}s",
}


async def tag_session(connection: Connection) -> int:
    """A number to find this session by: the key of a lock that it holds until it ends.

    Its pid won't do. Once a pooler has lost a client, another one gets the same process.
    """
    tag = secrets.randbits(63)
    await connection.execute("SELECT pg_advisory_lock($1)", tag)
    return tag


async def is_working(connection: Connection, tag: int) -> bool:
    """Whether the session with this tag is making progress, or waiting for a lock."""
    return bool(
        await connection.fetchval(
            """SELECT wait_event_type IS DISTINCT FROM 'Client'
                   OR state_change > now() - $2::interval
               FROM pg_stat_activity JOIN pg_locks USING (pid)
               WHERE locktype = 'advisory' AND (classid::bigint << 32 | objid::bigint) = $1""",
            tag,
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
