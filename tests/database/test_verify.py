"""`verify` passes clean tables, and names the rows of each kind of damage."""

import pytest

from starfeed.operations.verify.rules import verify
from tests.support.harness import customer, eventually, order, product

CUSTOMER, FACT = "dw.dim_customer", "dw.fact_order_line"
LINE = "order_id=1, line_number=2"
FIRST, INFERRED = "customer_key=1, customer_id=1", "customer_key=4, customer_id=9"
SECOND_LINE = "WHERE order_id = '1' AND line_number = 2"
ADD_VERSION = f"""INSERT INTO {CUSTOMER} (customer_key, customer_id, valid_from, valid_to,
    is_current, is_inferred, inserted_batch_id, updated_batch_id)
    VALUES (99, {{}}, '2020-01-01', '2021-01-01', false, false, 1, 1)"""
DROP_CHECKS = f"""DO $$ DECLARE name text; BEGIN
    FOR name IN SELECT conname FROM pg_constraint
        WHERE conrelid = '{CUSTOMER}'::regclass AND contype = 'c'
    LOOP EXECUTE format('ALTER TABLE {CUSTOMER} DROP CONSTRAINT %I', name); END LOOP; END $$"""

# (rule, the row that is named, the damage)
DAMAGE = [
    ("wrong key", LINE, f"UPDATE {FACT} SET customer_key = 2 {SECOND_LINE}"),
    ("wrong key", LINE, f"UPDATE {FACT} SET product_key = NULL {SECOND_LINE}"),
    ("wrong key", LINE, f"UPDATE {FACT} SET date_key = 20240505 {SECOND_LINE}"),
    ("wrong key", FIRST, "UPDATE etl.change SET pinned_key = 50 WHERE \"values\"->>'city' = 'A'"),
    ("dangling key", "order_id=2, line_number=1", f"DELETE FROM {CUSTOMER} WHERE is_inferred"),
    ("dangling key", LINE, "DELETE FROM dw.dim_date"),
    ("unknown batch", LINE, f"UPDATE {FACT} SET updated_batch_id = 999 {SECOND_LINE}"),
    ("wrong day", "date_key=20240229", "UPDATE dw.dim_date SET day = 1 WHERE date_key = 20240229"),
    ("partial year", "year=2024", "DELETE FROM dw.dim_date WHERE date_key = 20240229"),
    ("wrong flag", FIRST, f"{DROP_CHECKS}; UPDATE {CUSTOMER} SET valid_to = NULL WHERE city = 'A'"),
    ("wrong placeholder", INFERRED, f"UPDATE {CUSTOMER} SET city = 'X' WHERE is_inferred"),
    ("wrong span", FIRST, f"UPDATE {CUSTOMER} SET valid_to = '2030-01-01' WHERE city = 'A'"),
    ("wrong value", FIRST, f"UPDATE {CUSTOMER} SET surname = 'X' WHERE city = 'A'"),
    ("wrong value", LINE, f"UPDATE {FACT} SET unit_price = 2.01 {SECOND_LINE}"),
    ("wrong value", LINE, f"UPDATE {FACT} SET status = 'X' WHERE order_id = '1'"),
    ("missing version", "customer_id=1", f"DELETE FROM {CUSTOMER} WHERE city = 'B'"),
    ("extra version", "customer_key=99, customer_id=1", ADD_VERSION.format(1)),
    ("extra version", FIRST, f"UPDATE {CUSTOMER} SET is_inferred = true WHERE city = 'A'"),
    ("stray row", "customer_id=7, customer_key=99", ADD_VERSION.format(7)),
    ("stray row", "order_id=2", "DELETE FROM etl.change WHERE business_key = '2'"),
    ("not erased", "member=1", "INSERT INTO etl.erased VALUES ('dim_customer', '1')"),
    ("wrong lines", "order_id=1", f"DELETE FROM {FACT} {SECOND_LINE}"),
    ("wrong lines", "order_id=1", f"UPDATE {FACT} SET status = 'X' {SECOND_LINE}"),
    ("wrong lines", "order_id=1", f"UPDATE {FACT} SET line_number = 0 WHERE line_number = 1"),
    ("wrong lines", "order_id=3", f"UPDATE {FACT} SET order_id = '3' WHERE order_id = '2'"),
]


async def fill(warehouse):
    await warehouse.load(customer(at=1, city="A", surname="S"), customer(at=5, city="B"))
    await warehouse.load(customer(2, at=1), customer(2, at=2, deleted="true"), product())
    await warehouse.load(order(1, 2, lines=[("P", 1, 1), ("Q", 2, 2)]), order(2, 2, customer=9))
    await warehouse.load(order(3, 2), order(3, 2, deleted="true"))


async def findings(warehouse):
    return (await verify(warehouse.connection, warehouse.star)).findings


@pytest.mark.parametrize(("rule", "row", "damage"), DAMAGE, ids=[each[0] for each in DAMAGE])
async def test_damage_is_found_and_its_row_named(warehouse, rule, row, damage):
    await fill(warehouse)
    await warehouse.connection.execute(damage)
    assert (rule, row) in [(each["rule"], each["row"]) for each in await findings(warehouse)]


async def test_the_command_counts_every_broken_row_and_names_the_first(warehouse, starfeed):
    await fill(warehouse)
    await warehouse.load(*(customer(n, city="Z") for n in range(100, 130)))
    assert "Every rule holds" in starfeed("verify").stdout
    await warehouse.connection.execute(f"UPDATE {CUSTOMER} SET city = 'Y' WHERE city = 'Z'")
    report = starfeed.json("verify", code=1)
    assert report["broken"] == [{"table": "dim_customer", "rule": "wrong value", "rows": 30}]
    assert len(report["findings"]) == 20
    assert report["findings"][0]["detail"] == "its changes give another city"


async def test_clean_tables_pass_beside_a_running_worker(warehouse, starfeed):
    starfeed.set(batch_size=5)
    await eventually(starfeed.start().is_ready)
    # The changes run backwards in time, so each one re-points facts.
    changes = [customer(n % 7, at=300 - n, city=n) for n in range(300)]
    starfeed.publish(*changes, *(order(n, n, n % 9) for n in range(300)))
    sizes = set()

    async def is_clean_and_complete():
        verdict = await verify(warehouse.connection, warehouse.star)
        assert verdict.findings == []
        sizes.add(size := (verdict.rows["dim_customer"], verdict.rows["fact_order_line"]))
        return size == (302, 300)

    await eventually(is_clean_and_complete)
    assert len(sizes) > 1
