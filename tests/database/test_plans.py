"""A batch finds its rows through indexes, so that its cost doesn't grow with the tables."""

import json
import re

import pytest

from starfeed.control.batch import INDEXED_PLANS
from tests.support.harness import customer, order

MEMBERS = 3000
# The column by which each growing table must be entered, besides any that all its rows share.
ENTRIES = {
    "dim_customer": "customer_key|customer_id",
    "fact_order_line": "order_id|customer_key.*order_date",
    "change": "business_key",
    "message_id": "id",
}


def scans(node):
    if "Scan" in node["Node Type"] and node.get("Relation Name") in ENTRIES:
        yield node
    for child in node.get("Plans", ()):
        yield from scans(child)


@pytest.mark.parametrize("statistics", ["none", "from when it was empty", "fresh"])
async def test_every_statement_of_a_batch_uses_an_index(warehouse, statistics):
    connection = warehouse.connection
    if statistics == "from when it was empty":
        await connection.execute("ANALYZE")
    await warehouse.load(
        *(customer(n, at, city=at, surname="Old") for n in range(MEMBERS) for at in (1, 5)),
        *(order(n, 8, customer=n, at=1) for n in range(MEMBERS)),
    )
    if statistics == "fresh":
        await connection.execute("ANALYZE")

    statements = await warehouse.statements(
        *(customer(n, 7, city="next") for n in range(100)),
        *(customer(n, 7, surname="New") for n in range(100, 200)),
        *(customer(n, 3, city="late") for n in range(200, 300)),
        *(customer(n, 5, city=1) for n in range(300, 400)),
        *(order(n, 2, customer=n, at=2) for n in range(100)),
        *(order(-n, 2, customer=-n) for n in range(1, 100)),
        message_id="reused",
    )

    entered = set()
    async with connection.transaction():
        await connection.execute(INDEXED_PLANS)
        for statement in statements:
            if statement.args:
                sql = f"EXPLAIN (FORMAT JSON) {statement.query}"
                (plan,) = json.loads(await connection.fetchval(sql, *statement.args))
                for scan in scans(plan["Plan"]):
                    table, condition = scan["Relation Name"], scan.get("Index Cond", "")
                    assert re.search(rf"\b({ENTRIES[table]})\b", condition), statement.query
                    entered.add(table)
    assert entered == set(ENTRIES)
