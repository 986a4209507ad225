"""What is asked of a new connection before it is trusted. None of it leaves a trace on the server,
whose session a pooler may hand to another client.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import asyncpg

from starfeed.errors import ConfigError

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.Connection[asyncpg.Record]
else:
    Connection = asyncpg.Connection

_ROUNDS = 8
_FULL_POOL_SECONDS = 0.5


class Backend(NamedTuple):
    """The server's process that answered."""

    pid: int
    in_recovery: bool
    read_only: bool


async def read_backend(connection: Connection) -> Backend:
    # COPY is the driver's one way to get a value in a single exchange, with nothing prepared.
    row = bytearray()

    async def collect(data: bytes) -> None:
        row.extend(data)

    await connection.copy_from_query(
        """SELECT pg_backend_pid(), pg_is_in_recovery()::int,
                  current_setting('transaction_read_only')::bool::int""",
        output=collect,
    )
    pid, in_recovery, read_only = map(int, row.split())
    return Backend(pid, bool(in_recovery), bool(read_only))


async def require_own_session(
    connection: Connection, pid: int, log_in: Callable[[], Awaitable[Connection]]
) -> None:
    """Refuses a pooler that lends the backend `pid` to other clients between transactions.

    No pooler tells its clients its mode, so a second client takes turns with this one. A pool that
    reuses the latest backend gives the second client ours, and one that rotates gives us another.
    """
    if connection.get_server_pid() == pid:  # A pooler makes up the pid that it announces.
        return
    other = await log_in()
    try:
        for _ in range(_ROUNDS):
            theirs = asyncio.ensure_future(read_backend(other))
            try:
                await asyncio.wait([theirs], timeout=_FULL_POOL_SECONDS)
                ours = {(await read_backend(connection)).pid for _ in range(2)}
                if ours != {pid} or (theirs.done() and theirs.result().pid == pid):
                    raise ConfigError(
                        "the database URL leads to a pooler in transaction or statement mode, "
                        "which can't keep a session's locks and settings; set pool_mode = session "
                        "for starfeed's database or user, or connect to PostgreSQL directly"
                    )
                if not theirs.done():
                    return  # The pool is full, and we were served out of turn: ours is reserved.
            finally:
                if not theirs.done():
                    other.terminate()  # First, or the driver would ask the pooler to cancel.
                    theirs.cancel()
                await asyncio.gather(theirs, return_exceptions=True)
    finally:
        other.terminate()
