"""No tie silently discards a value: its loser is listed once, and can be made to win."""

from itertools import permutations

import pytest

from starfeed.model.load import builtin_text
from tests.support.harness import customer, hour, order
from tests.support.loading import load_fixture as load_fixture
from tests.support.loading import replayed
from tests.support.mending import emptied, erased, found, numbered, reprocessed, retracted, undone
from tests.support.models import assert_sound

FILE = "id,city,signup_date,updatedat\n1,Right,2020-01-01,2024-01-01T01:00:00Z\n"
BUG = customer(1, 1, city="Bug", signup_date="2021-01-01")
TWO_QUEUES = builtin_text() + '[[dimensions.customer.sources]]\nqueue = "crm"\n'
SHARED = builtin_text() + '[queues.customer]\nordering = "event_time"\n'


async def shown(warehouse):
    [(city, day)] = await warehouse.rows("SELECT city, signup_date::text FROM dw.dim_customer")
    return city, day, [kind for (kind,) in await warehouse.rows("SELECT kind FROM etl.reject")]


@pytest.mark.parametrize("is_load_first", [False, True])
async def test_a_message_beats_a_load_which_is_listed_once(
    warehouse, load, starfeed, is_load_first
):
    if is_load_first:
        await load("customer", FILE)
    for _ in range(2):
        await warehouse.load(BUG)
        await load("customer", FILE)
    assert await shown(warehouse) == ("Bug", "2021-01-01", ["conflict"])
    [reject] = starfeed.json("rejects", "show", "--all")
    assert "on city, signup_date, and lost" in reject["reason"]
    assert "Right" in reject["body"]
    assert "Skipped 1" in starfeed("rejects", "replay", "--all").stdout
    starfeed("rejects", "replay", reject["reject_id"])
    await warehouse.load(BUG)
    await load("customer", FILE)
    assert await shown(warehouse) == ("Right", "2020-01-01", [])


async def test_a_load_says_that_it_lost_and_correct_makes_it_win(warehouse, starfeed):
    await warehouse.load(BUG)
    command = "load", "customer", "--file", "-"
    assert starfeed.json(*command[:4], "--dry-run", code=1, input=FILE)["conflicts"] == 1
    assert "--correct" in starfeed(*command, input=FILE, code=1).stdout
    for _ in range(2):
        starfeed(*command, "--correct", input=FILE)
        assert await shown(warehouse) == ("Right", "2020-01-01", [])
    await warehouse.load(customer(1, 1, city="Other"))
    assert await shown(warehouse) == ("Right", "2020-01-01", ["conflict"])
    await assert_sound(warehouse, rejects=1)


async def test_records_that_agree_or_share_no_column_are_no_conflict(warehouse, load):
    await warehouse.load(customer(1, 1, city="Right", surname="S"), order(1, 1, at=1, status="new"))
    await load("customer", FILE)
    lines = "id,customerid,orderdate,product,quantity,unitprice\n1,1,2024-01-01 01:00,P,{},1.0\n"
    assert (await load("order_line", lines.format(1), at=hour(1))).conflicts == 0
    assert await shown(warehouse) == ("Right", "2020-01-01", [])
    assert (await load("order_line", lines.format(2), at=hour(1))).conflicts == 1
    await replayed(warehouse, 1)
    assert await warehouse.rows("SELECT quantity FROM dw.fact_order_line") == [(2,)]


@pytest.mark.parametrize(
    ("model", "queue"), [(TWO_QUEUES, "crm"), (SHARED, "customer")], ids=["two queues", "shared"]
)
async def test_content_decides_where_there_is_no_order(database, model, queue):
    await database.migrate(model)
    results = set()
    for cities in ("AB", "CD", "EF"):
        own, other = customer(1, 1, city=cities[0]), (queue, customer(1, 1, city=cities[1])[1])
        for messages in set(permutations([own, own, other, other])):
            await emptied(database)
            for message in messages:
                await database.load(message)
            city, _, kinds = await shown(database)
            results.add(city)
            assert kinds == ["conflict"]
        await replayed(database, await database.value("SELECT reject_id FROM etl.reject"))
        assert await shown(database) == (cities.replace(city, ""), None, [])
        await assert_sound(database)
    assert len(results) == 3


async def test_one_queues_ties_apply_in_order_and_are_no_conflict(database):
    await database.migrate(TWO_QUEUES)
    await database.load(*(customer(1, 1, city=city) for city in "ABC"))
    await database.load(("crm", customer(1, 1, city="C")[1]))
    assert await shown(database) == ("C", None, [])


async def test_a_settled_conflict_outlasts_reprocess_and_an_open_one_follows_retract(database):
    await database.migrate(SHARED)
    numbers = await numbered(
        database, *(customer(1, 1, city=c, x="X") for c in ("Aville", "Bville"))
    )
    retraction = await retracted(database, numbers[:1])
    assert await shown(database) == ("Bville", None, [])
    await undone(database, retraction)
    await replayed(database, await database.value("SELECT reject_id FROM etl.reject"))
    settled = await shown(database)
    await database.migrate(SHARED.replace("city = {", "x = {}\ncity = {"))
    assert (await reprocessed(database)).totals["records"] == 2
    assert await shown(database) == settled
    await database.load(customer(1, 1, city="Cville"))
    assert await shown(database) == (settled[0], None, ["conflict"])
    await erased(database, "customer", 1)
    assert await found(database, ["ville"]) == set()
