"""What the broker's counts of messages and consumers may and may not lead a worker to do."""

import asyncio
import signal

import pytest

from starfeed.sandbox.fresh import fresh_database
from tests.support.brokers import slow_leader
from tests.support.harness import eventually, product, until_blocked
from tests.support.moves import ONLY_CUSTOMERS, assert_history, cities, consuming, move


@pytest.fixture
def servers(own_servers):
    return own_servers


async def test_a_drain_outlasts_a_slow_leader(starfeed, servers, warehouse, amqp_url):
    starfeed("migrate")
    starfeed.publish(*(product(f"P{number}") for number in range(5000)))
    await warehouse.connection.execute("BEGIN; LOCK dw.dim_product")
    drain = starfeed.start("--drain", "--queue", "product")
    await until_blocked(warehouse.url)
    with slow_leader(servers.rabbitmq, amqp_url, "product"):
        await warehouse.connection.execute("ROLLBACK")
        await eventually(lambda: drain.committed() == 4000)
        await asyncio.sleep(1.5)
    assert drain.process.wait(30) == 0
    assert await warehouse.value("SELECT count(*) FROM dw.dim_product") == 5000


async def test_a_frozen_worker_is_waited_for_even_behind_a_slow_leader(
    starfeed, servers, warehouse, amqp_url
):
    frozen = await consuming(starfeed)
    standby = starfeed.start(*ONLY_CUSTOMERS)
    await eventually(lambda: standby.events("standing by"))
    frozen.signal_all(signal.SIGSTOP)
    move(starfeed, cities(4100))
    with slow_leader(servers.rabbitmq, amqp_url):
        await warehouse.connection.execute(
            """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
               WHERE datname = current_database() AND application_name LIKE 'starfeed worker%'"""
        )
        await asyncio.sleep(3.5)
    # Until its heartbeats run out, its consumer is there for longer than a stranger's may be.
    await assert_history(warehouse.url, cities(4100))
    assert standby.is_ready()


async def test_a_consumer_that_is_not_the_warehouses_own_stops_a_worker(
    starfeed, servers, warehouse
):
    first = await consuming(starfeed)
    intruded = starfeed.start("--queue", "product")
    await eventually(lambda: intruded.events("consuming"))
    with fresh_database(servers.postgres.url) as other, starfeed.channel() as channel:
        second = starfeed.start(*ONLY_CUSTOMERS, "--database-url", other)
        channel.basic_consume("product", lambda *_: None)
        move(starfeed, cities(200))
        for worker in (second, intruded):
            assert worker.process.wait(20) == 2
            assert "not this warehouse's" in worker.log_path.read_text().splitlines()[-1]
    assert not second.events("consuming")
    await assert_history(warehouse.url, cities(200))

    # A clean stop leaves no consumer for which a stranger's could be taken.
    first.process.terminate()
    assert first.process.wait(30) == 0
    assert await warehouse.value("SELECT consumers FROM etl.consumer WHERE queue = 'customer'") == 0
