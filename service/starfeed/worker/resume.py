"""Where to go on reading a stream.

A stream that is deleted and made again starts its offsets again, and AMQP can't tell the two apart.
So the stored offset counts only if the messages up to it are the ones that were committed:

    committed   the stream has   read
    A B C       A B C D          D
    A B C       A X C D          all: it is another stream
    A B C       A B              all, unless only this node's copy is short
    A B C       . . . . E        E, and a reject for what retention removed unread
"""

import asyncio

from starfeed.broker.client import SERVER, Client
from starfeed.broker.delivery import FINGERPRINT_BYTES
from starfeed.broker.queues import find
from starfeed.broker.stream import Stream
from starfeed.errors import OutageError

_COMPARED_BYTES = 64 * 2**20
_RECOUNT_SECONDS = 6  # A stream's leader counts its messages every 5 s.


async def is_same_stream(
    client: Client, queue: str, span: range, offset: int, checkpoint: bytes
) -> bool:
    """`span` are the offsets that the stream has, and `checkpoint` ends with `offset`."""
    stream = Stream(client, queue)
    if offset < span.start:
        return True  # Either way, reading starts at its first message.
    if offset >= span.stop:
        await asyncio.sleep(_RECOUNT_SECONDS)
        counted = await find(client, queue)
        if not counted or not counted.ready or span.start + counted.ready > offset:
            raise OutageError(SERVER, "this node's copy of the stream is behind")
        return False
    earliest = max(span.start, offset + 1 - len(checkpoint) // FINGERPRINT_BYTES)
    last, run = await asyncio.gather(
        stream.fingerprints(offset, offset, _COMPARED_BYTES),
        stream.fingerprints(min(earliest, offset), offset, _COMPARED_BYTES),
    )
    return bool(last) and checkpoint.endswith(last) and run in checkpoint
