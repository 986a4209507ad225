"""Holds the first deliveries after a reconnect until it is clear which are committed already."""

from collections import deque
from collections.abc import AsyncGenerator

from starfeed.broker.consumer import WINDOW, Consumer
from starfeed.broker.delivery import Delivery
from starfeed.broker.spool import Spool
from starfeed.worker.feed import Take
from starfeed.worker.redelivery import Redelivery


async def catch_up(
    consumer: Consumer, in_doubt: bytes, take: Take
) -> AsyncGenerator[tuple[list[Delivery], int], None]:
    """The first batches, each with how many of its deliveries are committed already."""
    redelivery, spool = Redelivery(in_doubt, WINDOW), Spool()
    held: deque[list[Delivery]] = deque()
    room = WINDOW
    while not redelivery.is_decided:
        if room <= 0:
            await consumer.widen()
            room += WINDOW
        if batch := await take():
            redelivery.see(batch)
            # Nothing can be acknowledged before the run's end is known, so bodies wait on disk.
            for delivery in batch if held else ():
                delivery.move_to(spool)
            held.append(batch)
            room -= len(batch)
        elif await consumer.is_quiet():
            break
    committed = redelivery.committed
    while held:
        batch = held.popleft()
        yield batch, min(committed, len(batch))
        committed = max(0, committed - len(batch))
