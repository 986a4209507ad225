"""Faults that dimension loaders are known for.

`A@1` changes a type 2 column to A at hour 1, `del@2` is a delete, and `;` ends a batch.
`A[1,3)` is a version, and `A[3,)` an open one.
"""

from datetime import UTC, datetime, timedelta

import pytest

from starfeed.model.load import builtin_text
from tests.support.harness import customer, order, product, xml
from tests.support.queues import declare_queues

HISTORIES = {
    "two changes in one batch": ("A@1 B@2", "A[1,2) B[2,)"),
    "the same, reversed": ("B@2 A@1", "A[1,2) B[2,)"),
    "a new member twice in one batch": ("A@1 A@1 ; del@2", "A[1,2)"),
    "older than the current version": ("X@16 ; Y@15", "Y[15,16) X[16,)"),
    "a value comes back": ("A@1 ; B@2 ; A@3", "A[1,2) B[2,3) A[3,)"),
    "daily snapshots": ("A@1 ; A@2 ; B@3 ; B@4", "A[1,3) B[3,)"),
    "late, inside an unchanged stretch": ("A@1 A@4 ; B@2", "A[1,2) B[2,4) A[4,)"),
    "late, and equal to the next version": ("A@1 B@5 ; B@3", "A[1,3) B[3,)"),
    "back unchanged after a delete": ("A@1 ; del@2 ; A@3", "A[1,2) A[3,)"),
    "deleted again and again": ("A@1 ; del@2 ; del@2 ; del@3", "A[1,2)"),
    "the delete overtakes the insert": ("del@4 ; A@2", "A[2,4)"),
    "NULL is a value": ("null@1 ; A@2 ; null@3", "null[1,2) A[2,3) null[3,)"),
    "a tie leaves no empty version": ("A@1 ; B@1", "B[1,)"),
    "a tie merges its neighbours": ("A@1 B@2 A@3 ; A@2", "A[1,)"),
}


def change(word, id):
    value, at = word.split("@")
    if value == "del":
        return customer(id, int(at), deleted="true")
    return customer(id, int(at), city=None if value == "null" else value)


async def arrive(warehouse, batches, id=1):
    for batch in batches.split(";"):
        await warehouse.load(*(change(word, id) for word in batch.split()))


async def history(warehouse, id=1):
    return " ".join(
        f"{city or 'null'}[{start:g},{'' if end is None else f'{end:g}'})"
        for city, start, end in await warehouse.versions(where=f"customer_id = {id}")
    )


async def keys(warehouse):
    return dict(await warehouse.rows("SELECT city, customer_key FROM dw.dim_customer"))


async def ordered_from(warehouse):
    rows = await warehouse.rows(
        "SELECT city FROM dw.fact_order_line JOIN dw.dim_customer USING (customer_key) "
        "ORDER BY order_id"
    )
    return [city for (city,) in rows]


async def cities(warehouse):
    return await warehouse.rows("SELECT city, is_current FROM dw.dim_customer ORDER BY valid_from")


async def test_histories(warehouse, subtests):
    for id, (case, (batches, versions)) in enumerate(HISTORIES.items()):
        with subtests.test(case):
            await arrive(warehouse, batches, id)
            assert await history(warehouse, id) == versions


async def test_late_change_under_facts(warehouse):
    await arrive(warehouse, "A@1 C@9")
    await warehouse.load(order(1, 2), order(2, 6), order(3, 10))
    before = await keys(warehouse)
    await arrive(warehouse, "B@5")
    assert await ordered_from(warehouse) == ["A", "B", "C"]
    assert before.items() < (await keys(warehouse)).items()


async def test_orders_ahead_of_customers(warehouse):
    await arrive(warehouse, "A@1")
    await warehouse.load(order(1, 6))
    assert await ordered_from(warehouse) == ["A"]
    await arrive(warehouse, "B@5")
    assert await ordered_from(warehouse) == ["B"]


async def test_early_fact(warehouse):
    await warehouse.load(order(1, 5))
    inferred = (await keys(warehouse))[None]
    await arrive(warehouse, "A@3 ; B@8")
    assert await history(warehouse) == "A[3,8) B[8,)"
    assert (await keys(warehouse))["A"] == inferred
    assert await ordered_from(warehouse) == ["A"]


async def test_late_partial_change(warehouse):
    await warehouse.load(
        customer(at=1, city="X", maritalstatus="S"), customer(at=5, maritalstatus="M")
    )
    await warehouse.load(customer(at=3, city="Y"))
    versions = await warehouse.versions("city, marital_status")
    assert versions == [("X", "S", 1, 3), ("Y", "S", 3, 5), ("Y", "M", 5, None)]


