"""Reads a stream queue, which keeps its messages and leaves the position to its consumers."""

import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager

from pamqp.commands import Basic

from starfeed.broker.client import ANSWER_SECONDS, SERVER, Client, connected
from starfeed.broker.consumer import WINDOW, Consumer
from starfeed.broker.delivery import Delivery, digest
from starfeed.broker.queues import Depth
from starfeed.errors import OutageError, RejectionError

_EMPTY_SECONDS = 1.0


def offset_of(delivery: Delivery) -> int:
    offset = delivery.stream_offset()
    assert offset is not None
    return offset


class Stream:
    """Looks into a stream, each time on a connection of its own to the client's node."""

    def __init__(self, client: Client, queue: str) -> None:
        self._url, self._queue = str(client.address), queue

    async def first(self) -> int | None:
        """The offset of the oldest message that it keeps, or None if it is empty."""
        async with self._reader("first", window=1) as reader:
            while not (deliveries := await reader.take(_EMPTY_SECONDS)):
                if await reader.is_quiet() and not reader.kept:
                    return None
            return offset_of(deliveries[0])

    async def last(self) -> int:
        """The offset of the newest message, or of a recent one if they keep coming."""
        async with self._reader("last") as reader:
            last = offset_of((await self._next(reader))[-1])
            deadline = time.monotonic() + _EMPTY_SECONDS
            while time.monotonic() < deadline and not await reader.is_quiet():
                for delivery in await reader.take(0):
                    await reader.acknowledge(delivery)
                    last = offset_of(delivery)
            return last

    async def read(self, start: int, end: int) -> AsyncGenerator[Delivery, None]:
        """From `start` to `end`, which the stream must have reached."""
        async with self._reader(start, window=min(WINDOW, end - start + 1)) as reader:
            while True:
                deliveries = await self._next(reader)
                for delivery in deliveries:
                    if offset_of(delivery) <= end:
                        yield delivery
                    if offset_of(delivery) >= end:
                        return
                await reader.acknowledge(deliveries[-1])

    async def fingerprints(self, start: int, end: int, body_bytes: int) -> bytes:
        """Of the messages from `start` to `end`, or as far as `body_bytes` reaches."""
        found = bytearray()
        async with aclosing(self.read(start, end)) as deliveries:
            async for delivery in deliveries:
                found += delivery.fingerprint()
                if (body_bytes := body_bytes - delivery.size()) <= 0:
                    break
        return bytes(found)

    @asynccontextmanager
    async def _reader(self, start: int | str, window: int = WINDOW) -> AsyncIterator["_Reader"]:
        async with connected(self._url) as client:
            reader = _Reader(client, self._queue, WINDOW)
            await reader.start({"x-stream-offset": start}, window)
            try:
                yield reader
            finally:
                reader.abandon()

    async def _next(self, reader: Consumer) -> list[Delivery]:
        deadline = time.monotonic() + 3 * ANSWER_SECONDS
        while not (deliveries := await reader.take(1)):
            if time.monotonic() > deadline:
                raise OutageError(SERVER, "the stream sent nothing")
        return deliveries


class _Reader(Consumer):
    kept = 0  # messages in the stream, by a count that is some seconds old

    def _believable(self, found: Depth) -> Depth:
        # The channel itself reads the stream, so its answer follows all that it can deliver.
        self.kept = found.ready
        return Depth(0, 0)


class StreamConsumer(_Reader):
    def __init__(self, client: Client, queue: str, batch_size: int) -> None:
        super().__init__(client, queue, batch_size)
        self._stream = Stream(client, queue)
        self._taken: int | None = None  # the last offset that `take` gave
        self._span = range(0)

    async def start_after(self, offset: int | None, span: range) -> None:
        """`span` are the offsets that the stream is known to have. None starts at the first."""
        self._taken, self._span = offset, span
        await self.start({"x-stream-offset": "first" if offset is None else offset + 1})

    async def take(self, patience: float) -> list[Delivery]:
        deliveries = await super().take(patience)
        if not deliveries:
            return deliveries
        before, self._taken = self._taken, offset_of(deliveries[-1])
        if before is None:
            before = offset_of(deliveries[0]) - 1
        if self._taken - before == len(deliveries):
            return deliveries
        # The stream's own bookkeeping uses up offsets too. Retention leaves nothing before a gap.
        first, marked = await self._stream.first() or 0, []
        for delivery in deliveries:
            if before + 1 < offset_of(delivery) <= first:
                marked.append(_gap(before + 1, delivery))
            marked.append(delivery)
            before = offset_of(delivery)
        return marked

    def _believable(self, found: Depth) -> Depth:
        end = max(self._span.stop, self._span.start + found.ready)
        return Depth(max(0, end - self._next_offset()), 0)

    def has_more(self) -> bool:
        return self._next_offset() < self._span.stop

    def _next_offset(self) -> int:
        return self._span.start if self._taken is None else self._taken + 1


def _gap(start: int, following: Delivery) -> Delivery:
    """Stands in for messages that are gone, so that a reject records the loss with the commit."""
    end = offset_of(following) - 1
    rejection = RejectionError(
        "expired",
        f"the stream's retention removed offsets {start:,} to {end:,} before they were read; "
        "backfill what they held, and let the stream keep more",
    )
    properties = Basic.Properties(headers={"x-stream-offset": end})
    return Delivery(
        0, False, "", properties, b"", digest(b""), following.received, rejection=rejection
    )
