"""Declares and inspects queues. One that exists is used as it is."""

from typing import NamedTuple

import aiormq

from starfeed.broker.client import ANSWER_SECONDS, Client, answered
from starfeed.model.file import QueueSpec

# RabbitMQ 4 drops a message after 20 returns by default, and 3.x reads -1 as "at once".
_ARGUMENTS: aiormq.abc.ArgumentsType = {"x-queue-type": "quorum", "x-delivery-limit": 2**31 - 1}


class Depth(NamedTuple):
    ready: int  # messages that no consumer holds
    consumers: int


async def depth(
    channel: aiormq.abc.AbstractChannel, queue: str, seconds: float | None = ANSWER_SECONDS
) -> Depth:
    async with answered(seconds):
        answer = await channel.queue_declare(queue, passive=True)
    return Depth(answer.message_count or 0, answer.consumer_count or 0)


async def find(client: Client, queue: str) -> Depth | None:
    # Asking after something that isn't there closes the channel, so each question has its own.
    async with answered():
        channel = await client.channel()
        try:
            answer = await channel.queue_declare(queue, passive=True)
        except aiormq.ChannelNotFoundEntity:
            return None
        await channel.close()
    return Depth(answer.message_count or 0, answer.consumer_count or 0)


async def declare(client: Client, queue: str, spec: QueueSpec) -> None:
    exists = await find(client, queue) is not None
    async with answered():
        channel = await client.channel()
        if not exists:
            await channel.queue_declare(queue, durable=True, arguments=_ARGUMENTS)
        if spec.exchange:
            try:
                await channel.exchange_declare(spec.exchange, passive=True)
            except aiormq.ChannelNotFoundEntity:
                channel = await client.channel()
                await channel.exchange_declare(spec.exchange, exchange_type="topic", durable=True)
            # Without a key: everything on a topic exchange, the queue's name on a direct one.
            for key in spec.routing_key or ("#", queue):
                await channel.queue_bind(queue, spec.exchange, key)
        await channel.close()
