"""`load` from queries: writing only what differs, --full, --incremental, --dry-run, the audit."""

import sqlite3
from contextlib import closing

import pytest

from starfeed.errors import ConfigError, StarfeedError
from starfeed.operations.backfill.query import Query
from starfeed.operations.backfill.watermark import Incremental
from tests.support.harness import customer, hour, order, product
from tests.support.loading import counts, replayed, stored
from tests.support.loading import load_fixture as load_fixture

QUERY = "SELECT * FROM people"
CONTROL_TABLES = ("etl.load", "etl.batch", "etl.batch_table", "etl.change", "etl.reject")


@pytest.fixture(params=["postgresql", "sqlite"])
async def source(request, warehouse, tmp_path):
    """A function that runs SQL in a source with ten people, and the options that read them."""
    path = tmp_path / "source.db"

    async def execute(sql):
        if request.param == "postgresql":
            await warehouse.connection.execute(sql)
        else:
            with closing(sqlite3.connect(path)) as connection:
                connection.executescript(sql)

    people = ", ".join(f"({n}, 'S{n}', 'C{n}', '2024-01-{n:02} 00:00:00')" for n in range(1, 11))
    await execute(
        f"""CREATE TABLE people (id integer, surname text, city text, changed timestamp);
            INSERT INTO people VALUES {people}"""
    )
    url = warehouse.url if request.param == "postgresql" else f"sqlite:///{path}"
    return execute, {"query": QUERY, "source_url": url}


async def test_only_the_rows_that_differ_are_written(warehouse, load, source):
    execute, options = source
    await warehouse.load(*(customer(n, 0, surname=f"S{n}", city=f"C{n}") for n in range(1, 6)))
    summary = await load("customer", at=hour(1), **options)
    assert counts(summary) == {"inserted": 5, "unchanged": 5}

    (before,) = await stored(warehouse, "dw.dim_customer")
    await execute("UPDATE people SET surname = NULL WHERE id IN (2, 7)")
    summary = await load("customer", at=hour(2), **options)
    assert counts(summary) == {"overwritten": 2, "unchanged": 8}
    (after,) = await stored(warehouse, "dw.dim_customer")
    assert (len(after), len(set(after) - set(before))) == (10, 2)
    nameless = "SELECT customer_id FROM dw.dim_customer WHERE surname IS NULL ORDER BY 1"
    assert await warehouse.rows(nameless) == [(2,), (7,)]


@pytest.mark.parametrize("column", ["id", "changed"])
async def test_a_row_that_commits_just_under_the_watermark_is_read(warehouse, load, source, column):
    execute, options = source
    options |= {"time": "changed", "incremental": column}
    await execute("DELETE FROM people WHERE id = 9")
    await load("customer", **options)
    await execute("INSERT INTO people VALUES (9, 'S', 'C', '2024-01-09 23:59:00')")
    assert counts(await load("customer", **options))["inserted"] == 1


async def test_each_file_has_its_own_watermark(warehouse, load, tmp_path):
    for name, row in (("north", "1,2024-06-01"), ("south", "2,2024-01-01")):
        (path := tmp_path / f"{name}.csv").write_text(f"id,updatedat\n{row}\n")
        assert counts(await load("customer", file=path, incremental="updatedat")) == {"inserted": 1}


@pytest.mark.parametrize("timing", [{"time": "modified"}, {"at": hour(900)}], ids=["time", "at"])
async def test_incremental_reads_all_lines_of_a_record_with_a_newer_one(
    warehouse, load, source, timing
):
    execute, options = source
    options |= {"query": "SELECT * FROM sales", "incremental": "modified"}
    lines = ", ".join(
        f"('A', 1, '2024-01-01', '{p}', 1, 1, '2024-01-0{n}')" for n, p in enumerate("PQR", 1)
    )
    await execute(
        f"""CREATE TABLE sales (id text, customerid integer, orderdate text, product text,
                quantity integer, unitprice integer, modified date);
            INSERT INTO sales VALUES {lines}, ('B', 1, '2024-01-01', 'P', 1, 1, '2024-01-09')"""
    )
    await load("order_line", **options, **timing)
    await execute("UPDATE sales SET quantity = 5, modified = '2024-01-20' WHERE product = 'Q'")
    await load("order_line", **options, **timing)
    sql = "SELECT product_code, quantity FROM dw.fact_order_line WHERE order_id = 'A' ORDER BY 1"
    assert await warehouse.rows(sql) == [("P", 1), ("Q", 5), ("R", 1)]


