"""Fills the queues before a run, and sees that the run emptied them."""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache

import aiormq
import pika
from aiormq.abc import ChannelFrame
from pamqp import frame
from pamqp.body import ContentBody
from pamqp.commands import Basic
from pamqp.header import ContentHeader

from benchmarks.errors import InvalidRun

Messages = Sequence[tuple[str, bytes]]

QUEUES = ("product", "customer", "order")

_SETTLE_SECONDS = 120
_MESSAGES_A_WRITE = 1000


def declare(amqp_url: str, queue_type: str) -> None:
    with pika.BlockingConnection(pika.URLParameters(amqp_url)) as connection:
        channel = connection.channel()
        for queue in QUEUES:
            channel.queue_declare(queue, durable=True, arguments={"x-queue-type": queue_type})


def fill(amqp_url: str, messages: Messages, with_ids: bool = False) -> None:
    """Publish to empty queues: persistent messages, with no timestamp."""
    asyncio.run(_publish(amqp_url, messages, with_ids))
    # The depths prove what confirms would.
    _wait_for(amqp_url, Counter(queue for queue, _ in messages))


def check_drained(amqp_url: str, messages: Messages) -> None:
    _wait_for(amqp_url, {queue: 0 for queue, _ in messages})


async def _publish(amqp_url: str, messages: Messages, with_ids: bool) -> None:
    """Writes many messages at once, since a call for each takes longer than to load them."""
    async with aiormq.Connection(amqp_url) as connection:
        channel = await connection.channel(publisher_confirms=False)

        @cache
        def method(queue: str) -> bytes:
            return frame.marshal(Basic.Publish(routing_key=queue), channel.number)

        @cache
        def header(size: int, message_id: str | None) -> bytes:
            properties = Basic.Properties(delivery_mode=2, message_id=message_id)
            return frame.marshal(ContentHeader(0, size, properties), channel.number)

        for start in range(0, len(messages), _MESSAGES_A_WRITE):
            frames, chunk = [], messages[start : start + _MESSAGES_A_WRITE]
            for number, (queue, body) in enumerate(chunk, start):
                frames += (
                    method(queue),
                    header(len(body), f"message-{number}" if with_ids else None),
                    frame.marshal(ContentBody(body), channel.number),
                )
            written = asyncio.get_running_loop().create_future()
            await connection.write_queue.put(ChannelFrame(b"".join(frames), False, written))
            await written
        # The reply to this shows that the broker has read all that came before.
        await channel.queue_declare(QUEUES[0], passive=True)


def _wait_for(amqp_url: str, depths: Mapping[str, int]) -> None:
    deadline = time.monotonic() + _SETTLE_SECONDS
    with pika.BlockingConnection(pika.URLParameters(amqp_url)) as connection:
        declare = connection.channel().queue_declare
        for queue, wanted in depths.items():
            while (depth := declare(queue, passive=True).method.message_count) != wanted:
                if time.monotonic() > deadline:
                    raise InvalidRun(f"queue {queue} holds {depth} messages, not {wanted}")
                time.sleep(0.05)
