"""What the star promises to those who read it: rising batch ids, removed rows, comments."""

import asyncio
import json
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from uuid import uuid4

import pytest

from starfeed.control.freshness import CaughtUp, note_caught_up
from starfeed.model.load import builtin_text
from tests.support.harness import customer, eventually, hour, order, product, xml
from tests.support.mending import numbered, pruned, reprocessed, retracted, undone
from tests.support.reader import Reader

MORE_TABLES = """
[facts.visit]
queue = "visit"
key = "id"
as_of = "at"
deleted = "gone"
columns = { id = {}, at = { type = "date" }, customer = { dimension = "customer" } }
[facts.rain]
queue = "rain"
key = "id"
as_of = "at"
deleted = "gone"
columns = { id = {}, at = { type = "date" } }
"""
# Holds a batch up as it writes the log, when it has its id and no lock on the star.
_HOLD = """
    CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        PERFORM pg_advisory_xact_lock(1) WHERE current_setting('application_name') = 'held';
        RETURN NULL; END $$;
    CREATE TRIGGER hold BEFORE INSERT ON etl.change EXECUTE FUNCTION hold();
    SELECT pg_advisory_lock(1)"""
_WAITING = """SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
              WHERE NOT granted AND datname = current_database()"""


def event(table, id=1, at="2024-01-01", **more):
    return table, xml(table, id=id, at=at, **more)


@pytest.mark.parametrize(
    ("earlier", "later", "waits"),
    [
        (customer(1, 2, city="B"), order(2, 1), True),
        (order(2, 1), customer(2, 1), True),
        (order(2, 1, customer=8), event("visit", 2, customer=9), True),
        (order(2, "2030-01-01"), event("rain", 2, "2031-01-01"), True),
        (order(1, 1, lines=[("P", 1, 1)], at=2), event("rain", gone="true"), True),
        (order(2, 1), event("visit", 2, customer=1), False),
        (customer(2, 1), event("rain", 2), False),
    ],
    ids=["re-pointing", "inferring", "both infer", "calendar", "removals", "sharing", "apart"],
)
async def test_a_later_batch_waits_only_if_they_write_one_table(database, earlier, later, waits):
    await database.migrate(builtin_text() + MORE_TABLES)
    await database.load(customer(1, 0), order(1, 3, lines=[("P", 1, 1)] * 2, at=1), event("rain"))
    await database.connection.execute(_HOLD)
    reader = Reader()
    async with AsyncExitStack() as stack:
        loading = []
        for name, message in (("held", earlier), ("free", later)):
            own = await stack.enter_async_context(database.beside())
            await own.connection.execute(f"SET application_name = {name}")
            loading.append(task := asyncio.create_task(own.load(message)))

            async def has_gone_as_far_as_it_can(task=task):
                return task.done() or await database.value(_WAITING) == len(loading)

            await eventually(has_gone_as_far_as_it_can)
        assert [each.done() for each in loading] == [False, not waits]
        await reader.poll(database.connection)
        await database.connection.execute("SELECT pg_advisory_unlock(1)")
        await asyncio.gather(*loading)
    await reader.assert_exact(database.connection)


async def removed(warehouse):
    rows = await warehouse.rows("SELECT table_name, row_key FROM dw.removed_row ORDER BY batch_id")
    return [(table, json.loads(key)) for table, key in rows]


async def test_a_reader_follows_every_way_in_which_a_row_goes_and_returns(warehouse):
    reader = Reader()

    async def follows(work):
        result = await work
        await reader.assert_exact(warehouse.connection)
        return result

    two = [("P", 1, 1)] * 2
    await follows(warehouse.load(customer(1, 1, city="A"), customer(1, 2, city="B"), product()))
    await follows(warehouse.load(order(1, 3, lines=two, at=1)))
    await follows(warehouse.load(customer(1, 2, city="A"), order(1, 3, at=2)))
    assert await removed(warehouse) == [
        ("dim_customer", {"customer_key": 2}),
        ("fact_order_line", {"order_id": "1", "line_number": 2}),
    ]
    await follows(warehouse.load(order(1, 3, lines=two, at=3)))
    numbers = await follows(numbered(warehouse, order(2, 3, customer=9), customer(3, 1)))
    await follows(undone(warehouse, await follows(retracted(warehouse, numbers))))
    await follows(
        warehouse.migrate(builtin_text().replace('"customerid"', '"id", required = false'))
    )
    await follows(reprocessed(warehouse))
    await follows(warehouse.migrate(builtin_text()))
    assert reader.removals == len(await removed(warehouse)) == 7

    moment = datetime.now(UTC)
    await warehouse.load(("order", xml("order", id=2, deleted="true")))
    assert (await pruned(warehouse, moment)).totals["removed_rows"] == 7
    assert await removed(warehouse) == [("fact_order_line", {"order_id": "2", "line_number": 1})]
    renamed = builtin_text().replace("facts.order_line", "facts.sale")
    await warehouse.migrate(renamed.replace("as_of =", 'was = "order_line"\nas_of ='))
    assert [table for table, _ in await removed(warehouse)] == ["fact_sale"]


