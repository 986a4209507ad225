"""The examples, through the real commands."""

import re
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

from tests.support.checkout import ROOT

EXAMPLES = ROOT / "examples"


def run_example(starfeed, name, queue):
    starfeed.set(model=EXAMPLES / name / "model.toml")
    starfeed("publish", queue, EXAMPLES / name / f"{queue}.xml")
    starfeed("run", "--drain")


def february(day, hour):
    return datetime(2024, 2, day, hour, tzinfo=UTC)


async def test_nested_orders(starfeed, database):
    run_example(starfeed, "nested-orders", "export")
    assert await database.rows(
        "SELECT customer_id, name, ship_city, bill_city FROM dw.dim_customer ORDER BY 1"
    ) == [("C-1", "Café Müller & Co", "Bonn", "Köln"), ("C-2", "Harbour Books", None, "Leith")]
    assert await database.rows(
        """SELECT order_id, line_number, date_key, ship_city, sku, amount
           FROM dw.fact_order_line JOIN dw.dim_customer USING (customer_key) ORDER BY 1, 2"""
    ) == [
        (101, 1, 20240301, "Bonn", "TEA", Decimal("9.00")),
        (101, 2, 20240301, "Bonn", "POT", Decimal("19.90")),
        (102, 1, 20240308, "Bonn", "TEA", Decimal("42.50")),
    ]


async def test_action_feed_and_its_history(starfeed, database):
    run_example(starfeed, "action-feed", "actions")
    assert await database.rows(
        """SELECT account_id, owner, tier, previous_tier, credit_limit, valid_from, valid_to
           FROM dw.dim_account ORDER BY account_id, valid_from"""
    ) == [
        (7, "North Mill", "basic", None, 1000, february(1, 8), february(5, 11)),
        (7, "North Mill", "premium", "basic", Decimal("2500.50"), february(5, 11), None),
        (8, "South Yard", "basic", None, None, february(1, 9), february(7, 16)),
    ]
    assert await database.value("SELECT sum(skipped) FROM etl.batch") == 1
    history = starfeed.json("history", "account", "007")
    assert [version["tier"] for version in history["versions"]] == ["basic", "premium"]
    limits = [Decimal(change["values"]["credit_limit"]) for change in history["changes"]]
    assert limits == [1000, 2000, Decimal("2500.5")]
    assert "no member with that key" in starfeed("history", "account", "9", code=1).stderr


async def test_product_snowflake(starfeed, database):
    run_example(starfeed, "product-snowflake", "catalog")
    assert await database.rows(
        """SELECT sku, p.name, price::text, current_price::text, c.name, d.name, d.is_inferred
           FROM dw.dim_product p JOIN dw.dim_category c USING (category_key)
           JOIN dw.dim_department d USING (department_key) ORDER BY sku, p.valid_from"""
    ) == [
        ("POT", "Teapot", "19.90", "19.90", "Tableware", "(not yet known)", True),
        ("TEA", "Green tea", "4.50", "4.90", "Hot drinks", "Food", False),
        ("TEA", "Green tea", "4.90", "4.90", "Hot drinks", "Food", False),
    ]


async def test_the_commands_of_the_examples_page(starfeed, database):
    steps = re.findall(r"```sh\n(.*?)```", (EXAMPLES / "README.md").read_text(), re.DOTALL)
    path = f"{Path(sys.executable).parent}:{starfeed.environment['PATH']}"
    environment = starfeed.environment | {"PATH": path}
    subprocess.run(["sh", "-ec", "".join(steps)], cwd=EXAMPLES.parent, env=environment, check=True)
    assert await database.value("SELECT sum(amount) FROM dw.fact_order_line") == 490
