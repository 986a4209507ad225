"""Publishes persistent messages, and waits until the broker has confirmed each.

It writes many at once. aiormq spends a lock, several futures and a write on each message, which
takes longer than it does to load one.
"""

import asyncio
import secrets
from collections.abc import Callable, Iterable
from functools import cache
from itertools import takewhile
from typing import Any

import aiormq
from pamqp.body import ContentBody
from pamqp.commands import Basic
from pamqp.frame import marshal
from pamqp.header import ContentHeader

from starfeed.broker.client import SERVER, Client, answered
from starfeed.broker.frames import Verdict
from starfeed.errors import OutageError, StarfeedError

_WRITE_BYTES = 64 * 2**10
_IN_FLIGHT, _BYTES_IN_FLIGHT = 2000, 8 * 2**20
_PERSISTENT = 2
_ALARM_SECONDS = 30


async def publish(
    client: Client,
    messages: Iterable[tuple[str, bytes]],
    describe: Callable[[bytes], dict[str, Any]],
    routing_key: str | None,
    warn: Callable[[str], None],
) -> int:
    """Publishes each (queue, body) in order, and gives their number.

    `describe` gives a body's properties.
    """
    async with answered():
        channel = await client.channel(confirms=True)
    outbox = _Outbox(client, channel, warn)

    @cache
    def method(key: str) -> bytes:
        return marshal(Basic.Publish(routing_key=key, mandatory=True), channel.number)

    async with answered(seconds=None):
        for queue, body in messages:
            properties = Basic.Properties(**describe(body), delivery_mode=_PERSISTENT)
            properties.message_id = properties.message_id or secrets.token_hex(16)
            if (key := routing_key or queue) != queue:
                # RabbitMQ routes by this header too, and removes it. An exchange would also give
                # the message to other people's queues.
                properties.headers = {**(properties.headers or {}), "BCC": [queue]}
            if outbox.add(queue, method(key) + _content(channel, properties, body)):
                await outbox.send(_IN_FLIGHT)
        await outbox.send(0)
    return outbox.confirmed


def _content(channel: aiormq.Channel, properties: Basic.Properties, body: bytes) -> bytes:
    size = channel.max_content_size
    parts = [ContentBody(body[start : start + size]) for start in range(0, len(body), size)]
    header = marshal(ContentHeader(0, len(body), properties), channel.number)
    return header + b"".join([marshal(part, channel.number) for part in parts])


class _Outbox:
    """The messages that the broker has yet to confirm, by their numbers on the channel."""

    def __init__(
        self, client: Client, channel: aiormq.Channel, warn: Callable[[str], None]
    ) -> None:
        self._client, self._warn = client, warn
        self._unsent = bytearray()
        self._waiting: dict[int, tuple[str, int]] = {}  # each one's queue and size
        self._bytes = self.confirmed = 0
        self._failure: BaseException | None = None
        self._news = asyncio.Event()
        client.frames.on_verdict, client.on_failure = self._hear, self._fail
        channel.closing.add_done_callback(self._closed)

    def add(self, queue: str, frames: bytes) -> bool:
        """True once there is enough to send."""
        self._waiting[self.confirmed + len(self._waiting) + 1] = queue, len(frames)
        self._bytes += len(frames)
        self._unsent += frames
        return len(self._unsent) >= _WRITE_BYTES

    async def send(self, most_waiting: int) -> None:
        assert self._client.transport
        if not self._failure:
            self._client.transport.write(bytes(self._unsent))
        self._unsent.clear()
        await asyncio.sleep(0)
        blocked_seconds = 0
        while not self._failure and (
            len(self._waiting) > most_waiting or self._bytes > _BYTES_IN_FLIGHT
        ):
            self._news.clear()
            try:
                await asyncio.wait_for(self._news.wait(), 1)
            except TimeoutError:
                blocked_seconds = blocked_seconds + 1 if self._client.frames.alarm else 0
                self._mind_alarm(blocked_seconds)
        if self._failure:
            raise self._failure

    def _mind_alarm(self, seconds: int) -> None:
        cause = f"{SERVER} has a resource alarm ({self._client.frames.alarm}) and takes no messages"
        if seconds == 1:
            self._warn(f"{cause}; waiting up to {_ALARM_SECONDS} s for it to clear")
        elif seconds > _ALARM_SECONDS:
            raise StarfeedError(
                f"{cause}; it confirmed {self.confirmed}, and may yet take up to "
                f"{len(self._waiting)} more; free its memory or disk"
            )

    def _hear(self, verdict: Verdict) -> None:
        if not isinstance(verdict, Basic.Ack):
            raise self._refusal("the queue is full or gone", verdict)
        last = verdict.delivery_tag or 0
        for number in [*takewhile(last.__ge__, self._waiting)] if verdict.multiple else [last]:
            self._bytes -= self._waiting.pop(number)[1]
            self.confirmed += 1
        self._news.set()

    def _closed(self, closing: "asyncio.Future[Any]") -> None:
        error = None if closing.cancelled() else closing.exception()
        if isinstance(error, aiormq.ChannelPreconditionFailed):
            error = self._refusal(str(error))
        self._fail(error or OutageError(SERVER, "the connection closed"))

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self._news.set()

    def _refusal(self, cause: str, verdict: Verdict | None = None) -> StarfeedError:
        queues = dict.fromkeys(queue for queue, _ in self._waiting.values())
        if isinstance(verdict, Basic.Nack) and verdict.delivery_tag in self._waiting:
            queues = {self._waiting[verdict.delivery_tag][0]: None}
        return StarfeedError(
            f"{SERVER} refused a message for {' or '.join(map(repr, queues))} "
            f"after confirming {self.confirmed}: {cause}"
        )
