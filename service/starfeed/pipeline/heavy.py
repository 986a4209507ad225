"""Heavy work: one piece at a time in a command, and with its connections kept alive."""

import asyncio
from contextlib import AbstractAsyncContextManager
from datetime import datetime
from functools import partial

from starfeed.formats.readers import Readers
from starfeed.model.envelope import Envelope
from starfeed.model.records import Decoded
from starfeed.pipeline.turns import Turns
from starfeed.postgres.connection import Connection, translated
from starfeed.postgres.keep_alive import keeping_alive

_HEAVY = Turns()


def heavy_work(connection: Connection) -> AbstractAsyncContextManager[None]:
    """Is entered outside a transaction, so that no database lock waits for this one."""
    return _HEAVY.turn(partial(_check_in, connection))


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
