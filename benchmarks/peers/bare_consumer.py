"""Consumes and acknowledges, and nothing else: the ceiling for one process built on aio-pika."""

import asyncio

import aio_pika
import uvloop
from aio_pika.abc import AbstractConnection
from aiormq.abc import DeliveredMessage

from benchmarks.peers import harness


async def drain(connection: AbstractConnection, queue: str) -> None:
    channel = await (await connection.channel()).get_underlay_channel()
    await channel.basic_qos(prefetch_count=harness.PREFETCH)
    depth = (await channel.queue_declare(queue, passive=True)).message_count
    drained = asyncio.Event()

    async def acknowledge(message: DeliveredMessage) -> None:
        tag = message.delivery_tag
        if tag % harness.BATCH_SIZE == 0 or tag == depth:
            await channel.basic_ack(tag, multiple=True)
            harness.log("committed")
        if tag == depth:
            drained.set()

    harness.log("consuming")
    await channel.basic_consume(queue, acknowledge)
    await drained.wait()


async def main() -> None:
    async with await aio_pika.connect(harness.AMQP_URL) as connection:
        harness.collect_garbage_rarely()
        await asyncio.gather(*(drain(connection, q) for q in harness.QUEUES))


if __name__ == "__main__":
    uvloop.run(main())
