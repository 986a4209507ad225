"""A queue's connection to the database, watched for silence."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from enum import Enum, auto
from typing import NamedTuple, TypeVar

from starfeed.errors import OutageError
from starfeed.postgres import sessions
from starfeed.postgres.connection import SERVER, Connection, connect_host, find_host, translated
from starfeed.postgres.errors import CrowdedError
from starfeed.postgres.hosts import CONNECT_SECONDS, Host

T = TypeVar("T")
# Gets the second connection, and the tag of the session that is slow.
OnStall = Callable[[Connection, int], Awaitable[None]]

_PATIENCE_SECONDS = 5
_RETRY_SECONDS = 30


class _Link(NamedTuple):
    host: Host
    connection: Connection
    tag: int


class _Cut(NamedTuple):
    """When work was last given up, and how long it had run."""

    at: float
    seconds: float


class _Verdict(Enum):
    WORKING = auto()
    SILENT = auto()
    NO_ANSWER = auto()


class Session:
    """No statement has a time limit, since a good one may take minutes. Instead, while one is
    slow, a second connection asks the same server whether it is still at work on it.
    """

    def __init__(self, url: str, beat: Callable[[], None], on_stall: OnStall) -> None:
        self._url = url
        self._beat, self._on_stall = beat, on_stall
        self._slow_since: float | None = None
        self._link: _Link | None = None
        self._cut: _Cut | None = None

    async def open(self) -> None:
        self.close()
        # Each silent host takes its time, and that is no stuck loop.
        beating = asyncio.create_task(self._keep_beating())
        try:
            host, connection = await find_host(self._url, sessions.WORKER_SESSION)
        finally:
            beating.cancel()
        try:
            with translated():
                async with asyncio.timeout(CONNECT_SECONDS):
                    self._link = _Link(host, connection, await sessions.tag_session(connection))
        except BaseException:
            connection.terminate()
            raise

    def close(self) -> None:
        """Also ends the lease."""
        if self._link:
            self._link.connection.terminate()
            self._link = None

    def stalled_seconds(self) -> float:
        """How long the work in hand has taken, once that is slow."""
        since = self._slow_since
        return 0 if since is None else time.monotonic() - since

    async def run(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        link = self._link
        assert link is not None
        started = time.monotonic()
        task = asyncio.ensure_future(work(link.connection))
        try:
            while not (await asyncio.wait([task], timeout=_PATIENCE_SECONDS))[0]:
                self._beat()
                self._slow_since = started
                verdict = await _check(link, self._on_stall)
                if not task.done():
                    self._judge(verdict, started)
            with translated():
                return task.result()
        finally:
            self._slow_since = None
            self._beat()
            if not task.done():
                # Cut first: on a live socket, a cancelled statement waits for the server.
                self.close()
                task.cancel()
                await asyncio.gather(task, return_exceptions=True)

    def _judge(self, verdict: _Verdict, started: float) -> None:
        if verdict is _Verdict.SILENT:
            raise OutageError(SERVER, "the connection went silent")
        if verdict is _Verdict.NO_ANSWER:
            # A pooler with no backend to spare is as mute as a frozen server. So that long work
            # gets done even then, each prompt retry has twice the time of the last.
            now, cut = time.monotonic(), self._cut
            allowed = 2 * cut.seconds if cut and started < cut.at + _RETRY_SECONDS else 0
            if now - started >= allowed:
                self._cut = _Cut(now, now - started)
                raise OutageError(SERVER, "no answer, on a second connection either")

    async def _keep_beating(self) -> None:
        while True:
            self._beat()
            await asyncio.sleep(_PATIENCE_SECONDS)


async def _check(link: _Link, on_stall: OnStall) -> _Verdict:
    try:
        with translated():
            async with asyncio.timeout(CONNECT_SECONDS):
                connection = await connect_host(link.host)
                try:
                    await sessions.evict_stalled(connection)
                    is_working = await sessions.is_working(connection, link.tag)
                    await on_stall(connection, link.tag)
                finally:
                    connection.terminate()
    except CrowdedError:
        return _Verdict.WORKING
    except OutageError:
        return _Verdict.NO_ANSWER
    return _Verdict.WORKING if is_working else _Verdict.SILENT
