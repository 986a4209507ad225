"""`reprocess` gives the past the current model, and undoes no repair."""

from datetime import UTC, datetime, timedelta

from starfeed.model.load import builtin_text
from starfeed.operations.mend.choices import OneKey
from tests.support.harness import customer, hour, order
from tests.support.loading import load_fixture as load_fixture
from tests.support.loading import replayed
from tests.support.mending import (
    all_rows,
    numbered,
    pruned,
    reprocessed,
    reprocessed_side_by_side,
    retracted,
    undone,
)
from tests.support.models import assert_sound

CITY = "city = { scd = 2 }"


def reading(column):
    return builtin_text().replace(CITY, f"city = {{ {column} }}")


async def test_versions_that_survive_keep_their_keys(warehouse):
    for at, (old, new) in enumerate(zip("ABCD", "BCDD", strict=True)):
        await warehouse.load(customer(1, at, city=old, town=new), order(at, at))
    keys = [key for key, *_ in await warehouse.versions("customer_key")]
    await warehouse.migrate(reading('from = "town"'))
    before = await all_rows(warehouse, "dw", "etl")
    trial = await reprocessed(warehouse, dry_run=True)
    assert await all_rows(warehouse, "dw", "etl") == before
    report = await reprocessed(warehouse)
    assert (report.totals, report.counts) == (trial.totals, trial.counts)
    assert (report.totals["messages"], report.totals["records"]) == (8, 3)
    assert await warehouse.versions("customer_key, city") == [
        (keys[0], "B", 0, 1),
        (keys[1], "C", 1, 2),
        (keys[2], "D", 2, None),
    ]
    assert (
        await warehouse.value("SELECT max(messages) FROM etl.batch WHERE source = 'reprocess'") == 8
    )
    await assert_sound(warehouse)


async def test_heavy_messages_are_read_again_among_light_ones(warehouse):
    paddings = ["", "x" * 2**20, "", "x" * 2**20, ""]
    await warehouse.load(
        *(customer(1, at, city="Old", town=f"T{at}", note=note) for at, note in enumerate(paddings))
    )
    await warehouse.migrate(reading('from = "town"'))
    assert (await reprocessed(warehouse)).totals["messages"] == 5
    assert [city for city, *_ in await warehouse.versions()] == [f"T{at}" for at in range(5)]


async def test_a_member_and_its_fact_that_are_mended_side_by_side_leave_no_placeholder(warehouse):
    await warehouse.load(customer(1, 0, number=2), order(1, 1, buyer=2))
    moved = builtin_text().replace('from = "id", type', 'from = "number", type')
    await warehouse.migrate(moved.replace('from = "customerid"', 'from = "buyer"'))
    await reprocessed_side_by_side(warehouse)
    assert await warehouse.rows("SELECT customer_id, is_inferred FROM dw.dim_customer") == [
        (2, False)
    ]
    await assert_sound(warehouse)


async def test_a_new_table_is_filled_from_bodies_and_envelopes(warehouse):
    await warehouse.load(order(1, 1, at=1), headers={"shop": "s1"}, routing_key="north")
    await warehouse.load(("order", "<order>"), headers={"shop": "s2"}, routing_key="south")
    await replayed(warehouse, 1, corrected=order(2, 1, at=1)[1])
    await warehouse.migrate(
        builtin_text()
        + """[dimensions.shop]
        queue = "order"
        record = "order"
        key = "id"
        columns = { id.from = "$headers/shop", area.from = "$routing_key" }"""
    )
    await reprocessed(warehouse, queue="order")
    shops = await warehouse.rows("SELECT id, area FROM dw.dim_shop ORDER BY 1")
    assert shops == [("s1", "north"), ("s2", "south")]


