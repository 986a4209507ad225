"""`prune` frees space, changes no row of the star, and turns away what comes too late."""

from datetime import UTC, datetime

from tests.support.harness import customer, hour, order
from tests.support.loading import load_fixture as load_fixture
from tests.support.mending import all_rows, pruned
from tests.support.models import assert_sound

COUNTS = "SELECT table_name, count(*) FROM etl.change GROUP BY 1 ORDER BY 1"


async def fill(warehouse):
    for at, city in enumerate("AAABBB"):
        await warehouse.load(customer(1, at, city=city, surname=f"S{at}"))
        await warehouse.load(
            order(1, 1, at=at, status=f"step {at}"), order(1, 1, at=0, status="step 0")
        )


async def test_one_entry_is_left_for_each_version_and_each_fact(warehouse, starfeed):
    await fill(warehouse)
    everything, star = await all_rows(warehouse, "dw", "etl"), await all_rows(warehouse)
    now = datetime.now(UTC).isoformat()
    trial = starfeed.json("prune", "--before", now, "--dry-run")
    assert await all_rows(warehouse, "dw", "etl") == everything
    report = starfeed.json("prune", "--before", now)
    assert (
        (trial["entries"], trial["messages"]) == (report["entries"], report["messages"]) == (15, 18)
    )
    assert await all_rows(warehouse) == star
    assert await warehouse.rows(COUNTS) == [("dim_customer", 2), ("fact_order_line", 1)]
    left = await all_rows(warehouse, "etl")
    assert [left[f"etl.{name}"] for name in ("message_block", "repeat", "mention")] == [[]] * 3
    await assert_sound(warehouse)
    assert "entries 0, messages 0" in starfeed("prune", "--before", now).stdout
    assert "in the future" in starfeed("prune", "--before", "2999-01-01", code=2).stderr


async def test_only_the_batches_that_nothing_names_go(warehouse):
    await fill(warehouse)
    await warehouse.load(customer("x"))
    await warehouse.connection.execute("DELETE FROM etl.delivery")
    report = await pruned(warehouse, datetime.now(UTC))
    assert report.totals["batches"] == 7
    assert not await warehouse.rows(
        """SELECT batch_id FROM etl.change UNION SELECT batch_id FROM etl.reject
           UNION SELECT batch_id FROM etl.batch_table EXCEPT SELECT batch_id FROM etl.batch"""
    )
    await assert_sound(warehouse, rejects=1)


async def test_a_record_from_before_is_too_late_unless_it_repeats_what_stands(warehouse, load):
    await fill(warehouse)
    await warehouse.load(customer(2, 1, city="A"), customer(2, 2, deleted="true"))
    await pruned(warehouse, hour(10))
    star = await all_rows(warehouse)
    await warehouse.load(
        *(customer(1, 5, city="B", surname="S5"), customer(1, 1, city="A")),
        *(customer(2, 2, deleted="true"), order(1, 1, at=5, status="step 5")),
    )
    assert await warehouse.value("SELECT count(*) FROM etl.reject") == 0
    late = [
        customer(1, 4, city="A"),
        customer(1, 6, deleted="true"),
        customer(2, 3),
        customer(3, 1),
    ]
    await warehouse.load(*late, order(1, 1, at=4, status="step 4"), order(2, 1, at=1))
    await warehouse.load(customer(1, city="C"), timestamp=hour(9))
    await load("customer", "id,city\n1,Z\n", at=hour(9))
    assert await warehouse.rows("SELECT kind, count(*) FROM etl.reject GROUP BY 1") == [
        ("too_late", 8)
    ]
    assert await all_rows(warehouse) == star
    await warehouse.load(customer(1, 1, city="X"), customer(1, 10, city="C"), order(3, 1, at=10))
    assert [city for city, *_ in await warehouse.versions(where="customer_id = 1")] == [*"ABC"]
