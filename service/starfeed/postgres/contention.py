"""Exclusive locks, taken without holding everyone else up.

PostgreSQL queues all newcomers behind a request that waits, so one open transaction and one
ALTER TABLE would stop the warehouse. Here a request waits briefly, gives way, and comes again.
"""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import asyncpg

from starfeed.postgres.blockers import Blockers, Mode, Wanted
from starfeed.postgres.connection import Connection

T = TypeVar("T")

# Long enough for the batches in hand to commit. Only writers wait meanwhile.
_KEY_MILLISECONDS = 2000
# For all the tables together, while their readers wait. It is under the default deadlock_timeout,
# so that in a deadlock this side gives way before a reader can be chosen to.
_TABLES_MILLISECONDS = 500
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 4


@dataclass(frozen=True)
class TableLock:
    oid: int
    name: str  # as SQL
    is_altered: bool  # Otherwise only its rows change, and it can be read throughout.


class Attempt:
    """One transaction's way to its locks."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.waiting_for: Wanted | None = None

    async def lock_key(self, key: int) -> None:
        wanted = Wanted("starfeed's own lock", key=key)
        await self._take(wanted, f"SELECT pg_advisory_xact_lock({key})", _KEY_MILLISECONDS)

    async def lock(self, key: int, tables: Sequence[TableLock]) -> None:
        """The advisory lock that keeps starfeed's own writers out, and then the tables."""
        # This mode is in no reader's or writer's way, so it can outwait autovacuum, which gives
        # way only after deadlock_timeout.
        outwait = _KEY_MILLISECONDS + await self._connection.fetchval(
            "SELECT setting::int FROM pg_settings WHERE name = 'deadlock_timeout'"
        )
        for table in tables:
            await self._lock_table(table, Mode.SHARE_UPDATE_EXCLUSIVE, outwait)
        await self.lock_key(key)
        deadline = time.monotonic() + _TABLES_MILLISECONDS / 1000
        for table in tables:
            mode = Mode.ACCESS_EXCLUSIVE if table.is_altered else Mode.EXCLUSIVE
            await self._lock_table(table, mode, max(int((deadline - time.monotonic()) * 1000), 1))
        # A lock that wasn't foreseen is waited for no longer than these.
        await self._connection.execute(f"SET LOCAL lock_timeout = {_TABLES_MILLISECONDS}")

    async def _lock_table(self, table: TableLock, mode: Mode, milliseconds: int) -> None:
        sql = f"LOCK {table.name} IN {mode.name.replace('_', ' ')} MODE"
        await self._take(Wanted(table.name, relation=table.oid, mode=mode), sql, milliseconds)

    async def _take(self, wanted: Wanted, sql: str, milliseconds: int) -> None:
        self.waiting_for = wanted
        await self._connection.execute(f"SET LOCAL lock_timeout = {milliseconds}; {sql}")
        self.waiting_for = None


async def without_blocking(
    connection: Connection, work: Callable[[Attempt], Awaitable[T]], tell: Callable[[str], None]
) -> T:
    """Commits `work`, in as many transactions as it takes to get its locks."""
    blockers = Blockers(connection, tell)
    pause = _FIRST_PAUSE_SECONDS
    while True:
        attempt = Attempt(connection)
        try:
            async with connection.transaction(isolation="read_committed"):
                return await work(attempt)
        except (asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError):
            await blockers.watch(attempt.waiting_for, pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
