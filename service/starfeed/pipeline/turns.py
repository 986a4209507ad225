"""Turns at work that takes much memory, among all the processes of one command."""

import asyncio
import ctypes
import socket
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

_RETRY_SECONDS = 0.005
_CHECK_IN_SECONDS = 1


class Turns:
    """A lock that forked processes share. Whoever has read its one byte holds it."""

    def __init__(self) -> None:
        self._source, self._sink = socket.socketpair()
        self._source.setblocking(False)
        self._sink.send(b".")

    @asynccontextmanager
    async def turn(self, check_in: Callable[[], Awaitable[object]]) -> AsyncIterator[None]:
        """Checks in with the database while it waits, since that ends a session that stays idle."""
        checked_in = time.monotonic()
        while not self._take():
            await asyncio.sleep(_RETRY_SECONDS)
            if time.monotonic() - checked_in > _CHECK_IN_SECONDS:
                await check_in()
                checked_in = time.monotonic()
        try:
            yield
        finally:
            _give_back_memory()
            self._sink.send(b".")

    def _take(self) -> bool:
        try:
            return bool(self._source.recv(1))
        except BlockingIOError:
            return False


def _give_back_memory() -> None:
    """glibc keeps what was freed, so each process would stay as large as it was in its turn."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
