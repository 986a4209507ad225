"""Names the sessions that hold a wanted lock. Never their queries, which may quote values."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from starfeed.postgres.connection import Connection

_REMINDER_SECONDS = 30


class Mode(Enum):
    """A table lock's mode, and the modes in pg_locks that it can be held beside."""

    SHARE_UPDATE_EXCLUSIVE = ("AccessShareLock", "RowShareLock", "RowExclusiveLock")
    EXCLUSIVE = ("AccessShareLock",)
    ACCESS_EXCLUSIVE = ()


@dataclass(frozen=True)
class Wanted:
    """A relation's lock or an advisory one."""

    name: str
    relation: int | None = None
    key: int | None = None
    mode: Mode = Mode.ACCESS_EXCLUSIVE


class _Holder(NamedTuple):
    transaction: str
    pid: int | None  # A prepared transaction has none.
    user: str | None
    application: str | None
    seconds: int | None  # Hidden from other roles, unless they have pg_read_all_stats.


# The holders, and whoever they wait for in turn: a worker may hold it only because it is stuck.
_HOLDERS = """
    WITH RECURSIVE locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted),
    holder(virtualtransaction, pid) AS (
        SELECT virtualtransaction, pid FROM locks
        WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())
            AND pid IS DISTINCT FROM pg_backend_pid() AND mode <> ALL($3::text[])
            AND CASE locktype
                WHEN 'advisory' THEN (classid::bigint << 32 | objid::bigint) = $2
                WHEN 'relation' THEN relation = $1 OR $4 END
        UNION
        SELECT locks.virtualtransaction, locks.pid
        FROM holder JOIN locks ON locks.pid = ANY(pg_blocking_pids(holder.pid)))
    SELECT virtualtransaction, pid, usename,
           coalesce(nullif(application_name, ''), nullif(backend_type, 'client backend')),
           date_part('epoch', now() - xact_start)::int
    FROM holder LEFT JOIN pg_stat_activity USING (pid) ORDER BY xact_start, pid"""


class Blockers:
    def __init__(self, connection: Connection, tell: Callable[[str], None]) -> None:
        self._connection, self._tell = connection, tell
        self._first_seen: dict[str, float] = {}
        self._told: set[str] | None = None
        self._told_at = 0.0

    async def watch(self, wanted: Wanted | None, seconds: float) -> None:
        """Pauses, and names those who held the lock throughout: when they change, and now and then.

        Where it isn't known which lock was wanted, any open transaction is a suspect.
        """
        before = await self._holders(wanted)
        self._first_seen = {
            each.transaction: self._first_seen.get(each.transaction, time.monotonic())
            for each in before
        }
        await asyncio.sleep(seconds)
        after = await self._holders(wanted)
        # With none that lasted, it is a stream of short transactions that leaves no gap.
        holders = [each for each in after if each.transaction in self._first_seen] or before
        names, now = {each.transaction for each in holders}, time.monotonic()
        if holders and (names != self._told or now > self._told_at + _REMINDER_SECONDS):
            self._told, self._told_at = names, now
            what = f"{wanted.name}, behind" if wanted else "a lock, perhaps behind"
            self._tell(
                f"Waiting for {what} {'; '.join(map(self._describe, holders))}. "
                "Nothing is changed yet, and starfeed keeps trying until that ends."
            )

    async def _holders(self, wanted: Wanted | None) -> list[_Holder]:
        relation, key, beside = (
            (wanted.relation, wanted.key, wanted.mode.value) if wanted else (None, None, ())
        )
        rows = await self._connection.fetch(_HOLDERS, relation, key, beside, wanted is None)
        return [_Holder(*row) for row in rows]

    def _describe(self, holder: _Holder) -> str:
        if holder.pid is None:
            return "a prepared transaction (see pg_prepared_xacts)"
        watched = int(time.monotonic() - self._first_seen[holder.transaction])
        age = f"over {watched}" if holder.seconds is None else holder.seconds
        return (
            f"pid {holder.pid} (user {holder.user or 'none'}, "
            f"application {holder.application or 'unnamed'}, in a transaction for {age} s)"
        )
