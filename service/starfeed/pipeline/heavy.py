"""Heavy work: one piece at a time in a process, and with its connections kept alive."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from functools import partial
from weakref import WeakKeyDictionary

from starfeed.formats.readers import Readers
from starfeed.model.envelope import Envelope
from starfeed.model.records import Decoded
from starfeed.postgres.connection import Connection, translated
from starfeed.postgres.keep_alive import keeping_alive, until_free

_LOCKS: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


@asynccontextmanager
async def heavy_work(connection: Connection) -> AsyncIterator[None]:
    """Is entered outside a transaction, so that no database lock waits for this one."""
    lock = _LOCKS.setdefault(asyncio.get_running_loop(), asyncio.Lock())
    await until_free(partial(_check_in, connection), lock)
    async with lock:
        yield


async def decode_aside(
    connection: Connection, readers: Readers, envelope: Envelope, now: datetime
) -> Decoded:
    """In a thread, so that the other queues go on, and the broker gets its heartbeats."""
    # With readers of its own: after an outage, the thread may still be at work on them.
    decoding = asyncio.to_thread(readers.copy().decode, envelope, now)
    return await keeping_alive(partial(_check_in, connection), decoding)


async def _check_in(connection: Connection) -> None:
    with translated():
        await connection.execute("SELECT")
