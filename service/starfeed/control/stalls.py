"""etl.stall: the workers that have been waiting for one transaction, and what they have in hand.

A row counts only while its session is in that transaction, so nobody has to take it back.
"""

from contextlib import suppress
from datetime import timedelta
from typing import Any

import asyncpg

from starfeed.model.star import Star
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import etl_table

# Any role may read these, which is not so with pg_stat_activity.
_SESSIONS = """(
    SELECT classid::bigint << 32 | objid::bigint AS session, virtualtransaction AS transaction, pid
    FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1 AND granted) AS live"""


async def note_stall(
    connection: Connection, star: Star, queue: str, session: int, waited: timedelta, in_hand: int
) -> None:
    """On a second connection. It is only a report, so it gives up rather than wait or fail."""
    table = etl_table(star, "stall")
    with suppress(asyncpg.PostgresError):
        await connection.execute("SET lock_timeout = '1s'; SET synchronous_commit = off")
        await connection.execute(
            f"""WITH ended AS (
                    DELETE FROM {table} WHERE session NOT IN (SELECT session FROM {_SESSIONS}))
                INSERT INTO {table} (session, transaction, queue, since, in_hand)
                SELECT session, transaction, $2, now() - $3::interval, $4
                FROM {_SESSIONS} WHERE session = $1
                ON CONFLICT (session) DO UPDATE SET (transaction, since, in_hand)
                    = (excluded.transaction, excluded.since, excluded.in_hand)""",
            *(session, queue, waited, in_hand),
        )


async def read_stalls(connection: Connection, star: Star) -> dict[str, dict[str, Any]]:
    """By queue. `blocked_by` has the pids at the head of the line for a lock, if it is in one."""
    rows = await connection.fetch(
        f"""WITH RECURSIVE stalled AS MATERIALIZED (
                SELECT * FROM {etl_table(star, "stall")}
                JOIN {_SESSIONS} USING (session, transaction)),
            ahead(queue, pid) AS (
                SELECT queue, unnest(pg_blocking_pids(pid)) FROM stalled UNION
                SELECT queue, unnest(pg_blocking_pids(pid)) FROM ahead)
            SELECT queue, date_part('epoch', now() - min(since)) AS seconds,
                sum(in_hand) AS in_hand,
                ARRAY(SELECT pid FROM ahead WHERE queue = stalled.queue
                      AND pg_blocking_pids(pid) = '{{}}' ORDER BY 1) AS blocked_by
            FROM stalled GROUP BY queue"""
    )
    return {row["queue"]: dict(list(row.items())[1:]) for row in rows}