async def test_a_querys_values_are_the_sources_or_rejected(warehouse, load):
    await warehouse.load(product(at=0, list_price="9.99"))
    await load("product", query="SELECT 'P' AS code, 9.99::real AS list_price", at=hour(1))
    assert await warehouse.versions("list_price::text", "dim_product") == [("9.99", 0, None)]
    for kind, shown in (("date", ""), ("timestamp", " 10:00:00"), ("timestamptz", " 10:00:00+00")):
        query = f"SELECT 1 AS id, '12024-03-01 10:00+00'::{kind} AS signup_date"
        [reason] = (await load("customer", query=query, at=hour(1))).reasons
        assert f"'12024-03-01{shown}'" in reason
    query = """SELECT 1 AS id, interval '1 month' AS city, '{"a": 1.10}'::jsonb AS surname,
                   ARRAY['a', 'b'] AS country"""
    await load("customer", query=query, at=hour(1))
    assert await warehouse.versions("city, surname, country") == [
        ("1 mon", '{"a": 1.10}', '["a", "b"]', 1, None)
    ]


@pytest.mark.parametrize("column", ["id", "changed"])
async def test_incremental_reads_from_the_mark_on(warehouse, load, source, column):
    execute, options = source
    options |= {"time": "changed", "incremental": column, "look_back": 0}
    await load("customer", dry_run=True, **options)
    assert counts(await load("customer", **options)) == {"inserted": 10}
    await execute(
        """UPDATE people SET city = 'unseen' WHERE id = 1;
           INSERT INTO people VALUES (11, 'S', 'C', '2024-01-10 00:00:00'),
                                     (12, 'S', 'C', '2024-01-12 00:00:00')"""
    )
    assert counts(await load("customer", **options)) == {"inserted": 2, "unchanged": 1}
    assert counts(await load("customer", **options)) == {"unchanged": 1}


async def test_a_failed_query_names_the_cause(load, source):
    with pytest.raises(StarfeedError, match="nowhere"):
        await load("customer", at=hour(1), **source[1] | {"query": "SELECT * FROM nowhere"})


async def test_a_query_is_read_a_part_at_a_time(source):
    sql = """WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 50000)
             SELECT id FROM n"""
    query, first = Query(sql, Incremental("id", None)), []
    await query.stream(source[1]["source_url"], lambda _, rows: first.append(next(rows)))
    # The mark is the greatest value fetched so far.
    assert first == [(1, ["1"])] and query.watermark < 50_000


async def test_a_querys_rejects_name_their_row_and_replay(warehouse, load):
    query = "SELECT * FROM (VALUES ('1', 'a:b 5%'), ('x', 'B')) AS t(id, city);"
    summary = await load("customer", query=query, at=hour(1))
    assert summary.reasons[0].startswith("row 2: ")
    assert await replayed(warehouse, 1, corrected="id,city\n2,B") == [None]
    assert sorted(await warehouse.versions()) == [("B", 1, None), ("a:b 5%", 1, None)]


async def test_a_file_can_be_incremental(load):
    text = "id,city,updatedat\n1,A,2024-01-01\n2,B,2024-01-02\n"
    await load("customer", text, incremental="updatedat")
    text += "3,old,2024-01-01\n4,D,2024-01-03\n"
    summary = await load("customer", text, incremental="updatedat", look_back=0)
    assert counts(summary) == {"inserted": 1, "unchanged": 1}


async def test_full_ends_only_members_that_the_extract_should_have_had(warehouse, load):
    await warehouse.load(
        *(customer(n, 0, city=f"C{n}") for n in (1, 2, 3)), customer(4, 9, city="later")
    )
    text = "id,city,signup_date\n1,C1,\n2,C2,never\n"
    for _ in range(2):
        assert (await load("customer", text, at=hour(5), full=True, batch_size=2)).rejected == 1
        spans = [("C1", 0, None), ("C2", 0, None), ("C3", 0, 5), ("later", 9, None)]
        assert sorted(await warehouse.versions()) == spans


async def test_full_ends_nobody_if_a_rejected_row_could_be_anyone(warehouse, load):
    await warehouse.load(customer(1, 0, city="A"), customer(2, 0, city="B"))
    summary = await load("customer", "id,city\n1,A\n?,B\n", at=hour(5), full=True)
    assert sorted(await warehouse.versions()) == [("A", 0, None), ("B", 0, None)]
    assert any("ends no customer" in note for note in summary.notes)


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize(
    "empty",
    [
        {"text": ""},
        {"text": "id,city\n"},
        {"text": "<customers/>"},
        {"query": "SELECT 1 AS id WHERE false"},
    ],
)
async def test_full_refuses_an_empty_extract(warehouse, load, empty, dry_run):
    await warehouse.load(customer(1, 0, city="A"))
    with pytest.raises(StarfeedError, match=r"empty|has no"):
        await load("customer", at=hour(5), full=True, dry_run=dry_run, **empty)
    assert not warehouse.connection.is_in_transaction()
    assert await warehouse.versions() == [("A", 0, None)]


