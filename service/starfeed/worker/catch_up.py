"""Holds the first deliveries after a reconnect until it is clear which are committed already."""

import pickle
from collections.abc import AsyncGenerator, Awaitable, Callable
from tempfile import SpooledTemporaryFile

from starfeed.broker.consumer import WINDOW, Consumer
from starfeed.broker.delivery import BATCH_BYTES, Delivery
from starfeed.worker.redelivery import Redelivery


async def catch_up(
    consumer: Consumer,
    in_doubt: bytes,
    first: list[Delivery],
    take: Callable[[], Awaitable[list[Delivery]]],
) -> AsyncGenerator[tuple[list[Delivery], int], None]:
    """The first batches, each with how many of its deliveries are committed already."""
    redelivery = Redelivery(in_doubt, WINDOW)
    batches, room = 0, WINDOW
    # Nothing can be acknowledged before the run's end is known, so bodies wait on disk.
    with SpooledTemporaryFile(BATCH_BYTES) as spool:
        while not redelivery.is_decided:
            if room <= 0:
                await consumer.widen()
                room += WINDOW
            batch, first = first or await take(), []
            if batch:
                redelivery.see(batch)
                pickle.dump(batch, spool)
                batches, room = batches + 1, room - len(batch)
            elif await consumer.is_quiet():
                break
        committed = redelivery.committed
        spool.seek(0)
        for _ in range(batches):
            batch = pickle.load(spool)
            yield batch, min(committed, len(batch))
            committed = max(0, committed - len(batch))
