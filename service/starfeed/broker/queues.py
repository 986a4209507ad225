"""Declares and inspects queues. One that exists is used as it is."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import aiormq
from pamqp.commands import Basic

from starfeed.broker.client import ANSWER_SECONDS, SERVER, Client, answered
from starfeed.errors import StarfeedError
from starfeed.model.file import QueueSpec

# RabbitMQ 4 drops a message after 20 returns by default, and 3.x reads -1 as "at once".
_ARGUMENTS: aiormq.abc.ArgumentsType = {"x-queue-type": "quorum", "x-delivery-limit": 2**31 - 1}
# A quorum queue gives its leader 250 ms to answer.
_PROMPT_SECONDS = 0.2


class Depth(NamedTuple):
    ready: int  # messages that no consumer holds; in a stream, all that it keeps
    consumers: int  # a stream counts none


@contextmanager
def _looking_up() -> Iterator[None]:
    try:
        yield
    except aiormq.ChannelAccessRefused as error:
        raise StarfeedError(
            f"{SERVER}: {error}; grant starfeed's user read on it, or on RabbitMQ 4.2.6 and 4.3.0 "
            "configure, which those two ask for even to look at it"
        ) from None


async def depth(
    channel: aiormq.abc.AbstractChannel, queue: str, seconds: float | None = ANSWER_SECONDS
) -> Depth:
    """As the broker says it. "0 messages, 0 consumers" may only mean that it doesn't know."""
    async with answered(seconds):
        with _looking_up():
            answer = await channel.queue_declare(queue, passive=True)
    return Depth(answer.message_count or 0, answer.consumer_count or 0)


async def prompt_depth(channel: aiormq.abc.AbstractChannel, queue: str) -> Depth | None:
    """None if the broker says "0 messages, 0 consumers" after waiting for the queue's leader."""
    asked = time.monotonic()
    found = await depth(channel, queue)
    answered_at = time.monotonic()
    if any(found) or answered_at - asked < _PROMPT_SECONDS:
        return found
    async with answered():  # A question that needs no leader, in case the network is slow.
        await channel.basic_qos(prefetch_count=0)
    round_trip = time.monotonic() - answered_at
    return found if answered_at - asked - round_trip < _PROMPT_SECONDS else None


async def find(client: Client, queue: str) -> Depth | None:
    # Asking after something that isn't there closes the channel, so each question has its own.
    async with answered():
        channel = await client.channel()
        try:
            with _looking_up():
                answer = await channel.queue_declare(queue, passive=True)
        except aiormq.ChannelNotFoundEntity:
            return None
        await channel.close()
    return Depth(answer.message_count or 0, answer.consumer_count or 0)


async def is_stream(client: Client, queue: str) -> bool:
    """AMQP has no question for a queue's type. So this asks for a subscription that every type
    refuses, and reads the reason: a stream wants a prefetch count, the others no offset.
    """
    async with answered():
        channel = await client.channel()
        try:
            await channel.rpc(Basic.Consume(queue=queue, arguments={"x-stream-offset": "next"}))
        except aiormq.ChannelPreconditionFailed as refusal:
            return "prefetch count" in str(refusal)
        await channel.close()
    return False


async def declare(client: Client, queue: str, spec: QueueSpec) -> None:
    exists = await find(client, queue) is not None
    arguments = _ARGUMENTS
    if client.may_be_cluster and spec.ordering == "queue":
        # Otherwise a node that comes back revives its dead consumer, which takes messages out of
        # turn. It rules out sharing the queue and peeking at it, so a local broker goes without.
        arguments = arguments | {"x-single-active-consumer": True}
    async with answered():
        channel = await client.channel()
        if not exists:
            await channel.queue_declare(queue, durable=True, arguments=arguments)
        if spec.exchange:
            try:
                with _looking_up():
                    await channel.exchange_declare(spec.exchange, passive=True)
            except aiormq.ChannelNotFoundEntity:
                channel = await client.channel()
                await channel.exchange_declare(spec.exchange, exchange_type="topic", durable=True)
            # Without a key: everything on a topic exchange, the queue's name on a direct one.
            for key in spec.routing_key or ("#", queue):
                await channel.queue_bind(queue, spec.exchange, key)
        await channel.close()
