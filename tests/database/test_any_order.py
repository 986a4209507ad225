"""Any shuffle, repetition and batching of timed records gives the reference's tables."""

from random import Random

import pytest
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st

from tests.support.harness import hour
from tests.support.histories import batched, disordered, made_up_events
from tests.support.paper_star import PaperStar
from tests.support.queues import declare_queues
from tests.support.reference import Change, expected, version_as_of
from tests.support.translation import MODEL, message, snapshot

either_way = pytest.mark.parametrize("ties", [False, True], ids=["distinct times", "ties"])
# A seed draws far faster than each value would, and the count still shrinks.
histories = given(seed=st.integers(0, 2**32), count=st.integers(1, 24), members=st.integers(1, 2))


def arrivals(seed, count, members, ties):
    """Yields each batch, with the tables that the reference wants after it."""
    rng, arrived = Random(seed), []
    for batch in batched(rng, disordered(rng, made_up_events(rng, count, members, ties))):
        note("\n".join(["batch:", *(message(event)[1] for event in batch)]))
        arrived += batch
        yield batch, expected(MODEL, arrived)


def assert_keys_survive(before, after, ties):
    if before and before[0].inferred:
        assert after[0].key == before[0].key
        return
    keys = {version.valid_from: version.key for version in after}
    assert all(keys.get(old.valid_from, old.key) == old.key for old in before)
    # Without ties no change is undone, so a version lives on in the one that covers its start.
    for new in () if ties else after:
        sources = [old.key for old in before if version_as_of(after, old.valid_from) is new]
        assert not sources or new.key in sources


def load_keeping_keys(star, batch, ties=False):
    members = {(e.dimension, e.member) for e in batch if isinstance(e, Change)}
    before = {member: star.versions(*member) for member in members}
    star.load(batch)
    for member in members:
        assert_keys_survive(before[member], star.versions(*member), ties)


@either_way
@settings(max_examples=300)
@histories
def test_the_engine_agrees_with_the_reference(ties, seed, count, members):
    star = PaperStar()
    for batch, wanted in arrivals(seed, count, members, ties):
        load_keeping_keys(star, batch, ties)
        assert star.snapshot() == wanted


def test_a_version_that_moves_keeps_its_key_beside_one_that_merges():
    def change(at, **values):
        return Change("customer", 1, hour(at), values)

    star = PaperStar()
    star.load([change(1, city="X"), change(3, marital_status="S"), change(6, city="Y")])
    load_keeping_keys(star, [change(0, marital_status="S"), change(5, city="Y")])


@either_way
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@histories
async def test_the_database_agrees_after_every_batch(warehouse, ties, seed, count, members):
    for table in ("dw.fact_order_line", "dw.dim_customer", "dw.dim_product"):
        await warehouse.connection.execute(f"DELETE FROM {table}")
    await warehouse.connection.execute("DELETE FROM etl.change; DELETE FROM etl.fact_head")
    for batch, wanted in arrivals(seed, count, members, ties):
        await warehouse.load(*map(message, batch))
        assert await snapshot(warehouse.connection) == wanted
    assert await warehouse.rows("SELECT reason FROM etl.reject") == []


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
