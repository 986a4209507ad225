"""The servers stop, freeze, refuse writes or take the queue away, and the worker rides it out."""

import asyncio
import signal
from urllib.parse import urlsplit

import pytest

from starfeed.postgres.connection import connected
from tests.support.brokers import hand_back
from tests.support.harness import Warehouse, customer, eventually, product, until_blocked
from tests.support.moves import ONLY_CUSTOMERS, assert_history, cities, consuming, move
from tests.support.queues import declare, quorum
from tests.support.relay import COMMIT, Relay

NAMES = {"postgres": "PostgreSQL", "rabbitmq": "RabbitMQ"}
MEGABYTE = f"<!--{'x' * 10**6}-->"


@pytest.fixture
def servers(own_servers):
    return own_servers


@pytest.fixture(params=NAMES)
def server(request, servers, starfeed):
    """Each server in turn. It runs again before the test's database and vhost are dropped."""
    server = getattr(servers, request.param)
    yield server
    server.thaw()
    server.start()


async def assert_waits_for(worker, server):
    await eventually(lambda: worker.events("started") and server.name in worker.get("/readyz")[1])
    assert (worker.get("/readyz")[0], worker.get("/healthz")[0]) == (503, 200)


def publish_megabytes(starfeed, names):
    starfeed.publish(*(("customer", customer(city=city)[1] + MEGABYTE) for city in names))


async def test_a_server_is_down_at_start_and_then_restarts_under_load(
    starfeed, database_url, server
):
    starfeed("migrate")
    names = cities(3000)
    move(starfeed, names)
    server.stop()
    worker = starfeed.start(*ONLY_CUSTOMERS, "--batch-size", 3)
    await assert_waits_for(worker, server)
    server.start()
    for end in (server.kill, server.stop):
        so_far = len(worker.events("committed"))
        await eventually(lambda so_far=so_far: len(worker.events("committed")) > so_far + 5)
        assert len(worker.events("committed")) < len(names) / 3
        end()
        await assert_waits_for(worker, server)
        server.start()
    await assert_history(database_url, names)
    assert worker.is_ready()


async def test_a_frozen_server_is_noticed_within_thirty_seconds(starfeed, database_url, server):
    busy = await consuming(starfeed, "--batch-size", 2)
    idle, standby = starfeed.start("--queue", "product"), starfeed.start(*ONLY_CUSTOMERS)
    await eventually(lambda: idle.is_ready() and standby.is_ready())
    move(starfeed, cities(600))
    await eventually(lambda: busy.events("committed"))
    server.freeze()
    await asyncio.gather(*(assert_waits_for(each, server) for each in starfeed.workers))
    server.thaw()
    move(starfeed, cities(1, 600))
    await assert_history(database_url, cities(601))
    await eventually(lambda: all(worker.is_ready() for worker in starfeed.workers))


async def test_a_batch_id_that_a_crashed_server_issues_again_proves_no_commit(
    starfeed, servers, warehouse
):
    with Relay(warehouse.url) as relay:
        worker = await consuming(starfeed, "--database-url", relay.url)
        relay.go_silent(before=COMMIT)
        move(starfeed, "ABC")
        await eventually(relay.is_silent)
        worker.signal_all(signal.SIGSTOP)
        sequence = "pg_get_serial_sequence('etl.batch', 'batch_id')"
        lost = await warehouse.value(f"SELECT pg_sequence_last_value({sequence})")
        servers.postgres.kill()
        servers.postgres.start()
        async with connected(warehouse.url) as connection:
            # As recovery leaves it, unless something else happened to flush the log in time.
            await connection.execute(f"SELECT setval({sequence}, $1, false)", lost)
            other = Warehouse(warehouse.url, connection)
            other.star = warehouse.star
            assert (await other.load(product())).batch_id == lost
        relay.cut()
        worker.signal_all(signal.SIGCONT)
        move(starfeed, "D")
        await assert_history(warehouse.url, "ABCD")


async def test_a_deleted_queue_is_declared_again(starfeed, warehouse):
    worker = await consuming(starfeed)
    move(starfeed, "AB")
    await assert_history(warehouse.url, "AB")
    with starfeed.channel() as channel:
        channel.queue_delete("customer")
    await eventually(lambda: len(worker.events("consuming")) == 2)
    move(starfeed, "ABC")
    await assert_history(warehouse.url, "ABABC")


