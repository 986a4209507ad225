"""The examples of real kinds of feed give their star, whichever way round their messages come."""

import pytest

from starfeed.operations.verify.rules import verify
from tests.support.checkout import ROOT

# For each: a query, and its rows with a space between their values.
EXPECTED = {
    "ubl-orders": (
        """SELECT order_id, line_id, name, date_key, quantity, amount, discount
           FROM dw.fact_order_line JOIN dw.dim_buyer USING (buyer_key)""",
        [
            "PO-1 1 Harbour Canteen 20240201 5 190.00 10.00",
            "PO-1 2 Harbour Canteen 20240201 50 300.00 0",
        ],
    ),
    "sap-idocs": (
        """SELECT order_no, position, material, net_value, wanted_on, f.customer_no, c.city,
                  now.city, now.name, now.valid_from AT TIME ZONE 'UTC'
           FROM dw.fact_order_line AS f JOIN dw.dim_customer AS c USING (customer_key)
           JOIN dw.dim_customer_current AS now ON now.customer_no = c.customer_no""",
        [
            "815 10 42 99.80 None 4711 Bonn Köln Erle GmbH 2024-03-05 08:00:00",
            "815 20 VOUCHER -19.90 None 4711 Bonn Köln Erle GmbH 2024-03-05 08:00:00",
        ],
    ),
    "tpc-di": (
        """SELECT account_id, to_char(a.valid_from, 'MM'), a.status, name, city, gender, phone
           FROM dw.dim_account AS a JOIN dw.dim_customer USING (customer_key)""",
        [
            "30 01 active Savings Ayton U 202 555-0143",
            "30 03 active Savings Beeton U 202 555-0143",
            "30 04 inactive Savings Beeton U 202 555-0143",
            "31 02 active Trading Ayton U 202 555-0143",
            "31 03 active Trading Beeton U 202 555-0143",
        ],
    ),
    "debezium": (
        """SELECT (valid_from AT TIME ZONE 'UTC')::date, (valid_to AT TIME ZONE 'UTC')::date,
                  email, notes, born, credit FROM dw.dim_customer""",
        [
            "2024-01-01 2024-02-01 mill@example.com Pays by cheque 1990-01-01 250.00",
            "2024-02-01 2024-03-01 mill@example.com Pays by cheque 1990-01-01 None",
        ],
    ),
    "shop-webhooks": (
        """SELECT order_id, sku, status, coupons, city, amount
           FROM dw.fact_order_line JOIN dw.dim_customer USING (customer_key)""",
        [
            "9007199254740993 POT paid SPRING, FIRST Ghent 19.90",
            "9007199254740993 TEA paid SPRING, FIRST Ghent 16.00",
        ],
    ),
    "fulfilment": (
        """SELECT order_id, status, customer_id, total, carrier, date_key, paid_at - placed_at,
                  shipped_at_key, delivered_at_key, hours_to_ship FROM dw.fact_fulfilment""",
        ["A-1 delivered C-7 37.9 Post 20240301 0:02:00 20240303 20240305 54"],
    ),
}


@pytest.mark.parametrize("is_reversed", [False, True])
@pytest.mark.parametrize("name", EXPECTED)
async def test_example(database, name, is_reversed):
    folder = ROOT / "examples" / name
    await database.migrate((folder / "model.toml").read_text())
    for path in sorted(folder.glob("*/*"), reverse=is_reversed):
        topic = path.stem.partition("-")[2]
        await database.load((path.parent.name, path.read_bytes()), routing_key=topic)
    query, rows = EXPECTED[name]
    assert await database.rows("SELECT reason FROM etl.reject") == []
    assert sorted(" ".join(map(str, row)) for row in await database.rows(query)) == rows
    assert not (await verify(database.connection, database.star)).findings
