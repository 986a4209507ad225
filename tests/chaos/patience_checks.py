"""Waits that outlast the broker's timeouts, and its largest messages. Too slow for `make test`."""

import asyncio
from types import SimpleNamespace

import pytest

from starfeed.sandbox.postgres import Postgres
from starfeed.sandbox.rabbitmq import RabbitMQ
from tests.support.harness import customer, eventually, order, product, until_blocked
from tests.support.moves import ONLY_CUSTOMERS, assert_history, consuming, move
from tests.support.queues import QUEUES, declare, quorum
from tests.support.relay import Relay

MIB = 2**20


@pytest.fixture(scope="module")
def servers():
    # What RabbitMQ 3 allows by default.
    with Postgres() as postgres, RabbitMQ({"max_message_size": str(128 * MIB)}) as rabbitmq:
        yield SimpleNamespace(postgres=postgres, rabbitmq=rabbitmq)


def padded(message, size):
    queue, body = message
    comment = f"<!--{'x' * 4089}-->"
    return queue, (body + comment * ((size - len(body)) // len(comment))).ljust(size)


async def test_long_waits_lose_no_connection_and_block_no_other_worker(starfeed, warehouse):
    """Two cases in one, since each has to wait out the same minute."""
    with Relay(warehouse.url) as relay:
        cut_off = await consuming(starfeed, "--database-url", relay.url)
        standby = starfeed.start(*ONLY_CUSTOMERS)
        blocked = starfeed.start("--queue", "product", "--queue", "order")
        await eventually(lambda: standby.is_ready() and blocked.is_ready())
        before = blocked.peak_megabytes()
    relay.cut_all()
    move(starfeed, "ABA")
    await warehouse.connection.execute("BEGIN; LOCK dw.dim_product, dw.fact_order_line")
    for number in range(8):
        starfeed.publish(*(padded(m, 16 * MIB) for m in (product(number), order(number, 0))))
    await until_blocked(warehouse.url)
    await asyncio.sleep(55)  # The broker gives up on a socket after 30 s.
    await warehouse.connection.execute("ROLLBACK")
    await eventually(lambda: blocked.committed() == 16)
    assert (blocked.events("outage"), blocked.committed("rejects")) == ([], 0)
    print(f"16 bodies of 16 MiB added {blocked.peak_megabytes() - before:.0f} MB")
    assert blocked.peak_megabytes() - before < 256

    await assert_history(warehouse.url, "ABA")
    assert not cut_off.events("committed")


async def test_the_largest_bodies_are_rejected_in_bounded_memory(starfeed, warehouse):
    worker = starfeed.start()
    await eventually(worker.is_ready)
    worker.peak_megabytes()
    await warehouse.connection.execute("BEGIN; LOCK etl.reject")
    for queue in QUEUES * 2:
        starfeed.publish((queue, b"x" * 120 * MIB))
    await warehouse.connection.execute("ROLLBACK")
    await eventually(lambda: worker.committed("rejects") == 6, 90)
    print(f"6 bodies of 120 MiB took the worker to {worker.peak_megabytes():.0f} MB")
    assert worker.peak_megabytes() < 600
    assert not worker.events("outage")


def test_publish_gives_up_on_an_alarm_that_lasts(starfeed, servers):
    declare(starfeed, quorum())
    servers.rabbitmq.control("set_disk_free_limit", "1000000GB")
    try:
        failure = starfeed("publish", "customer", "-", input=customer()[1], code=1).stderr
    finally:
        servers.rabbitmq.control("set_disk_free_limit", "50MB")
    assert "low on disk) and takes no messages; it confirmed 0" in failure.splitlines()[-1]
