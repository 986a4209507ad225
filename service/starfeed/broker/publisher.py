"""Publishes persistent messages, and waits until the broker has confirmed each."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import aiormq
from pamqp.commands import Basic

from starfeed.broker.client import SERVER, Client, answered
from starfeed.errors import StarfeedError

_IN_FLIGHT = 256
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
    count = 0

    async def send(remaining: Iterator[tuple[str, bytes]]) -> None:
        nonlocal count
        for queue, body in remaining:
            properties = Basic.Properties(**describe(body), delivery_mode=_PERSISTENT)
            if (key := routing_key or queue) != queue:
                # RabbitMQ routes by this header too, and removes it. An exchange would also give
                # the message to other people's queues.
                properties.headers = {**(properties.headers or {}), "BCC": [queue]}
            try:
                await channel.basic_publish(
                    body, routing_key=key, properties=properties, mandatory=True, wait=False
                )
            except (aiormq.DeliveryError, aiormq.ChannelPreconditionFailed) as error:
                # A returned message's own text would show its body.
                cause = (
                    "the queue is full or gone"
                    if isinstance(error, aiormq.DeliveryError)
                    else error
                )
                raise StarfeedError(
                    f"{SERVER} refused a message for {queue!r} after confirming {count}: {cause}"
                ) from None
            count += 1

    # The senders share one iterator and queue for the channel's lock, which keeps the order.
    remaining = iter(messages)
    senders = [asyncio.create_task(send(remaining)) for _ in range(_IN_FLIGHT)]
    sending, blocked_seconds = asyncio.gather(*senders), 0
    try:
        async with answered(seconds=None):
            while not (await asyncio.wait([sending], timeout=1))[0]:
                alarm = client.frames.alarm
                blocked_seconds = blocked_seconds + 1 if alarm else 0
                cause = f"{SERVER} has a resource alarm ({alarm}) and takes no messages"
                if blocked_seconds == 1:
                    warn(f"{cause}; waiting up to {_ALARM_SECONDS} s for it to clear")
                elif blocked_seconds > _ALARM_SECONDS:
                    raise StarfeedError(
                        f"{cause}; it confirmed {count}, and may yet take up to {_IN_FLIGHT} more; "
                        "free its memory or disk"
                    )
            await sending
    finally:
        for sender in senders:
            sender.cancel()
        await asyncio.gather(sending, *senders, return_exceptions=True)
    return count