async def test_late_type_1(warehouse):
    await warehouse.load(customer(at=5, surname="New", city="B"))
    await warehouse.load(customer(at=3, surname="Old", city="A"))
    assert await warehouse.versions("surname") == [("New", 3, 5), ("New", 5, None)]


async def test_amended_order(warehouse):
    first = order(1, 1, lines=[("P", 1, 1), ("Q", 1, 1), ("R", 1, 1)], at=1)
    for revision in (first, order(1, 1, lines=[("P", 2, 1), ("R", 2, 1)], at=2), first):
        await warehouse.load(revision)
    assert await warehouse.rows(
        "SELECT line_number, product_code, quantity FROM dw.fact_order_line ORDER BY 1"
    ) == [(1, "P", 2), (2, "R", 2)]


async def test_values_that_concatenate_alike(warehouse):
    await warehouse.load(customer(at=1, city="12-", country="34"))
    await warehouse.load(customer(at=2, city="12", country="-34"))
    assert await history(warehouse) == "12-[1,2) 12[2,)"


async def test_same_number_in_another_spelling(warehouse):
    # Each load has a new loader, as after a restart. The last is late, so it reads the log.
    for at, price in [(1, "60"), (3, "60.00"), (2, "60.0")]:
        await warehouse.load(product(at=at, listprice=price))
        assert await warehouse.versions("list_price", "dim_product") == [(60, 1, None)]


async def test_mixed_offsets_with_the_worker_in_another_zone(starfeed, database):
    declare_queues(starfeed)
    starfeed.publish(
        customer(city="A", updatedat="2024-01-01T12:00:00+02:00"),
        customer(deleted="true", updatedat="2024-01-01T10:30:00Z"),
        customer(city="B", updatedat="2024-01-01T03:00:00-08:00"),
        customer(city="C", updatedat="2024-01-01T13:00:00"),
    )
    starfeed.environment["TZ"] = "JST-9"
    starfeed("run", "--drain")
    assert await history(database) == "A[10,10.5) B[11,13) C[13,)"


@pytest.mark.parametrize(("zone", "day"), [("UTC", 20240302), ("America/New_York", 20240301)])
async def test_calendar(database, zone, day):
    await database.migrate(builtin_text().replace('timezone = "UTC"', f'timezone = "{zone}"'))
    await database.load(order(1, "2024-03-01T23:30:00-05:00"))
    sql = "SELECT date_key FROM dw.fact_order_line JOIN dw.dim_date USING (date_key)"
    assert await database.rows(sql) == [(day,)]


async def test_no_business_key(warehouse):
    nameless = "customer", xml("customer", city="A")
    await warehouse.load(nameless, nameless)
    await warehouse.load(nameless)
    assert await warehouse.value("SELECT count(*) FROM etl.reject") == 3
    assert await cities(warehouse) == []


async def test_a_tracked_column_is_added(warehouse):
    await arrive(warehouse, "A@1")
    await warehouse.migrate(builtin_text().replace("\ncity =", "\nregion = { scd = 2 }\ncity ="))
    await arrive(warehouse, "A@2")
    assert await warehouse.versions("city, region") == [("A", None, 1, None)]


async def test_untimed_then_timed(warehouse):
    an_hour_ago = datetime.now(UTC) - timedelta(hours=1)
    await warehouse.load(customer(city="A"), customer(city="B", updatedat=an_hour_ago.isoformat()))
    assert await cities(warehouse) == [("A", False), ("B", True)]


async def test_one_second_and_one_id(warehouse):
    second = datetime(2024, 1, 1, tzinfo=UTC)
    await warehouse.load(*(customer(city=c) for c in "ABA"), timestamp=second, message_id="m")
    assert await cities(warehouse) == [("A", False), ("B", False), ("A", True)]


async def test_one_bad_message_in_a_thousand(warehouse):
    messages = [customer(id, 1, city="A") for id in range(1000)]
    messages[500] = customer(500, 1, signupdate="soon")
    await warehouse.load(*messages)
    assert await warehouse.value("SELECT count(*) FROM dw.dim_customer") == 999
    [(body, reason)] = await warehouse.rows("SELECT body, reason FROM etl.reject")
    assert body.decode() == messages[500][1]
    assert all(part in reason for part in ("customer", "signup", "soon"))
