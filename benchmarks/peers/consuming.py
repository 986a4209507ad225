"""Feeds a peer from the queues, with pika."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Protocol

import pika

from benchmarks.peers import harness
from benchmarks.peers.records import Record, from_message


class Warehouse(Protocol):
    def add(self, queue: str, records: Iterable[Record]) -> None: ...

    def commit(self) -> Iterator[str]:
        """Stores what was added, and yields each queue as soon as its records are committed."""


def drain(warehouse: Warehouse) -> None:
    """Empty one queue after another, in full batches."""
    with pika.BlockingConnection(pika.URLParameters(harness.AMQP_URL)) as broker:
        for queue in harness.QUEUES:
            _drain_queue(broker, queue, warehouse)


def _drain_queue(broker: pika.BlockingConnection, queue: str, warehouse: Warehouse) -> None:
    channel = broker.channel()
    channel.basic_qos(prefetch_count=harness.PREFETCH)
    # Knowing the depth, the last batch commits without waiting for the queue to fall idle.
    depth = channel.queue_declare(queue, passive=True).method.message_count

    def receive(channel, delivery, properties, body: bytes) -> None:
        warehouse.add(queue, from_message(queue, body))
        tag = delivery.delivery_tag
        if tag % harness.BATCH_SIZE == 0 or tag == depth:
            list(warehouse.commit())
            harness.log("committed")
            channel.basic_ack(tag, multiple=True)
        if tag == depth:
            channel.stop_consuming()

    if depth:
        harness.log("consuming")
        channel.basic_consume(queue, receive)
        channel.start_consuming()


def follow(warehouse: Warehouse) -> None:
    """Commit whatever has arrived, as often as possible, until interrupted."""
    waiting, last_tag = Counter(), 0

    def receive(queue: str, channel, delivery, properties, body: bytes) -> None:
        nonlocal last_tag
        warehouse.add(queue, from_message(queue, body))
        waiting[queue] += 1
        last_tag = delivery.delivery_tag

    with pika.BlockingConnection(pika.URLParameters(harness.AMQP_URL)) as broker:
        channel = broker.channel()
        channel.basic_qos(prefetch_count=harness.PREFETCH)
        for queue in harness.QUEUES:
            channel.basic_consume(queue, partial(receive, queue))
            harness.log("consuming")
        while True:
            broker.process_data_events(time_limit=1)
            # One call reads only a part of what the socket holds.
            seen = None
            while seen != last_tag:
                seen = last_tag
                broker.process_data_events(time_limit=0)
            if waiting:
                for queue in warehouse.commit():
                    harness.log("committed", queue=queue, messages=waiting.pop(queue))
                channel.basic_ack(last_tag, multiple=True)
