"""`retract` makes the tables what they would be had some records never arrived."""

from datetime import UTC, datetime

import pytest

from starfeed.model.envelope import Span
from starfeed.model.load import builtin_text
from starfeed.operations.mend.choices import OneBatch, OneKey, OneLoad, Received
from tests.support.harness import among, customer, hour, order, product
from tests.support.loading import load_fixture as load_fixture
from tests.support.loading import replayed
from tests.support.mending import all_rows, numbered, pruned, retracted, undone
from tests.support.models import assert_sound

SOLD_IN = "SELECT city FROM dw.fact_order_line JOIN dw.dim_customer USING (customer_key)"


def moves(cities):
    return [customer(1, at, city=city) for at, city in enumerate(cities)]


async def test_the_command_retracts_lists_and_takes_back(warehouse, starfeed):
    _, bad, *_ = await numbered(warehouse, *moves("AXC"), order(1, 1))
    keys = await warehouse.versions("customer_key")
    before = await all_rows(warehouse, "dw", "etl")
    assert "dry run" in starfeed("retract", "--message", bad, "--dry-run").stdout
    assert await all_rows(warehouse, "dw", "etl") == before

    report = starfeed.json("retract", "--message", bad)
    assert (report["records"], report["tables"]["fact_order_line"]["repointed"]) == (1, 1)
    assert await warehouse.versions("customer_key") == [(keys[0][0], 0, 2), keys[2]]
    assert await warehouse.rows(SOLD_IN) == [("A",)]
    again = starfeed("retract", "--message", bad).stdout
    assert f"--undo {report['retraction_id']}" in again
    [listed] = starfeed.json("retract", "--list")
    assert (listed["choice"], listed["is_finished"]) == (f"--message {bad}", True)

    for _ in range(2):
        starfeed("retract", "--undo", report["retraction_id"])
        assert await warehouse.rows(SOLD_IN) == [("X",)]
    await assert_sound(warehouse)


@pytest.mark.parametrize(
    ("flags", "code", "complaint"),
    [
        ([], 2, "choose one of"),
        (["--queue", "customer"], 2, "choose one of"),
        (["--batch", 1, "--load", 1], 2, "choose one of"),
        (["--queue", "customer", "--since", "1h", "--until", "2h"], 2, "swap them"),
        (["--message", 100_009], 1, "no message 100009"),
        (["customer", 1, "--at", "2020-01-01"], 1, "chooses no record"),
        (["--undo", 9], 1, "no retraction 9"),
    ],
)
async def test_a_choice_of_nothing_is_refused(warehouse, starfeed, flags, code, complaint):
    await warehouse.load(*moves("A"))
    assert complaint in starfeed("retract", *flags, code=code).stderr
    assert await warehouse.value("SELECT count(*) FROM etl.retraction") == 0


@pytest.mark.parametrize("keep", ['"90d"', "0"])
async def test_a_queues_bad_hours_go_whether_its_messages_are_kept_or_not(database, keep):
    await database.migrate(
        builtin_text().replace("[warehouse]", f"[warehouse]\nkeep_messages = {keep}")
    )
    await database.load(customer(1, 0, city="A"))
    since = datetime.now(UTC)
    await database.load(customer(1, 1, city="X"), customer(2, 1), product())
    until = datetime.now(UTC)
    await database.load(customer(1, 2, city="C"))
    await retracted(database, Received(Span("customer", since, until)))
    assert await database.versions() == [("A", 0, 2), ("C", 2, None)]
    assert await database.value("SELECT count(*) FROM dw.dim_product") == 1


async def test_a_member_without_records_stays_only_while_a_fact_points_at_it(warehouse):
    await warehouse.load(customer(1, 1, city="A"), order(1, 2), product())
    key = await warehouse.value("SELECT customer_key FROM dw.dim_customer")
    await retracted(warehouse, OneKey(warehouse.star.table("customer"), (1,)))
    members = "SELECT customer_key, city, is_inferred FROM dw.dim_customer"
    assert await warehouse.rows(members) == [(key, None, True)]
    await retracted(warehouse, OneKey(warehouse.star.table("order_line"), ("1",)))
    assert await warehouse.rows(members) == []
    assert await warehouse.rows(SOLD_IN) == []
    await assert_sound(warehouse)


async def test_a_repeat_stands_in_for_a_retracted_twin(warehouse):
    first, second, third = [(await numbered(warehouse, *moves("A")))[0] for _ in range(3)]
    assert await warehouse.value("SELECT count(*) FROM etl.change") == 1
    for number, cities in ((second, 1), (first, 1), (third, 0)):
        await retracted(warehouse, [number])
        assert len(await warehouse.versions()) == cities


async def test_a_repeat_counts_once_a_replay_comes_between_it_and_its_twin(warehouse):
    await warehouse.load(customer(1, 1, city="A"), ("customer", "<"), customer(1, 1, city="A"))
    await replayed(warehouse, 1, corrected=customer(1, 1, city="B")[1])
    assert await warehouse.versions() == [("A", 1, None)]


async def test_a_load_goes_but_for_the_rows_that_another_repeated(warehouse, load):
    rows = "id,city,updatedat\n1,A,2024-01-01T01:00:00Z\n"
    first = await load("customer", rows + "2,X,2024-01-01T01:00:00Z\n", batch_size=1)
    second = await load("customer", rows)
    await retracted(warehouse, OneLoad(first.load_id))
    assert await warehouse.versions() == [("A", 1, None)]
    report = await retracted(warehouse, OneLoad(second.load_id))
    assert await warehouse.versions() == []
    await undone(warehouse, report)
    assert await warehouse.versions() == [("A", 1, None)]


async def test_at_chooses_among_one_messages_records(warehouse):
    await warehouse.load(among(*moves("AXC")))
    await retracted(warehouse, OneKey(warehouse.star.table("customer"), (1,), hour(1)))
    assert await warehouse.versions() == [("A", 0, 2), ("C", 2, None)]


async def test_a_replays_batch_is_its_messages(warehouse):
    await warehouse.load(customer(1, 0, city="A"), ("customer", "<"))
    await replayed(warehouse, 1, corrected=customer(1, 1, city="X")[1])
    await retracted(
        warehouse, OneBatch(await warehouse.value("SELECT max(batch_id) FROM etl.batch"))
    )
    assert await warehouse.versions() == [("A", 0, None)]


async def test_frozen_records_are_left_and_listed(warehouse, starfeed):
    await warehouse.load(*moves("AXY"))
    await pruned(warehouse, hour(2))
    assert "`prune` has frozen it" in starfeed("retract", "customer", 1, code=1).stdout
    assert await warehouse.versions() == [("A", 0, 1), ("X", 1, None)]