async def test_a_row_that_goes_and_returns_in_one_batch_is_not_listed(warehouse, monkeypatch):
    await warehouse.load(order(1, 1, at=1))
    monkeypatch.setattr("starfeed.pipeline.apply.LIGHT", 20)  # Each record is applied alone.
    gone = "order", xml("order", id=1, deleted="true", updatedat=hour(2).isoformat())
    batch = await warehouse.load(gone, order(1, 1, at=3))
    assert batch.counts["fact_order_line"]["deleted"] == 1
    assert await warehouse.value("SELECT count(*) FROM dw.fact_order_line") == 1
    assert await removed(warehouse) == []


async def test_a_shared_queue_is_caught_up_once_all_its_consumers_are(warehouse):
    names = {name: uuid4() for name in "ABC"}
    for name, since, at, consumers, wanted in (
        ("A", 0, 10, 2, None),
        ("B", 0, 12, 2, 10),
        ("A", 0, 14, 2, 12),
        ("C", 15, 16, 2, 12),  # B crashed, and A may have the messages that it held at 14.
        ("A", 0, 18, 2, 16),
        ("A", 0, 20, 1, 20),
    ):
        report = CaughtUp(names[name], "order", hour(since), hour(at), consumers)
        await note_caught_up(warehouse.connection, warehouse.star, report)
        found = await warehouse.value("SELECT caught_up_at FROM dw.freshness WHERE queue = 'order'")
        assert found == hour(wanted)
    assert await warehouse.value("SELECT count(*) FROM etl.caught_up") == 1


async def comments(warehouse):
    return {
        (table, column): text
        for table, column, text in await warehouse.rows(
            """SELECT relname, attname, col_description(attrelid, attnum)
               FROM pg_class JOIN pg_attribute ON attrelid = oid AND attnum > 0 AND NOT attisdropped
               WHERE relnamespace = 'dw'::regnamespace AND relkind IN ('r', 'v')
               UNION SELECT relname, NULL, obj_description(oid, 'pg_class') FROM pg_class
               WHERE relnamespace = 'dw'::regnamespace AND relkind IN ('r', 'v')"""
        )
    }


async def test_descriptions_become_comments_and_follow_the_model(warehouse):
    own = {name for table in warehouse.star.tables.values() for name in table.all_fields}
    bare = {column for (_, column), text in (await comments(warehouse)).items() if not text}
    assert bare == {*own, "amount", None}

    await warehouse.connection.execute(
        """COMMENT ON COLUMN dw.dim_customer.valid_to IS 'Ours';
           COMMENT ON TABLE dw.dim_product IS 'Too'"""
    )
    described = (
        builtin_text()
        .replace("city = {", 'city = { description = "It\'s \\\\ home; $1", previous = true,')
        .replace("as_of =", 'description = "Sales"\nas_of =')
        .replace("amount = {", 'amount = { description = "Net",')
        .replace("customer = {", 'customer = { description = "Buyer",')
    )
    assert (await warehouse.migrate(described)).stale_queues == []
    assert await warehouse.migrate(described) is None
    wanted = {
        ("dim_customer", "city"): "It's \\ home; $1",
        ("dim_customer_current", "city"): "It's \\ home; $1",
        ("dim_customer", "previous_city"): "The last different value of city.",
        ("fact_order_line", None): "Sales",
        ("fact_order_line", "amount"): "Net",
        ("fact_order_line", "customer_key"): "Buyer",
        ("dim_customer", "valid_to"): "Ours",
        ("dim_product", None): "Too",
    }
    assert wanted.items() <= (await comments(warehouse)).items()

    # The view and the generated column are made again.
    remade = described.replace("gender = { scd = 1 }", "").replace("quantity * ", "2 * quantity * ")
    await warehouse.migrate(remade, allow_destructive=True)
    assert wanted.items() <= (await comments(warehouse)).items()
    await warehouse.migrate(builtin_text().replace("city = {", 'town = { was = "city",'))
    found = await comments(warehouse)
    assert found["dim_customer", "town"] is found["fact_order_line", None] is None
    assert found["fact_order_line", "customer_key"].startswith("The version at order_date")
