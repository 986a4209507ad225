"""Receives a queue's messages into an inbox that is bounded by count and by bytes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import aiormq

from starfeed.broker.client import SERVER, Client, answered
from starfeed.broker.delivery import BATCH_BYTES, Delivery
from starfeed.broker.queues import Depth, depth
from starfeed.errors import OutageError, StarfeedError

_INBOX_BYTES = 2 * BATCH_BYTES
# A quorum queue keeps the order of returned messages only if the next consumer takes them all
# at once. So no setting changes the window, which also caps a batch, and bytes are bounded at
# the socket.
WINDOW = 4000
# About a millisecond's reading, which is then the most that a statement in flight waits.
_PREVIEW_COUNT, _PREVIEW_BYTES = 50, 2**14


def _first(deliveries: list[Delivery], limit: int) -> tuple[list[Delivery], int]:
    """Those up to the one with which the bodies reach `limit` bytes, and their size."""
    size = 0
    for count, delivery in enumerate(deliveries, 1):
        size += len(delivery.body)
        if size >= limit:
            return deliveries[:count], size
    return deliveries, size


class Consumer:
    def __init__(
        self, client: Client, channel: aiormq.abc.AbstractChannel, queue: str, batch_size: int
    ) -> None:
        assert client.transport is not None
        self._transport = client.transport
        self._channel = channel
        self._frames = client.frames
        self._frames.on_deliveries = self._receive
        self._tag = ""
        self._queue = queue
        self._batch_size = batch_size
        self._inbox: list[Delivery] = []
        self._bytes = 0
        self._paused = False
        self._news = asyncio.Event()
        self.lost: str | None = None
        self._asking: asyncio.Task[None] | None = None
        self.ready = 0  # messages that waited in the broker when it last said

    async def start(self) -> None:
        channel = self._channel
        channel.closing.add_done_callback(lambda _: self._lose("the channel closed"))
        channel.on_consumer_cancel_callbacks.add(lambda _: self._lose("the queue was deleted"))
        async with answered():
            await channel.basic_qos(prefetch_count=WINDOW)
            await self._subscribe()

    async def _subscribe(self) -> None:
        # Deliveries come through the frame sorter, never through this callback.
        answer = await self._channel.basic_consume(self._queue, lambda _: asyncio.sleep(0))
        self._tag = answer.consumer_tag or ""

    async def widen(self) -> None:
        """Asks for another window, and keeps the messages in hand. Not for a quorum queue."""
        async with answered():
            await self._channel.basic_cancel(self._tag)
            await self._subscribe()

    async def stop(self) -> None:
        """Returns once the queue has taken every acknowledgement. Drops what is in the inbox."""
        self._frames.on_deliveries = lambda _: None
        if self._paused:
            self._transport.resume_reading()
        async with answered():
            # The queue itself answers a cancel, after all that was sent to it before.
            await self._channel.basic_cancel(self._tag)

    def _lose(self, cause: str) -> None:
        self.lost = self.lost or cause
        self._news.set()

    def _receive(self, deliveries: list[Delivery]) -> None:
        self._inbox += deliveries
        self._bytes += sum([len(delivery.body) for delivery in deliveries])
        if self._bytes > _INBOX_BYTES and not self._paused:
            self._paused = True
            self._transport.pause_reading()
        if deliveries:
            self._news.set()

    def check(self) -> None:
        if self.lost:
            raise OutageError(SERVER, self.lost)

    def wake(self) -> None:
        self._news.set()

    async def take(self, patience: float) -> list[Delivery]:
        """Whatever has arrived, up to a batch. Empty if nothing does for `patience` seconds."""
        if not self._inbox and not self.lost:
            await self._wait(patience)
        self.check()
        batch, size = _first(self._inbox[: self._batch_size], BATCH_BYTES)
        del self._inbox[: len(batch)]
        self._bytes -= size
        if self._paused and self._bytes <= _INBOX_BYTES:
            self._paused = False
            self._transport.resume_reading()
        return batch

    async def preview(self) -> AsyncIterator[list[Delivery]]:
        """The next batch's deliveries as they arrive, a few at a time. They stay in the inbox."""
        count = size = 0
        while count < self._batch_size and size < BATCH_BYTES:
            if count == len(self._inbox):
                await self._wait(1)
                continue
            some, weight = _first(self._inbox[count : count + _PREVIEW_COUNT], _PREVIEW_BYTES)
            count, size = count + len(some), size + weight
            yield some
            await asyncio.sleep(0)

    async def acknowledge(self, last: Delivery) -> None:
        async with answered():
            await self._channel.basic_ack(last.tag, multiple=True)

    async def depth(self) -> Depth:
        """Only before `start`: after it, the answer may wait behind a full inbox."""
        found = await depth(self._channel, self._queue)
        self.ready = found.ready
        return found

    def ask_depth(self) -> None:
        """Updates `ready` in the background. The heartbeat notices if no answer ever comes."""
        if self._asking is None or self._asking.done():
            self._asking = asyncio.create_task(self._ask())

    async def _ask(self) -> None:
        try:
            self.ready = (await depth(self._channel, self._queue, seconds=None)).ready
        except StarfeedError:
            self._lose("the channel closed")
        self._news.set()

    async def is_quiet(self) -> bool:
        """Whether nothing more is on its way. Deliveries can trail an answer, so it asks again."""
        for _ in range(3):
            self.ask_depth()
            while self._asking and not (self._asking.done() or self._inbox or self.lost):
                await self._wait(1)
            self.check()
            if self._inbox or self.ready:
                return False
            await asyncio.sleep(0.01)
        return not self._inbox

    async def _wait(self, seconds: float) -> None:
        self._news.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._news.wait()
