"""Fills the queues before a run, and sees that the run emptied them."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence

import pika
from pika.adapters.blocking_connection import BlockingChannel

from benchmarks.errors import InvalidRun

Messages = Sequence[tuple[str, bytes]]

_SETTLE_SECONDS = 60


def fill(amqp_url: str, messages: Messages) -> None:
    """Publish to new quorum queues: persistent messages, with no id and no timestamp."""
    depths = Counter(queue for queue, _ in messages)
    persistent = pika.BasicProperties(delivery_mode=pika.DeliveryMode.Persistent)
    with pika.BlockingConnection(pika.URLParameters(amqp_url)) as connection:
        channel = connection.channel()
        for queue in depths:
            channel.queue_declare(queue, durable=True, arguments={"x-queue-type": "quorum"})
        for queue, body in messages:
            channel.basic_publish("", queue, body, persistent)
        # pika's confirms take a round trip a message; the depths prove the same.
        _wait_for(channel, depths)


def check_drained(amqp_url: str, messages: Messages) -> None:
    with pika.BlockingConnection(pika.URLParameters(amqp_url)) as connection:
        _wait_for(connection.channel(), {queue: 0 for queue, _ in messages})


def _wait_for(channel: BlockingChannel, depths: Mapping[str, int]) -> None:
    deadline = time.monotonic() + _SETTLE_SECONDS
    for queue, wanted in depths.items():
        while (depth := channel.queue_declare(queue, passive=True).method.message_count) != wanted:
            if time.monotonic() > deadline:
                raise InvalidRun(f"queue {queue} holds {depth} messages, not {wanted}")
            time.sleep(0.1)