async def test_a_dry_run_tells_what_the_load_does_and_changes_nothing(warehouse, load):
    await warehouse.load(customer(1, 0, city="A"), customer(2, 0, city="B"))
    tables = ("dw.dim_customer", *CONTROL_TABLES)
    keys = "SELECT last_value FROM dw.dim_customer_customer_key_seq"
    before = await stored(warehouse, *tables), await warehouse.value(keys)
    job = {"text": "id,city\n1,X\n3,C\n3,C\n2,B,?\n", "at": hour(5), "full": True, "batch_size": 2}

    trial = await load("customer", dry_run=True, **job)
    assert (await stored(warehouse, *tables), await warehouse.value(keys)) == before
    shown = [(row["(row)"], row["city"]) for row in trial.difference["dim_customer"]]
    assert shown == [("changed", "A"), ("new", "X"), ("new", "C")]
    assert counts(trial) == counts(await load("customer", **job))


async def test_each_load_is_in_the_audit_tables(warehouse, load):
    summary = await load("customer", "id,city\n1,A\n2,B\nx,C\n", at=hour(1), batch_size=2)
    loads = "SELECT load_id, source, tables, finished_at >= started_at FROM etl.load"
    assert await warehouse.rows(loads) == [(summary.load_id, "extract", ["dim_customer"], True)]
    batches = """SELECT messages, rejects, coalesce(inserted, 0) FROM etl.batch
                 LEFT JOIN etl.batch_table USING (batch_id) WHERE load_id = $1 ORDER BY batch_id"""
    assert await warehouse.rows(batches, summary.load_id) == [(2, 0, 2), (1, 1, 0)]


@pytest.mark.parametrize("text", ["id,city\n1,A\n", customer(1, city="A")[1]])
async def test_rows_without_a_time_load_only_where_there_is_no_queue(warehouse, load, text):
    with pytest.raises(ConfigError, match="--at"):
        await load("customer", text)
    await warehouse.reset(
        """dimensions.customer = { record = "customer", key = ["id"], columns.id = {} }"""
    )
    assert counts(await load("customer", text)) == {"inserted": 1}
    assert counts(await load("customer", text)) == {"unchanged": 1}


async def test_full_brings_back_an_ended_member_whose_row_is_unchanged(warehouse, load):
    head, first, second = "id,city,updatedat,deleted\n", "1,A,2024-01-01,\n", "2,B,2024-01-01,\n"
    await load("customer", head + first + second, full=True, at=hour(1))
    await load("customer", head + first, full=True, at=hour(2))
    for _ in range(2):
        await load("customer", head + first + second, full=True, at=hour(3))
        assert await warehouse.versions(where="customer_id = 2") == [("B", 0, 2), ("B", 3, None)]
    await load("customer", head + first + "2,B,2024-01-01 04:00,true\n", full=True, at=hour(5))
    assert await warehouse.versions(where="customer_id = 2") == [("B", 0, 2), ("B", 3, 4)]


@pytest.mark.parametrize("source", ["file", "query"])
async def test_a_future_time_never_becomes_the_mark(warehouse, load, source):
    await warehouse.connection.execute(
        """CREATE TABLE old AS SELECT * FROM
           (VALUES (1, date '2024-01-01'), (2, '2204-01-01')) AS rows (id, updatedat)"""
    )
    for text in ("1,2024-01-01\n2,2204-01-01\n", "3,2024-02-01\n"):
        given = {"text": f"id,updatedat\n{text}"} if source == "file" else {"query": "TABLE old"}
        await load("customer", incremental="updatedat", **given)
        await warehouse.connection.execute("INSERT INTO old VALUES (3, '2024-02-01')")
        if source == "query" and text.startswith("1"):
            assert await warehouse.rows("SELECT customer_id FROM dw.dim_customer") == [(1,)]
    assert await warehouse.rows("SELECT customer_id FROM dw.dim_customer ORDER BY 1") == [
        (1,),
        (3,),
    ]


async def test_a_loaded_row_follows_an_older_message_that_an_untimed_one_moved(warehouse, load):
    await warehouse.load(customer(city="Signup"), customer(at=1, city="Moved"))
    await warehouse.load(order(1, 0, status="placed"), order(1, 0, at=1, status="paid"))
    await load("customer", "id,city\n1,Newer\n", at=hour(2))
    header = "id,customerid,orderdate,status,product,quantity,unitprice\n"
    await load("order_line", header + "1,1,2024-01-01,shipped,P,1,1\n", at=hour(2))
    assert await warehouse.value("SELECT city FROM dw.dim_customer_current") == "Newer"
    assert await warehouse.value("SELECT status FROM dw.fact_order_line") == "shipped"
