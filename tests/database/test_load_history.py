"""Importing a history that another tool built."""

import shlex
from datetime import date

import pytest

from tests.support.checkout import documented
from tests.support.harness import customer, hour, order
from tests.support.loading import load_fixture as load_fixture
from tests.support.loading import replayed, stored
from tests.support.mending import pruned

SSIS = """
CREATE SCHEMA old;
CREATE TABLE old.DimCustomer (CustomerKey integer, CustomerBusinessKey integer, FirstName text,
    Surname text, City text, StartDate timestamp, EndDate timestamp);
INSERT INTO old.DimCustomer VALUES
    (17, 1, 'Peter', 'Parker', 'B', '2024-01-01 02:00', NULL),
    (5, 1, 'Peter', 'Parker', 'A', '2024-01-01 00:00', '2024-01-01 01:00'),
    (9, 1, 'Peter', 'Parker', 'A', '2024-01-01 01:00', '2024-01-01 02:00'),
    (6, 2, 'Clarke', 'Kent', 'K', '2024-01-01 00:00', '2024-01-01 03:00')"""


async def test_the_guide_imports_an_ssis_dimension(warehouse, starfeed):
    await warehouse.connection.execute(SSIS)
    guide = documented("backfills.md", "Importing a history").replace("\\\n", "")
    for _ in range(2):
        starfeed(*shlex.split(guide)[1:])
    await warehouse.load(customer(1, 9, city="C"), order("O", 1))
    *imported, (key, *newest) = await warehouse.versions(
        "customer_key, city", where="customer_id = 1"
    )
    assert imported == [(5, "A", 0, 1), (9, "A", 1, 2), (17, "B", 2, 9)]
    assert key > 17 and newest == ["C", 9, None]
    assert await warehouse.versions("customer_key", where="customer_id = 2") == [(6, 0, 3)]
    assert await warehouse.value("SELECT customer_key FROM dw.fact_order_line") == 9
    starfeed("verify")


@pytest.mark.parametrize("inclusive", [False, True])
async def test_an_end_that_is_empty_or_far_ahead_is_open(warehouse, load, inclusive):
    ends = ["", "9999-12-31", "2199-12-31", "9999-12-31 23:59:59.9999999", "infinity"]
    text = "id,city,start,end\n" + "".join(f"{n},A,2024-01-01,{e}\n" for n, e in enumerate(ends))
    await load("customer", text, time="start", until="end", until_inclusive=inclusive)
    assert await warehouse.versions() == [("A", 0, None)] * 5
    await warehouse.load(*(customer(n, 3, city="B") for n in range(5)))
    assert await warehouse.versions() == [("A", 0, 3)] * 5 + [("B", 3, None)] * 5


@pytest.mark.parametrize("step", [1, -1])
async def test_until_is_a_delete_unless_a_row_starts_then(warehouse, load, step):
    spans = [("A", 1, 1), ("B", 2, 2), ("C", 5, 5)][::step]
    rows = [
        f"1,{city},{date(2024, 1, first)},{date(2024, 1, last)}\n" for city, first, last in spans
    ]
    text = "id,city,start,end\n" + "".join(rows)
    await load("customer", text, time="start", until="end", until_inclusive=True, batch_size=1)
    assert await warehouse.versions() == [("A", 0, 24), ("B", 24, 48), ("C", 96, 120)]


async def test_an_end_is_corrected_by_loading_its_row_again(warehouse, load):
    for end, wanted in (("02", 24), ("04", 72), ("", None), ("03", 48)):
        text = f"id,city,start,end\n1,A,2024-01-01,{end and '2024-01-' + end}\n"
        await load("customer", text, time="start", until="end")
        assert await warehouse.versions() == [("A", 0, wanted)]


@pytest.mark.parametrize("step", [1, -1])
async def test_a_rows_end_does_not_close_a_row_that_overlaps_it(warehouse, load, step):
    rows = ["1,A,2024-01-01,2024-01-04\n", "1,B,2024-01-03,2024-01-06\n"][::step]
    await load("customer", "id,city,start,end\n" + "".join(rows), 1, time="start", until="end")
    assert await warehouse.versions() == [("A", 0, 48), ("B", 48, 120)]


async def test_a_frozen_rows_end_may_be_repeated_but_not_changed(warehouse, load):
    text = "id,city,start,end\n1,A,2024-01-01,2024-01-02\n1,B,2024-01-02,{}\n"
    await load("customer", text.format("2024-01-04"), time="start", until="end")
    await pruned(warehouse, hour(48))
    for end, rejected in (("2024-01-04", 0), ("2024-01-05", 1), ("", 1)):
        assert (
            await load("customer", text.format(end), time="start", until="end")
        ).rejected == rejected
    assert await warehouse.versions() == [("A", 0, 24), ("B", 24, 72)]


async def test_a_key_that_is_taken_rejects_its_row(warehouse, load):
    await warehouse.load(customer(1, 0, city="A"))
    summary = await load("customer", "k,id,city\n1,2,B\n7,3,C\n", at=hour(1), keep_keys="k")
    assert [reason[:7] for reason in summary.reasons] == ["line 2:"]
    assert await warehouse.versions("customer_key, city") == [(1, "A", 0, None), (7, "C", 1, None)]


@pytest.mark.parametrize("batch_size", [1, 2, 2000])
@pytest.mark.parametrize("cities", ["ABA", "AAB", "ABAB", "ABCBA"])
async def test_rows_of_one_moment_end_as_the_last_and_stay_so(warehouse, load, cities, batch_size):
    text = "id,city\n" + "".join(f"1,{city}\n" for city in cities)
    await load("customer", text, batch_size, at=hour(1))
    assert await warehouse.versions() == [(cities[-1], 1, None)]
    before = await stored(warehouse, "dw.dim_customer", "etl.change")
    await load("customer", text, batch_size, at=hour(1))
    assert await stored(warehouse, "dw.dim_customer", "etl.change") == before


@pytest.mark.parametrize("kind", ["date", "timestamptz"])
async def test_an_infinite_end_in_a_query_is_open(warehouse, load, kind):
    query = f"SELECT 1 AS id, 'A' AS city, 'infinity'::{kind} AS ends"
    await load("customer", query=query, at=hour(1), until="ends")
    assert await warehouse.versions() == [("A", 1, None)]


async def test_a_replayed_row_keeps_its_place_in_the_source(warehouse, load):
    await load("customer", "id,city,signupdate\n1,A,\n1,B,never\n2,A,never\n2,B,\n", at=hour(1))
    for reject_id, row in enumerate(["1,B", "2,A"], 1):
        assert await replayed(warehouse, reject_id, corrected=f"id,city\n{row}") == [None]
    assert await warehouse.versions() == [("B", 1, None)] * 2
