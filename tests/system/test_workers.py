"""Several workers on one queue."""

import asyncio
import signal
import threading

from starfeed.model.load import builtin_text
from tests.support.harness import customer, eventually, product
from tests.support.moves import ONLY_CUSTOMERS, assert_history, cities, consuming, move
from tests.support.queues import declare, quorum
from tests.support.relay import COMMIT, Relay

SHARED = builtin_text() + '\n[queues.customer]\nordering = "event_time"\n'


async def standing_by(starfeed):
    worker = starfeed.start(*ONLY_CUSTOMERS)
    await eventually(lambda: worker.events("standing by") and worker.is_ready())
    return worker


async def test_a_standby_takes_over_within_seconds(starfeed, warehouse):
    first = await consuming(starfeed, "--batch-size", 2)
    second = await standing_by(starfeed)
    move(starfeed, cities(2000))
    await eventually(lambda: len(first.events("committed")) > 10)
    assert not second.events("consuming")
    first.kill()
    await eventually(lambda: second.events("committed"), seconds=10)
    await assert_history(warehouse.url, cities(2000))


async def test_a_frozen_worker_and_a_silent_connection_lose_their_turns(starfeed, warehouse):
    """Two cases in one, since each has to wait out the same silence."""
    with Relay(warehouse.url) as relay:
        cut_off = starfeed.start("--queue", "product", "--database-url", relay.url)
        frozen = await consuming(starfeed, "--batch-size", 2)
        successor = await standing_by(starfeed)
        await eventually(cut_off.is_ready)
        relay.go_silent(after=COMMIT)
        starfeed.publish(*(product(category=category) for category in "ABA"))
        await eventually(relay.is_silent)

        move(starfeed, cities(2000))
        await eventually(lambda: len(frozen.events("committed")) > 10)
        frozen.signal_all(signal.SIGSTOP)
        await eventually(lambda: successor.events("consuming"))
        await assert_history(warehouse.url, cities(2000))
        await eventually(lambda: cut_off.committed() == 3)
    assert [name for name, *_ in await warehouse.versions("category", "dim_product")] == [*"ABA"]

    frozen.signal_all(signal.SIGCONT)
    await eventually(lambda: frozen.events("standing by") and frozen.is_ready())
    successor.kill()
    move(starfeed, cities(1, 2000))
    await assert_history(warehouse.url, cities(2001))


async def test_drain_beside_a_live_worker_ends_once_all_is_committed(starfeed, warehouse):
    live = await consuming(starfeed, "--batch-size", 5)
    await warehouse.connection.execute("BEGIN; LOCK dw.dim_customer")
    move(starfeed, cities(300))
    drain = starfeed.start("--drain", *ONLY_CUSTOMERS)
    await eventually(lambda: drain.events("standing by"))
    await warehouse.connection.execute("ROLLBACK")
    assert drain.process.wait(30) == 0
    assert [city for city, *_ in await warehouse.versions()] == cities(300)
    assert live.is_ready()
    assert not drain.events("committed")


async def test_workers_share_an_event_time_queue_and_survive_a_crash(starfeed, database):
    starfeed.use_model(SHARED)
    await database.migrate(SHARED)
    with Relay(database.url) as relay:
        doomed = await consuming(starfeed, "--database-url", relay.url)
        others = [await consuming(starfeed, "--batch-size", 20) for _ in range(2)]
        relay.go_silent(after=COMMIT)
        names = cities(300)
        bad = [("customer", f"<broken {number}") for number in range(6)]
        starfeed.publish(*bad, *(customer(1, at, city=city) for at, city in enumerate(names)))
        await eventually(relay.is_silent)
        doomed.kill()

    def committed():
        return [each.committed() for each in others]

    await eventually(lambda: sum(committed()) == 306)
    assert all(committed())
    assert [(city, at) for city, at, _ in await database.versions()] == [
        (city, at) for at, city in enumerate(names)
    ]
    assert await database.value("SELECT count(*) FROM etl.reject") == 6


async def test_workers_on_an_older_model_stop(starfeed, warehouse):
    workers = [await consuming(starfeed), await standing_by(starfeed)]
    model = builtin_text().replace("\ncity =", "\nregion = {}\ncity =")
    await warehouse.migrate(model)
    starfeed.publish(customer(city="A", region="North"))
    for worker in workers:
        assert worker.process.wait(30) == 2
        assert "starfeed migrate" in worker.log_path.read_text().splitlines()[-1]
    starfeed.use_model(model)
    starfeed("run", "--drain")
    assert await warehouse.rows("SELECT city, region FROM dw.dim_customer") == [("A", "North")]


async def test_clean_stops_under_a_steady_flow_keep_the_order(starfeed, warehouse):
    """A quorum queue takes back what is on its way to a cancelled consumer ahead of the rest."""
    names, stopping = [], threading.Event()

    def flow():
        with starfeed.channel() as channel:
            channel.confirm_delivery()
            while not stopping.is_set():
                names.append(f"C{len(names)}")
                channel.basic_publish("", *customer(city=names[-1]))

    declare(starfeed, quorum())
    flowing = asyncio.create_task(asyncio.to_thread(flow))
    try:
        for _ in range(4):
            worker = await consuming(starfeed, "--batch-size", 1)
            worker.process.terminate()
            assert worker.process.wait(30) == 0
    finally:
        stopping.set()
        await flowing
    starfeed("run", "--drain", *ONLY_CUSTOMERS)
    await assert_history(warehouse.url, names)
