"""Order lines: their revisions, the members that they infer, and the calendar."""

from datetime import UTC, datetime
from decimal import Decimal

from starfeed.model.load import builtin_text
from tests.support.harness import customer, hour, order, product, xml


def cancellation(id, at):
    return "order", xml("order", id=id, deleted="true", updatedat=hour(at).isoformat())


async def lines(warehouse, columns="product_code, quantity"):
    sql = f"SELECT {columns} FROM dw.fact_order_line ORDER BY order_id, line_number"
    return await warehouse.rows(sql)


async def test_a_revision_replaces_the_whole_order_and_an_older_one_nothing(warehouse):
    await warehouse.load(order(1, 1, lines=[("P", 2, "9.99"), ("Q", 1, 5)], at=1, status="new"))
    assert await lines(warehouse, "line_number, amount") == [(1, Decimal("19.98")), (2, 5)]
    await warehouse.load(order(1, 30, customer=2, lines=[("R", 3, 2)], at=3))
    columns = "product_code, amount, status, customer_id, date_key"
    assert await lines(warehouse, columns) == [("R", 6, None, 2, 20240102)]
    amended = await lines(warehouse, "*")
    await warehouse.load(order(1, 1, lines=[("S", 1, 1), ("T", 1, 1)], at=2))
    assert await lines(warehouse, "*") == amended
    await warehouse.load(order(1, 1, lines=[("R", 3, 2), ("P", 4, 1)], at=4))
    assert await lines(warehouse) == [("R", 3), ("P", 4)]


async def test_a_cancelled_order_stays_so_until_a_later_revision(warehouse):
    await warehouse.load(order(1, 1, at=1), order(2, 1, at=1), cancellation(3, 5))
    await warehouse.load(cancellation(1, 5))
    assert await lines(warehouse, "order_id") == [("2",)]
    await warehouse.load(order(1, 1, at=4), order(3, 1, at=4), cancellation(2, 0))
    assert await lines(warehouse, "order_id") == [("2",)]
    await warehouse.load(order(1, 1, at=6))
    assert await lines(warehouse, "order_id") == [("1",), ("2",)]


async def test_a_bad_line_rejects_its_whole_order(warehouse):
    bad = order(1, 1, customer=7, lines=[("P", 1, 1), ("Q", "two", 1)])
    await warehouse.load(bad, order(2, 1, lines=[]), order(3, 1))
    assert await lines(warehouse, "order_id") == [("3",)]
    assert await warehouse.rows("SELECT customer_id FROM dw.dim_customer") == [(1,)]
    assert await warehouse.value("SELECT count(*) FROM etl.reject") == 2


async def test_inferred_members_are_filled_in_place(warehouse):
    async def members():
        return await warehouse.rows(
            """SELECT city, valid_from, valid_to, is_current, is_inferred FROM dw.dim_customer
               UNION ALL
               SELECT name, valid_from, valid_to, is_current, is_inferred FROM dw.dim_product
               ORDER BY 1"""
        )

    await warehouse.load(order(1, 5), order(2, 6))
    inferred = [(None, datetime(1900, 1, 1, tzinfo=UTC), None, True, True)] * 2
    assert await members() == inferred
    facts = await lines(warehouse, "*")
    await warehouse.load(customer(at=2, deleted="true"))
    assert await members() == inferred
    await warehouse.load(customer(at=8, city="A"), product(at=3, name="Pen"))
    assert await members() == [
        ("A", hour(8), None, True, False),
        ("Pen", hour(3), None, True, False),
    ]
    assert await lines(warehouse, "*") == facts
    assert (
        await warehouse.rows(
            """SELECT city, name FROM dw.fact_order_line JOIN dw.dim_customer_current
           USING (customer_key) JOIN dw.dim_product_current USING (product_key)"""
        )
        == [("A", "Pen")] * 2
    )


async def test_a_fact_takes_the_latest_version_that_started_by_its_date(warehouse):
    await warehouse.load(
        customer(at=2, city="A"), customer(at=4, deleted="true"), customer(at=6, city="B")
    )
    await warehouse.load(*(order(at, at) for at in (1, 2, 5, 6)))
    assert await warehouse.rows(
        """SELECT order_id, city FROM dw.fact_order_line JOIN dw.dim_customer USING (customer_key)
           ORDER BY 1"""
    ) == [("1", "A"), ("2", "A"), ("5", "A"), ("6", "B")]


async def test_the_calendar_holds_whole_years(warehouse):
    await warehouse.load(order(1, "2024-02-29T10:00:00Z"), order(2, "2021-12-31T23:59:59Z"))
    await warehouse.load(order(3, "2024-12-31T10:00:00Z"))
    years = await warehouse.rows(
        """SELECT count(*), min(date_key), max(date_key) FROM dw.dim_date
           WHERE date_key / 10000 IN (2021, 2024) GROUP BY date_key / 10000 ORDER BY 2"""
    )
    assert years == [(365, 20210101, 20211231), (366, 20240101, 20241231)]
    assert await lines(warehouse, "date_key") == [(20240229,), (20211231,), (20241231,)]


async def test_the_first_and_last_dates_are_stored_as_they_are(warehouse):
    async def stored():
        sql = "SELECT DISTINCT customer_id, signup_date::text FROM dw.dim_customer ORDER BY 1"
        return await warehouse.rows(sql)

    days = list(enumerate(["0001-01-01", "1900-01-01", "9999-12-31"]))
    await warehouse.load(*(customer(id, 2, signupdate=day) for id, day in days))
    assert await stored() == days
    # A later change copies the date from the row, and a late one from the change log.
    for at in (3, 1):
        await warehouse.load(*(customer(id, at, city=f"C{at}") for id, _ in days))
        assert await stored() == days


async def test_on_a_shared_queue_a_cancellation_wins_its_tie(database):
    await database.migrate(builtin_text() + '[queues.order]\nordering = "event_time"')
    placed = [order(n, 1, status=n) for n in range(20)]
    cancelled = [order(n, 1, deleted="true") for n in range(20)]
    await database.load(*placed[:10], *cancelled, *placed[10:])
    assert await database.value("SELECT count(*) FROM dw.fact_order_line") == 0
    assert await database.value("SELECT count(DISTINCT business_key) FROM etl.change") == 20
