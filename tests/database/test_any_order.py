"""Any shuffle, repetition and batching of timed records gives the reference's tables."""

from random import Random

import pytest
from hypothesis import HealthCheck, settings

from tests.support.histories import (
    arrivals,
    disordered,
    either_way,
    histories,
    made_up_events,
    mixed,
    with_rejects,
)
from tests.support.loading import replayed
from tests.support.mending import emptied
from tests.support.models import assert_sound
from tests.support.queues import declare_queues
from tests.support.reference import expected, in_effect
from tests.support.translation import MODEL, message, snapshot


@either_way
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@histories
async def test_the_database_agrees_after_every_batch(warehouse, ties, seed, count, members):
    await emptied(warehouse)
    for batch, wanted in arrivals(seed, count, members, ties):
        await warehouse.load(*map(message, batch))
        assert await snapshot(warehouse.connection) == wanted
    assert await warehouse.rows("SELECT reason FROM etl.reject") == []


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@histories
async def test_the_database_agrees_on_untimed_records_and_replays(warehouse, seed, count, members):
    await warehouse.reset()
    rng, arrived = Random(seed), []
    for batch, time, rejected in with_rejects(rng, mixed(rng, count, members)):
        messages = [message(event) for event in batch]
        broken = [
            (queue, f"<{body}" if n in rejected else body)
            for n, (queue, body) in enumerate(messages)
        ]
        await warehouse.load(*broken, timestamp=time)
        arrived += [(event, time) for event in batch]
    await warehouse.connection.execute("UPDATE etl.reject SET body = substr(body, 2)")
    rejects = [row[0] for row in await warehouse.rows("SELECT reject_id FROM etl.reject")]
    await replayed(warehouse, *rng.sample(rejects, len(rejects) // 2))
    await replayed(warehouse)
    assert await snapshot(warehouse.connection) == expected(MODEL, in_effect(arrived))
    await assert_sound(warehouse)


@pytest.mark.parametrize(
    ("batch_size", "count", "ties"), [(1, 40, False), (7, 150, True), (2000, 600, False)]
)
async def test_the_worker_agrees_with_the_reference(starfeed, database, batch_size, count, ties):
    rng = Random(batch_size)
    events = made_up_events(rng, count, members=count // 20, ties=ties)
    arrived = disordered(rng, events)
    rng.shuffle(arrived)
    declare_queues(starfeed)
    starfeed.publish(*map(message, arrived))
    starfeed("run", "--drain", "--batch-size", batch_size)
    assert await snapshot(database.connection) == expected(MODEL, arrived if ties else events)
    [(total, largest, rejects)] = await database.rows(
        "SELECT sum(messages), max(messages), sum(rejects) FROM etl.batch"
    )
    assert (total, rejects) == (len(arrived), 0)
    assert largest <= batch_size
