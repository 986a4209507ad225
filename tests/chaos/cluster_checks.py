"""A cluster of three loses a node under a worker. Too slow for `make test`."""

import asyncio
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from starfeed.sandbox.cluster import private_cluster
from starfeed.sandbox.postgres import Postgres
from tests.support.brokers import QUICK_TO_NOTICE, with_ports
from tests.support.harness import eventually
from tests.support.moves import ONLY_CUSTOMERS, assert_history, cities, consuming, move
from tests.support.queues import declare, quorum

TAKEOVER_SECONDS = 30
NAMES = cities(10_000)


@pytest.fixture(scope="module")
def nodes():
    with private_cluster(QUICK_TO_NOTICE) as started:
        yield started


@pytest.fixture(scope="module")
def servers(nodes):
    """Tests publish through the last node, and harm only the first."""
    with Postgres() as postgres:
        yield SimpleNamespace(postgres=postgres, rabbitmq=nodes[-1])


@pytest.fixture
def through(amqp_url, nodes):
    return lambda *places: ("--amqp-url", with_ports(amqp_url, *(nodes[n].port for n in places)))


@contextmanager
def losing(node, how):
    getattr(node, how)()
    try:
        yield
    finally:
        node.thaw()
        node.start()


def committed(*workers):
    return sum(x["messages"] - x["repeats"] for each in workers for x in each.events("committed"))


async def in_a_backlog(starfeed, *arguments):
    worker = await consuming(starfeed, "--batch-size", 5, *arguments)
    move(starfeed, NAMES)
    await eventually(lambda: committed(worker) > 100)
    return worker


@pytest.mark.parametrize("how", ["kill", "freeze"])
async def test_a_worker_moves_to_another_node_and_the_lost_one_returns_in_a_backlog(
    starfeed, warehouse, nodes, through, how
):
    starfeed("migrate", *through(0, 1, 2))
    worker = await in_a_backlog(starfeed, *through(0, 1, 2))
    with losing(nodes[0], how):
        await eventually(lambda: len(worker.events("consuming")) > 1, TAKEOVER_SECONDS)
        so_far = committed(worker)
        await eventually(lambda: committed(worker) > so_far, 5)
    await assert_history(warehouse.url, NAMES)


async def test_a_standby_passes_the_consumer_that_a_dead_node_left(
    starfeed, warehouse, nodes, through
):
    with starfeed.channel() as channel:
        channel.queue_declare("customer", durable=True, arguments=quorum())
    first = await in_a_backlog(starfeed, *through(0))
    standby = starfeed.start(*ONLY_CUSTOMERS, *through(1))
    await eventually(lambda: standby.events("standing by"))
    names = list(NAMES)
    with losing(nodes[0], "kill"):
        await eventually(lambda: standby.events("committed"), TAKEOVER_SECONDS)
        await assert_history(warehouse.url, names)
        # The node revives that consumer as it returns, and it must get none of these.
        nodes[0].launch()
        while not nodes[0].is_ready():
            move(starfeed, more := cities(5, len(names)))
            names += more
    await assert_history(warehouse.url, names)
    await eventually(lambda: first.is_ready() and standby.is_ready())


async def test_what_a_revived_consumer_held_up_is_never_loaded_out_of_order(
    starfeed, warehouse, nodes, through
):
    declare(starfeed, quorum())
    await in_a_backlog(starfeed, *through(0))
    standby = starfeed.start(*ONLY_CUSTOMERS, "--batch-size", 5, *through(1))
    await eventually(lambda: standby.events("standing by"))
    with losing(nodes[0], "kill"):
        await eventually(lambda: standby.events("committed"), TAKEOVER_SECONDS)
        move(starfeed, more := cities(40_000, len(NAMES)))
    arrived = "SELECT (SELECT count(*) FROM etl.change) + count(*) = $1 FROM etl.reject"
    await eventually(lambda: warehouse.value(arrived, len(NAMES + more)), 180)
    loaded = [int(city[1:]) for city, *_ in await warehouse.versions()]
    assert loaded == sorted(loaded)
    assert await warehouse.rows("SELECT DISTINCT kind FROM etl.reject") == [("out_of_order",)]


async def test_a_drain_outlasts_a_frozen_leader(starfeed, warehouse, nodes, through):
    starfeed("migrate", *through(0))
    move(starfeed, NAMES)
    drain = await consuming(starfeed, "--drain", "--batch-size", 50, *through(1))
    await eventually(lambda: committed(drain))
    with losing(nodes[0], "freeze"):
        assert drain.process.wait(2 * TAKEOVER_SECONDS) == 0
    assert committed(drain) == len(NAMES)
    await assert_history(warehouse.url, NAMES)


async def test_a_worker_starts_on_a_stream_while_a_node_is_frozen(
    starfeed, warehouse, nodes, through
):
    declare(starfeed, {"x-queue-type": "stream"})
    move(starfeed, NAMES[:10])
    starfeed("run", "--drain", *ONLY_CUSTOMERS)
    move(starfeed, NAMES[10:20])
    with losing(nodes[0], "freeze"):
        await asyncio.sleep(20)  # until the others have given up on it
        worker = starfeed.start(*ONLY_CUSTOMERS, *through(2))
        await eventually(lambda: committed(worker), 2 * TAKEOVER_SECONDS)
    await assert_history(warehouse.url, NAMES[:20])
