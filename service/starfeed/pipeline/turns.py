"""Turns at work that takes much memory, among all the processes of one command."""

import asyncio
import ctypes
import os
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

_RETRY_SECONDS = 0.005
_CHECK_IN_SECONDS = 1


class Turns:
    """A lock that forked processes share, and that one which dies gives up."""

    def __init__(self) -> None:
        self._is_held = False  # in this process
        _, self._file = os.pipe()  # only to have something to lock, where no file may be written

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
            self._give_up()

    def _take(self) -> bool:
        if self._is_held:
            return False
        if sys.platform == "linux":  # Elsewhere there is one process.
            try:
                os.lockf(self._file, os.F_TLOCK, 0)
            except (BlockingIOError, PermissionError):
                return False
        self._is_held = True
        return True

    def _give_up(self) -> None:
        self._is_held = False
        if sys.platform == "linux":
            # glibc keeps what was freed, so each process would stay as large as in its turn.
            if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
                trim(0)
            os.lockf(self._file, os.F_ULOCK, 0)
