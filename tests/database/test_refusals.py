"""However many messages PostgreSQL refuses, a batch takes few statements and loads the rest."""

import pytest

from starfeed.model.load import builtin_text
from tests.support.harness import customer, order
from tests.support.models import assert_sound

COUNT = 400


@pytest.mark.parametrize("every", [1, 10])
@pytest.mark.parametrize("is_amendment", [False, True])
@pytest.mark.parametrize(
    "rule", ["CHECK (quantity < 5)", "FOREIGN KEY (quantity) REFERENCES few INITIALLY DEFERRED"]
)
async def test_orders_against_a_constraint(warehouse, every, is_amendment, rule):
    await warehouse.connection.execute(
        f"""CREATE TABLE few (n integer PRIMARY KEY); INSERT INTO few VALUES (1), (2);
            ALTER TABLE dw.fact_order_line ADD CONSTRAINT quantity_check {rule}"""
    )
    if is_amendment:
        await warehouse.load(*(order(n, 1) for n in range(COUNT)))
    lines = [[("P", 2, 1), ("Q", 2 if n % every else 5, 1)] for n in range(COUNT)]
    orders = [order(n, 1, lines=lines[n]) for n in range(COUNT)]
    assert len(await warehouse.statements(*orders)) < 100
    assert await warehouse.rows(
        "SELECT DISTINCT order_id::int FROM dw.fact_order_line WHERE quantity = 2 ORDER BY 1"
    ) == [(n,) for n in range(COUNT) if n % every]
    reason = await warehouse.value("SELECT reason FROM etl.reject ORDER BY reject_id DESC")
    assert reason.startswith(f"order_line {COUNT - every}: ") and "quantity_check" in reason
    await assert_sound(warehouse, COUNT // every)


@pytest.mark.parametrize("column", ["city", "surname", "signupdate"])
async def test_members_against_a_check_or_a_fixed_value(database, column):
    await database.migrate(builtin_text().replace("scd = 0 }", 'scd = 0, on_change = "reject" }'))
    await database.connection.execute(
        "ALTER TABLE dw.dim_customer ADD CHECK (city <> '2000-01-01' AND surname <> '2000-01-01')"
    )
    await database.load(*(customer(n, 1, signupdate="1999-01-01") for n in range(COUNT)))
    changes = [customer(n, 2, **{column: "2000-01-01"}) for n in range(COUNT)]
    # These share their members with refused ones, so no key alone tells who is to blame.
    changes += [customer(n, 3, country="X") for n in range(2)]
    assert len(await database.statements(*changes)) < 250
    assert await database.versions("country", where="customer_id = 1") == [
        (None, 1, 3),
        ("X", 3, None),
    ]
    await assert_sound(database, COUNT)


async def test_a_record_with_too_long_a_log_after_it_is_too_large(warehouse, monkeypatch):
    monkeypatch.setattr("starfeed.model.weight._HEAVIEST", 600_000)
    await warehouse.load(*(customer(1, at, city="A") for at in range(1, 17_000)))
    await warehouse.load(customer(1, 0, city="B"), customer(1, 2000.5, city="C"), customer(2, 0))
    [(kind, reason)] = await warehouse.rows("SELECT kind, reason FROM etl.reject")
    assert (kind, "16,999 of this key's records" in reason) == ("too_large", True)
    assert [city for city, *_ in await warehouse.versions(where="customer_id = 1")] == [*"ACA"]
