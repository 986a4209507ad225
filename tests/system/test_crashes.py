"""A worker, or one of its connections, dies at the worst moment."""

import asyncio
import io
import random
import time

import pytest

from starfeed.errors import OutageError
from starfeed.postgres.errors import translated
from tests.support.harness import eventually
from tests.support.moves import ONLY_CUSTOMERS, assert_history, cities, consuming, move
from tests.support.queues import declare, quorum
from tests.support.relay import BASIC_ACK, COMMIT, Relay


@pytest.fixture
def to_database(starfeed, warehouse):
    with Relay(warehouse.url) as relay:
        starfeed.set(database_url=relay.url)
        yield relay


@pytest.fixture
def to_broker(starfeed, amqp_url):
    with Relay(amqp_url) as relay:
        starfeed.set(amqp_url=relay.url)
        yield relay


@pytest.mark.parametrize("kind", ["classic", "quorum"])
async def test_a_kill_between_commit_and_acknowledgement_repeats_nothing(
    starfeed, warehouse, to_database, kind
):
    declare(starfeed, {"x-queue-type": kind})
    move(starfeed, "ABACABD")
    to_database.go_silent(after=COMMIT)
    worker = starfeed.start(*ONLY_CUSTOMERS, "--batch-size", 3)
    await eventually(to_database.is_silent)
    worker.kill()
    committed = len(await warehouse.versions())
    assert 0 < committed <= 3

    successor = await consuming(starfeed)
    await assert_history(warehouse.url, "ABACABD")
    assert await eventually(lambda: successor.committed("repeats")) == committed


async def test_lost_acknowledgements_repeat_nothing(starfeed, warehouse, to_broker):
    worker = await consuming(starfeed, "--batch-size", 7)
    to_broker.go_silent(before=BASIC_ACK)
    move(starfeed, cities(50))
    await eventually(to_broker.is_silent)
    to_broker.cut()
    move(starfeed, cities(1, 50))
    await assert_history(warehouse.url, cities(51))
    await eventually(lambda: worker.committed("repeats"))


async def test_a_channel_that_the_broker_closes_is_opened_again(starfeed, warehouse, to_broker):
    worker = await consuming(starfeed)
    # The broker closes the channel for a tag that it doesn't know, as it does at its timeout.
    to_broker.swap(BASIC_ACK + (1).to_bytes(8), BASIC_ACK + (99).to_bytes(8))
    move(starfeed, "A")
    assert await eventually(lambda: worker.committed("repeats")) == 1
    move(starfeed, "B")
    await assert_history(warehouse.url, "AB")


@pytest.mark.parametrize("moment", ["before", "after"])
async def test_a_commit_without_an_answer_counts_once(starfeed, warehouse, to_database, moment):
    worker = await consuming(starfeed)
    to_database.go_silent(**{moment: COMMIT})
    move(starfeed, "ABA")
    await eventually(to_database.is_silent)
    assert bool(await warehouse.versions()) == (moment == "after")
    to_database.cut()
    move(starfeed, "C")
    await assert_history(warehouse.url, "ABAC")
    assert await warehouse.rows("SELECT sum(messages), sum(repeats) FROM etl.batch") == [(4, 0)]
    assert len(worker.events("consuming")) == 1  # The messages never went back to the broker.


async def test_messages_survive_thirty_crashes_in_a_row_in_order(starfeed, warehouse, to_database):
    starfeed("migrate")
    names = cities(4500)  # more than a worker is handed at once
    move(starfeed, names)
    for crash in range(30):
        to_database.go_silent(before=COMMIT)
        # Nor may a change of batch size between two starts disturb the order.
        worker = starfeed.start(*ONLY_CUSTOMERS, "--batch-size", 3000 if crash == 0 else 5)
        await eventually(to_database.is_silent)
        assert (
            f'starfeed_delivery_returns{{queue="customer"}} {crash}.0' in worker.get("/metrics")[1]
        )
        worker.kill()
    assert await warehouse.versions() == []
    starfeed("run", "--drain")
    await assert_history(warehouse.url, names)


@pytest.mark.parametrize(
    "arguments", [{"x-queue-type": "classic"}, quorum()], ids=["classic", "quorum"]
)
async def test_a_deep_backlog_keeps_its_order_through_crashes(
    starfeed, warehouse, to_database, arguments
):
    declare(starfeed, arguments)
    names, chance = cities(7000), random.Random(3)
    move(starfeed, names)
    for _ in range(5):
        worker = starfeed.start(*ONLY_CUSTOMERS, "--batch-size", chance.randint(3, 30))
        await eventually(lambda worker=worker: len(worker.events("committed")) > 1)
        to_database.go_silent(**{chance.choice(["before", "after"]): COMMIT})
        await eventually(to_database.is_silent)
        worker.kill()
    starfeed("run", "--drain", *ONLY_CUSTOMERS)
    await assert_history(warehouse.url, names)
    assert starfeed.waiting("customer") == 0


@pytest.mark.parametrize("turns", range(4))
async def test_a_session_that_ended_while_the_worker_was_frozen_is_an_outage(warehouse, turns):
    """On waking, the driver may have read the server's last words and not yet its hang-up."""
    connection = warehouse.connection
    await connection.execute("CREATE TABLE numbers (n integer)")
    with pytest.raises(OutageError), translated():
        async with connection.transaction():
            await connection.execute("SET idle_in_transaction_session_timeout = 20")
            time.sleep(0.1)
            for _ in range(turns):
                await asyncio.sleep(0)
            await connection.copy_to_table("numbers", source=io.BytesIO(b"1\n"))