@pytest.mark.parametrize(
    "arguments",
    [
        {"x-max-length": 1000, "x-overflow": "reject-publish", "x-dead-letter-exchange": "dead"},
        {"x-max-priority": 5, "x-message-ttl": 600_000},
        quorum(3) | {"x-single-active-consumer": True, "x-max-length-bytes": 10**6},
    ],
    ids=["classic", "priority", "quorum"],
)
async def test_a_queue_that_exists_is_used_as_it_is(starfeed, database_url, arguments):
    declare(starfeed, arguments)
    move(starfeed, "ABAC")
    starfeed("run", "--drain")
    await assert_history(database_url, "ABAC")
    declare(starfeed, arguments)  # The broker refuses this if they have changed.


async def test_database_outages_cost_a_queue_none_of_its_delivery_limit(
    starfeed, servers, warehouse
):
    declare(starfeed, quorum(0))
    worker = await consuming(starfeed)
    await warehouse.connection.execute("BEGIN; LOCK dw.dim_customer")
    move(starfeed, cities(20))
    await until_blocked(warehouse.url)
    servers.postgres.kill()
    try:
        await eventually(lambda: len(worker.events("outage")) >= 6)
    finally:
        servers.postgres.start()
    await assert_history(warehouse.url, cities(20))


async def test_a_database_that_refuses_writes_for_long_costs_one_return(
    starfeed, warehouse, amqp_url
):
    declare(starfeed, quorum(1))
    name = urlsplit(warehouse.url).path[1:]
    read_only = f"ALTER DATABASE {name} SET default_transaction_read_only ="
    with Relay(warehouse.url) as to_database, Relay(amqp_url) as to_broker:
        urls = "--database-url", to_database.url, "--amqp-url", to_broker.url
        worker = await consuming(starfeed, *urls)
        await warehouse.connection.execute(f"{read_only} on")
        to_database.go_silent(before=COMMIT)
        publish_megabytes(starfeed, cities(30))
        await eventually(to_database.is_silent)
        to_database.cut()
        await eventually(lambda: worker.events("outage"))
        to_broker.cut_all()  # as the broker does at its consumer timeout
        await eventually(lambda: starfeed.waiting("customer") == 30)
        attempts = len(worker.events("outage"))
        await eventually(lambda: len(worker.events("outage")) >= attempts + 2)
        assert len(worker.events("consuming")) == 1
        assert not worker.is_ready()
        await warehouse.connection.execute(f"{read_only} off")
        await assert_history(warehouse.url, cities(30))


@pytest.mark.parametrize("table", ["etl.change", "etl.message_id"], ids=["batch", "pruning"])
async def test_a_fatal_error_halts_a_queue_that_nears_its_delivery_limit(
    starfeed, warehouse, table
):
    declare(starfeed, quorum(12))
    move(starfeed, "ABC")
    hand_back(starfeed, "customer", 9)
    schema, name = table.split(".")
    await warehouse.connection.execute(f"ALTER TABLE {table} RENAME TO away")
    starfeed("run", *ONLY_CUSTOMERS, code=1)

    worker = starfeed.start(*ONLY_CUSTOMERS)
    await eventually(lambda: worker.events("halted") or worker.process.poll())
    assert [event["returns"] for event in worker.events("halted")] == [10]
    assert (worker.get("/readyz")[0], worker.get("/healthz")[0]) == (503, 200)
    worker.process.terminate()
    assert worker.process.wait(30) == 1

    await warehouse.connection.execute(f"ALTER TABLE {schema}.away RENAME TO {name}")
    starfeed("run", "--drain", *ONLY_CUSTOMERS)
    await assert_history(warehouse.url, "ABC")


async def test_messages_near_their_delivery_limit_are_committed_before_a_stop(starfeed, warehouse):
    declare(starfeed, quorum(10), "product")
    starfeed.publish(*(product(f"P{number}") for number in range(30)))
    hand_back(starfeed, "product", 10)
    await warehouse.connection.execute("BEGIN; LOCK dw.dim_product")
    worker = starfeed.start("--queue", "product", "--batch-size", 1)
    await until_blocked(warehouse.url)
    worker.process.terminate()
    await warehouse.connection.execute("ROLLBACK")
    assert worker.process.wait(30) == 0
    assert await warehouse.value("SELECT count(*) FROM dw.dim_product") == 30


async def test_memory_is_bounded_by_bytes(starfeed, warehouse):
    declare(starfeed, {"x-queue-type": "classic"})
    worker = await consuming(starfeed)
    before = worker.peak_megabytes()
    async with connected(warehouse.url) as blocker, blocker.transaction():
        await blocker.execute("LOCK dw.dim_customer")
        publish_megabytes(starfeed, cities(250))
    await assert_history(warehouse.url, cities(250))
    assert worker.peak_megabytes() - before < 80
