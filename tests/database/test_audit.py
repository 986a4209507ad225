"""Each transaction is on record, each row says which ones wrote it, and no other row is written."""

from tests.support.harness import customer, hour, order, product
from tests.support.loading import load_fixture as load_fixture
from tests.support.loading import replayed

TABLES = ("dim_customer", "dim_product", "fact_order_line", "dim_date")


async def commit(warehouse, *messages, **properties):
    """Loads one batch, and gives the id that etl.batch has for it."""
    await warehouse.load(*messages, **properties)
    return await warehouse.value("SELECT max(batch_id) FROM etl.batch")


async def counts(warehouse, *messages):
    """Loads one batch, and gives its counts other than 0, by table."""
    sql = "SELECT * FROM etl.batch_table WHERE batch_id = $1"
    rows = await warehouse.connection.fetch(sql, await commit(warehouse, *messages))
    return {
        row["table_name"]: {
            name: count
            for name, count in row.items()
            if count and name not in ("batch_id", "table_name")
        }
        for row in rows
    }


async def writers(warehouse):
    """For each table, where each row is and which transaction wrote it."""
    sql = "SELECT ctid, xmin FROM dw.{}"
    return {table: set(await warehouse.rows(sql.format(table))) for table in TABLES}


async def test_a_batch_row_counts_messages_repeats_and_rejects(warehouse):
    good = customer(at=1, city="A")
    first = await commit(warehouse, good, good, ("customer", "<customer>"), message_id="m")
    second = await commit(warehouse, order(1, 1))
    assert await warehouse.rows(
        """SELECT batch_id, source, messages, repeats, rejects,
                  started_at BETWEEN now() - interval '1 min' AND finished_at
           FROM etl.batch ORDER BY 1"""
    ) == [(first, "customer", 3, 1, 1, True), (second, "order", 1, 0, 0, True)]
    assert await warehouse.rows(
        "SELECT batch_id, queue, body, properties::jsonb ->> 'message_id' FROM etl.reject"
    ) == [(first, "customer", b"<customer>", "m")]


async def test_each_entry_of_the_log_names_its_message_or_its_load(warehouse, load):
    first = await commit(warehouse, customer(1, 1), ("customer", "<"), customer(2, 1))
    second = await commit(warehouse, order(1, 1))
    summary = await load("customer", "id\n3\n4\n", at=hour(1))
    await replayed(warehouse, corrected=customer(5, 1)[1])
    assert await warehouse.rows(
        """SELECT table_name, business_key, message_number, load_id, load_row FROM etl.change
           ORDER BY 3, 5"""
    ) == [
        ("dim_customer", "1", first * 100_000 + 1, None, None),
        ("dim_customer", "5", first * 100_000 + 2, None, None),
        ("dim_customer", "2", first * 100_000 + 3, None, None),
        ("fact_order_line", "1", second * 100_000 + 1, None, None),
        ("dim_customer", "3", None, summary.load_id, 1),
        ("dim_customer", "4", None, summary.load_id, 2),
    ]


async def test_a_batch_counts_what_it_did_to_each_table(warehouse):
    assert await counts(warehouse, customer(1, 1, city="A"), customer(2, 1, city="A")) == {
        "dim_customer": {"inserted": 2}
    }
    assert await counts(warehouse, order(1, 6, lines=[("P", 1, 1), ("Q", 1, 1)], at=1)) == {
        "fact_order_line": {"inserted": 2},
        "dim_product": {"inferred": 2},
        "dim_date": {"inserted": 366},
    }
    assert await counts(warehouse, customer(1, 5, city="B")) == {
        "dim_customer": {"versioned": 1, "closed": 1},
        "fact_order_line": {"repointed": 2},
    }
    assert await counts(warehouse, customer(1, 7, surname="New")) == {
        "dim_customer": {"overwritten": 2}
    }
    assert await counts(warehouse, customer(1, 8, city="B"), customer(1, 2, city="A")) == {
        "dim_customer": {"unchanged": 2, "late": 1}
    }
    assert await counts(warehouse, order(1, 6, at=2, deleted="true")) == {
        "fact_order_line": {"deleted": 2}
    }


async def test_rows_name_the_batches_that_inserted_and_last_updated_them(warehouse):
    async def tags(table):
        sql = f"SELECT DISTINCT inserted_batch_id, updated_batch_id FROM dw.{table}"
        return set(await warehouse.rows(sql))

    signed_up = await commit(warehouse, customer(at=1, city="A"))
    ordered = await commit(warehouse, order(1, 6))
    for table in TABLES[1:]:
        assert await tags(table) == {(ordered, ordered)}
    moved = await commit(warehouse, customer(at=5, city="B"))
    assert await tags("dim_customer") == {(signed_up, moved), (moved, moved)}
    assert await tags("fact_order_line") == {(ordered, moved)}
    renamed = await commit(warehouse, customer(at=7, surname="New"))
    assert await tags("dim_customer") == {(signed_up, renamed), (moved, renamed)}
    filled = await commit(warehouse, product(at=1, name="Pen"))
    assert await tags("dim_product") == {(ordered, filled)}


async def test_rows_that_do_not_change_are_not_rewritten(warehouse):
    messages = [
        customer(at=1, city="A", surname="S", signupdate="2020-01-01"),
        customer(at=5, city="B"),
        customer(at=9, city="C"),
        product(at=1, listprice="60"),
        order(1, 2, at=2),
        order(2, 10, at=2),
    ]
    await warehouse.load(*messages)
    before = await writers(warehouse)
    for idle in (
        *messages,
        customer(at=10, city="C", surname="S"),
        customer(at=3, city="A", surname="S"),
        customer(at=0.5, deleted="true"),
        customer(at=11, signupdate="2021-01-01"),
        product(at=2, listprice="60.00"),
        order(1, 2, at=1, status="older"),
        order(1, 2, at=3),
    ):
        await warehouse.load(idle)
        assert await writers(warehouse) == before, idle
    # This splits B, and so leaves A, C and both orders alone.
    await warehouse.load(customer(at=7, city="D"))
    after = await writers(warehouse)
    assert len(before.pop("dim_customer") & after.pop("dim_customer")) == 2
    assert after == before


async def test_unread_elements_are_counted(warehouse):
    await warehouse.load(customer(1, phone="1"), customer(2, phone="2", fax="3"))
    await warehouse.load(customer(3, phone="4"), customer("bad", phone="5"))
    assert await warehouse.rows("SELECT queue, path, count FROM etl.unread ORDER BY 2") == [
        ("customer", "customer/fax", 1),
        ("customer", "customer/phone", 3),
    ]
