"""A queue's connection to the database, watched for silence."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from starfeed.errors import OutageError
from starfeed.postgres import sessions
from starfeed.postgres.connection import (
    CONNECT_SECONDS,
    SERVER,
    Connection,
    connect,
    connected,
    translated,
)

T = TypeVar("T")

_PATIENCE_SECONDS = 5


class Session:
    """No statement has a time limit, since a good one may take minutes. Instead, while one is
    slow, a second connection asks the server whether it is still at work on it.
    """

    def __init__(self, url: str, beat: Callable[[], None]) -> None:
        self._url = url
        self._beat = beat
        self._connection: Connection | None = None

    async def open(self) -> None:
        self.close()
        try:
            async with asyncio.timeout(CONNECT_SECONDS + 1):
                self._connection = await connect(self._url, sessions.WORKER_SESSION)
        except TimeoutError:
            raise OutageError(SERVER, "no answer") from None

    def close(self) -> None:
        """Also ends the lease."""
        if self._connection:
            self._connection.terminate()
            self._connection = None

    async def run(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        assert self._connection is not None
        pid = self._connection.get_server_pid()
        task = asyncio.ensure_future(work(self._connection))
        try:
            while not (await asyncio.wait([task], timeout=_PATIENCE_SECONDS))[0]:
                self._beat()
                if not await self._is_working(pid) and not task.done():
                    raise OutageError(SERVER, "the connection went silent")
            with translated():
                return task.result()
        finally:
            self._beat()
            if not task.done():
                # Cut first: on a live socket, a cancelled statement waits for the server.
                self.close()
                task.cancel()
                await asyncio.gather(task, return_exceptions=True)

    async def _is_working(self, pid: int) -> bool:
        try:
            async with asyncio.timeout(CONNECT_SECONDS), connected(self._url) as connection:
                await sessions.evict_stalled(connection)
                return await sessions.is_working(connection, pid)
        except TimeoutError:
            return False
        except OutageError as error:
            return "too many" in str(error) or "connection slots" in str(error)
