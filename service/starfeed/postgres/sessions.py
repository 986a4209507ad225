"""Workers' sessions, and what keeps a silent one from blocking the others."""

from datetime import timedelta

from starfeed.postgres.connection import APPLICATION, Connection

SILENCE = timedelta(seconds=15)
_WORKER = f"{APPLICATION} worker"

# The server itself ends the session of a worker that freezes or vanishes.
WORKER_SESSION = {
    "application_name": _WORKER,
    "idle_session_timeout": f"{SILENCE.seconds}s",
    "idle_in_transaction_session_timeout": f"{SILENCE.seconds}s",
    "client_connection_check_interval": "1s",
}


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