async def test_a_message_that_would_be_rejected_keeps_its_records(warehouse, starfeed):
    _, bad, gone = await numbered(
        warehouse,
        *(customer(n, 1, city="A", town=town) for n, town in enumerate(["B", "Long", "Long"])),
    )
    await retracted(warehouse, [gone])
    starfeed.use_model(reading('from = "town", max_length = 2'))
    assert "\n  starfeed reprocess --queue customer\n" in starfeed("migrate").stdout
    report = starfeed.json("reprocess", code=1)
    assert [(each["message_number"], each["kind"]) for each in report["examples"]] == [
        (bad, "bad_value")
    ]
    assert "max_length" in starfeed("reprocess", code=1).stdout
    assert await warehouse.rows("SELECT city FROM dw.dim_customer ORDER BY 1") == [("A",), ("B",)]
    assert await warehouse.value("SELECT count(*) FROM etl.reject") == 0


async def test_a_key_whose_rows_the_database_refuses_keeps_its_records(warehouse):
    await warehouse.load(*(customer(n, 1, city="A", town="BX"[n == 5]) for n in range(9)))
    await warehouse.migrate(reading('from = "town"'))
    await warehouse.connection.execute("ALTER TABLE dw.dim_customer ADD CHECK (city <> 'X')")
    report = await reprocessed(warehouse)
    assert [(each["key"], each["kind"]) for each in report.examples] == [("5", "refused")]
    cities = await warehouse.rows("SELECT city FROM dw.dim_customer ORDER BY customer_id")
    assert "".join(city for (city,) in cities) == "BBBBBABBB"
    await assert_sound(warehouse)


async def test_only_the_span_is_read_and_what_cannot_be_is_counted(warehouse, load):
    await warehouse.load(customer(1, 1, city="A", town="B"))
    since = datetime.now(UTC)
    await warehouse.load(customer(2, 1, city="A", town="B"))
    await warehouse.load(customer(2, 1, city="A", town="B"), customer("x"), message_id="twice")
    await warehouse.load(customer(3, 1, city="A", town="B"))
    await warehouse.connection.execute(
        "DELETE FROM etl.message_block WHERE batch_id = (SELECT max(batch_id) FROM etl.batch)"
    )
    await load("customer", "id,city,town\n4,A,B\n", at=hour(1))
    await warehouse.migrate(reading('from = "town"'))
    report = await reprocessed(warehouse, since=since)
    assert +report.totals == {"messages": 2, "records": 2, "not_kept": 1, "loads": 1}
    cities = await warehouse.rows("SELECT city FROM dw.dim_customer ORDER BY customer_id")
    assert "".join(city for (city,) in cities) == "ABAA"


async def test_a_retracted_record_stays_so_when_its_time_changes(warehouse):
    both = [customer(n, 1, city="A", town="B", stamp=hour(2).isoformat())[1] for n in (1, 2)]
    await warehouse.load(("customer", f"<all>{''.join(both)}</all>"))
    retraction = await retracted(warehouse, OneKey(warehouse.star.table("customer"), (1,), hour(1)))
    await warehouse.migrate(reading('from = "town"').replace('"updatedat"', '"stamp"', 1))
    await reprocessed(warehouse)
    assert await warehouse.versions("customer_id, city") == [(2, "B", 2, None)]
    await undone(warehouse, retraction)
    assert await warehouse.versions(where="customer_id = 1") == [("B", 2, None)]


async def test_max_future_counts_from_receipt(warehouse):
    soon = datetime.now(UTC) + timedelta(seconds=1)
    await warehouse.load(customer(1, city="A", stamp=soon.isoformat()))
    await warehouse.connection.execute("SELECT pg_sleep(1)")
    await warehouse.migrate(builtin_text().replace('"updatedat"', '"stamp"\nmax_future = 0', 1))
    assert (await reprocessed(warehouse)).left == {"future_time": 1}


async def test_frozen_records_are_left_and_listed(warehouse):
    old, _ = await numbered(warehouse, *(customer(1, at, city="A", town="B") for at in (1, 3)))
    await pruned(warehouse, hour(2))
    await warehouse.migrate(reading('from = "town"'))
    report = await reprocessed(warehouse)
    assert [(each["message_number"], each["kind"]) for each in report.examples] == [(old, "frozen")]
    assert await warehouse.versions() == [("A", 1, 3), ("B", 3, None)]
