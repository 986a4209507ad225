"""Tells which of the first messages after a reconnect were committed before it.

They are the longest run of redelivered messages that equals the end of what the queue committed.
Matching single messages would be wrong: A, B, A is a real history.
"""

import pickle
from collections.abc import AsyncGenerator, Awaitable, Callable
from itertools import takewhile
from tempfile import SpooledTemporaryFile

from starfeed.broker.consumer import WINDOW, Consumer
from starfeed.broker.delivery import BATCH_BYTES, FINGERPRINT_BYTES, Delivery


def overlap(tail: bytes, received: bytes) -> int:
    """How many of the first fingerprints in `received` are the last ones of `tail`."""
    start = max(0, len(tail) - len(received))
    while received and (start := tail.find(received[:FINGERPRINT_BYTES], start)) >= 0:
        if start % FINGERPRINT_BYTES == 0 and received.startswith(tail[start:]):
            return (len(tail) - start) // FINGERPRINT_BYTES
        start += 1
    return 0


async def catch_up(
    consumer: Consumer,
    tail: bytes,
    first: list[Delivery],
    take: Callable[[], Awaitable[list[Delivery]]],
) -> AsyncGenerator[tuple[list[Delivery], int], None]:
    """The first batches, each with how many of its deliveries are committed already."""
    received, skipped, undecided = b"", 0, True
    while undecided:
        # Nothing can be acknowledged before the run's end is known, so bodies wait on disk.
        with SpooledTemporaryFile(BATCH_BYTES) as spool:
            batches = held = 0
            while undecided and held < WINDOW:
                batch, first = first or await take(), []
                if not batch:
                    undecided = not await consumer.is_quiet()
                    continue
                pickle.dump(batch, spool)
                batches, held = batches + 1, held + len(batch)
                again = list(takewhile(lambda delivery: delivery.redelivered, batch))
                received += b"".join(delivery.fingerprint() for delivery in again)
                # Going on makes sense only while a longer run could still match.
                undecided = len(again) == len(batch) and received in tail[:-1]
            count = overlap(tail, received) - skipped
            if undecided and count <= 0:
                # A whole window from inside the tail: the broker lost acknowledgements in a crash.
                count = held
            else:
                undecided = False
            skipped += count
            spool.seek(0)
            for _ in range(batches):
                batch = pickle.load(spool)
                yield batch, max(0, min(count, len(batch)))
                count -= len(batch)
