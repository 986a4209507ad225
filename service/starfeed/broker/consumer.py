"""A subscription to a queue: its deliveries, and what the broker says about the rest."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import NamedTuple

import aiormq

from starfeed.broker.client import ANSWER_SECONDS, SERVER, Client, answered
from starfeed.broker.delivery import BATCH_BYTES, Delivery, ticks
from starfeed.broker.inbox import Inbox
from starfeed.broker.queues import Depth, depth
from starfeed.errors import OutageError, StarfeedError

# A quorum queue keeps the order of returned messages only if the next consumer takes them all
# at once. So no setting changes the window, which also caps a batch, and the inbox bounds bytes.
WINDOW = 4000
STOP_CONSUMERS = 2  # that `stop` adds for a moment
# While a node is silent, the broker waits for it twice, 7 s each, before it subscribes to a stream.
_SUBSCRIBE_SECONDS = 30
# About a millisecond's reading, which is then the most that a statement in flight waits.
_PREVIEW_COUNT, _PREVIEW_BYTES = 50, 2**14
# AMQP doesn't say which. From RabbitMQ 4.3, a timeout no longer closes the channel.
_CANCELLED = "it cancelled the consumer, which timed out or whose queue went away"


class Answer(NamedTuple):
    """What the broker said of the queue, and where the consumer stood as it heard that."""

    asked: int  # in `ticks`
    depth: Depth
    received: int
    in_hand: int


class Consumer:
    """A connection has one at a time."""

    def __init__(self, client: Client, queue: str, batch_size: int) -> None:
        self._client, self._queue, self._batch_size = client, queue, batch_size
        self._inbox = Inbox(client)
        self._tag = ""
        self._news = asyncio.Event()
        self._asking: asyncio.Task[Depth | None] | None = None
        self._received = self.acknowledged = 0
        # The count that `_received` is bound to reach, going by what the broker said was ready.
        self._expected, self._expected_until = 0, 0.0
        self.lost: StarfeedError | None = None
        self.answer: Answer | None = None  # the broker's last that can be believed

    @property
    def depth(self) -> Depth | None:
        return self.answer.depth if self.answer else None

    @property
    def in_hand(self) -> int:
        return self._received - self.acknowledged

    @property
    def is_started(self) -> bool:
        return bool(self._tag)

    async def start(self, arguments: aiormq.abc.ArgumentsType, window: int = WINDOW) -> None:
        self._client.frames.on_deliveries = self._receive
        self._client.on_failure = self._lose
        async with answered(_SUBSCRIBE_SECONDS):
            self._channel = channel = await self._client.channel()
            channel.closing.add_done_callback(lambda _: self._outage("the channel closed"))
            channel.on_consumer_cancel_callbacks.add(lambda _: self._outage(_CANCELLED))
            await channel.basic_qos(prefetch_count=window)
            await self._subscribe(arguments)

    async def _subscribe(self, arguments: aiormq.abc.ArgumentsType) -> None:
        # Deliveries come through the frame sorter, never through this callback.
        answer = await self._channel.basic_consume(
            self._queue, lambda _: asyncio.sleep(0), arguments=arguments
        )
        self._tag = answer.consumer_tag or ""

    async def widen(self) -> None:
        """Asks for another window, and keeps the messages in hand. Only for a classic queue."""
        async with answered():
            await self._channel.basic_cancel(self._tag)
            await self._subscribe({})

    async def cancel(self) -> None:
        """Returns once the queue has taken every acknowledgement. For a queue without order."""
        self._discard_all()
        async with answered():
            await self._channel.basic_cancel(self._tag)

    async def stop(self) -> None:
        """As `cancel`, but what is left goes back in order. After a cancel, a quorum queue takes
        back the messages that are on their way ahead of those in hand.
        """
        self._discard_all()
        async with answered():
            # Either the queue fills the room that the acknowledgements made, or it runs out.
            while self.in_hand < WINDOW:
                found = await self.ask_depth()
                self.check()
                if found and not found.ready:
                    await self._hear_from_queue()
                    break
                await asyncio.sleep(0.01)
            await self._channel.close()

    async def _hear_from_queue(self) -> None:
        """The queue itself answers a subscription, after all that was sent to it before. A busy
        channel sends its last acknowledgements only after the first such answer.
        """
        await self._channel.basic_qos(prefetch_count=1)
        for _ in range(STOP_CONSUMERS):
            await self._subscribe({"x-priority": -1})  # so that it gets no message

    def _discard_all(self) -> None:
        def count(deliveries: list[Delivery]) -> None:
            self._received += len(deliveries)

        self._client.frames.on_deliveries = count
        self._inbox.clear()

    def abandon(self) -> None:
        """Gives every message back, without waiting for the broker."""
        self._outage("the worker gave its messages back")
        self._client.cut()

    def _outage(self, cause: str) -> None:
        self._lose(OutageError(SERVER, cause))

    def _lose(self, error: StarfeedError) -> None:
        self.lost = self.lost or error
        self._news.set()

    def _receive(self, deliveries: list[Delivery]) -> None:
        self._inbox.add(deliveries)
        if deliveries:
            self._received += len(deliveries)
            self._news.set()

    def check(self) -> None:
        if self.lost:
            raise self.lost

    def wake(self) -> None:
        self._news.set()

    async def take(self, patience: float) -> list[Delivery]:
        """Whatever has arrived, up to a batch. Empty if nothing does for `patience` seconds."""
        if not self._inbox and not self.lost:
            await self._wait(patience)
        self.check()
        return self._inbox.take(self._batch_size)

    async def preview(self) -> AsyncIterator[list[Delivery]]:
        """The next batch's deliveries as they arrive, a few at a time. They stay in the inbox."""
        count = size = 0
        while count < self._batch_size and size < BATCH_BYTES:
            if count == len(self._inbox):
                await self._wait(1)
                continue
            some, weight = self._inbox.peek(count, _PREVIEW_COUNT, _PREVIEW_BYTES)
            count, size = count + len(some), size + weight
            spooled = [delivery for delivery in some if delivery.spooled]
            yield some[: some.index(spooled[0])] if spooled else some
            await asyncio.sleep(0)

    async def acknowledge(self, last: Delivery) -> None:
        self.check()
        async with answered():
            await self._channel.basic_ack(last.tag, multiple=True)
        self.acknowledged = last.tag

    def ask_depth(self) -> asyncio.Task[Depth | None]:
        """In the background, since the answer may wait behind a full inbox."""
        if self._asking is None or self._asking.done():
            self._asking = asyncio.create_task(self._ask())
        return self._asking

    async def _ask(self) -> Depth | None:
        asked, received = ticks(), self._received
        try:
            # The heartbeat notices if no answer ever comes.
            found = self._believable(await depth(self._channel, self._queue, seconds=None))
        except StarfeedError:
            self._outage("the channel closed")
            return None
        if found:
            self.answer = Answer(asked, found, self._received, self.in_hand)
            self._expect(found, received)
        return found

    def _believable(self, found: Depth) -> Depth | None:
        # A quorum queue whose leader is slow or away says "0 messages, 0 consumers". A true
        # answer counts this consumer.
        return found if found.consumers else None

    def _expect(self, found: Depth, received: int) -> None:
        if found.ready and found.consumers == 1:
            self.expect(received + found.ready)

    def expect(self, count: int) -> None:
        """The queue counts a message as taken before it has sent it, on a slow node long before.
        One that expired never comes, so the wait has a limit.
        """
        self._expected, self._expected_until = count, time.monotonic() + ANSWER_SECONDS

    async def is_quiet(self) -> bool:
        """Whether nothing more is on its way. Deliveries can trail an answer, so it asks again."""
        for _ in range(3):
            asking = self.ask_depth()
            asking.add_done_callback(lambda _: self._news.set())
            while not (asking.done() or self._inbox or self.lost):
                await self._wait(1)
            self.check()
            if self._inbox or not asking.result() or self.has_more():
                return False
            await asyncio.sleep(0.01)
        return not self._inbox

    def has_more(self) -> bool:
        """Whether messages are still to come, as far as the broker has said."""
        is_owed = self._received < self._expected and time.monotonic() < self._expected_until
        return is_owed or bool(self.depth and self.depth.ready)

    async def _wait(self, seconds: float) -> None:
        self._news.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._news.wait()
