"""`load` from delimited text and XML: their forms, their rejects, and facts with lines."""

import re
from datetime import date
from decimal import Decimal

import pytest

from starfeed.cli.progress import progress
from starfeed.errors import StarfeedError
from starfeed.model.load import builtin_text
from starfeed.operations.backfill.job import Job, run_job
from starfeed.settings import Settings
from tests.support.harness import among, customer, hour, order
from tests.support.loading import counts, replayed, stored
from tests.support.loading import load_fixture as load_fixture

ITEMS = """
[dimensions.item]
record = "item"
key = ["item_id"]
[dimensions.item.columns]
item_id = { type = "bigint" }
name = {}
sold_on = { type = "date" }
price = { type = "numeric" }
"""
HEADER = "item_id,name,sold_on,price\n"
CLEAN = HEADER + '1,"Zoë, Jr",2024-01-31,1234.5\n2,,2024-03-04,1.125\n'
FORMS = {
    "clean": CLEAN,
    "semicolons": "item_id;name;sold_on;price\n1;Zoë, Jr;31.01.2024;1.234,5\n2;;04.03.2024;1,125\n",
    "tabs": "item_id\tname\tsold_on\tprice\n1\tZoë, Jr\t2024-01-31\t1234.5\n2\t\t2024-03-04\t1.125",
    "month first": HEADER + '1,"Zoë, Jr",1/31/2024,"1,234.50"\n2,,3/4/2024,1.125\n',
    "BOM": "\ufeff" + CLEAN,
    "UTF-16": CLEAN.encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "title": "Price list,,,\nAs of March\n\n" + CLEAN,
    "spellings": CLEAN.replace(HEADER, "Item ID, NAME ,SoldOn,Price\n"),
    "header again": CLEAN.replace("\n2,", f"\n{HEADER}2,"),
}
# The text, and what its refusal says.
UNCLEAR = [
    (HEADER + "1,A,03/04/2024,1\n", "format"),
    (HEADER + '1,A,,"1,234"\n', "format"),
    ("item_id;name;sold_on;price\n1;A;;1.234\n", "format"),
    (HEADER + "1,A,,9,99\n", "5 cells"),
    (HEADER + "1.23457E+11,A,,1\n", "cut short"),
    (HEADER + "1,A\0B,,1\n", "NUL character"),
    (HEADER + "1,NULL,,1\n", "--null"),
]
UNREADABLE = [
    (CLEAN.encode("cp1252"), "--encoding"),
    (HEADER + '1,"A,,1\n2,B,,1\n', "line 2"),
    ("code,name\n1,A\n", "item_id"),
    ("item_id,name,Name\n1,A,B\n", "both match"),
]
ORDERS = "id,customerid,orderdate,product,quantity,unitprice\n"
LINES = "SELECT order_id, line_number, product_code FROM dw.fact_order_line ORDER BY 1, 2"


async def test_every_form_loads_like_the_clean_file(warehouse, load):
    await warehouse.reset(ITEMS)
    await load("item", CLEAN)
    assert await warehouse.rows(
        "SELECT name, sold_on, price FROM dw.dim_item ORDER BY item_id"
    ) == [
        ("Zoë, Jr", date(2024, 1, 31), Decimal("1234.5")),
        (None, date(2024, 3, 4), Decimal("1.125")),
    ]
    jobs = {name: {"text": text} for name, text in FORMS.items()} | {
        "encoding": {"text": CLEAN.encode("cp1252"), "encoding": "cp1252"},
        "no header": {"text": CLEAN.removeprefix(HEADER), "columns": HEADER.strip().split(",")},
        "null": {"text": CLEAN.replace(",,", ",NULL,"), "null": ["NULL"]},
    }
    for name, job in jobs.items():
        assert counts(await load("item", **job), "dim_item") == {"unchanged": 2}, name


async def test_what_could_be_misread_is_refused_with_the_cause(warehouse, load):
    await warehouse.reset(ITEMS)
    for text, cause in UNCLEAR:
        (reason,) = (await load("item", text)).reasons
        assert reason.startswith("line 2: ") and cause in reason
    for text, cause in UNREADABLE:
        with pytest.raises(StarfeedError, match=cause):
            await load("item", text)
    assert await warehouse.value("SELECT count(*) FROM dw.dim_item") == 0


BAD_ROWS = 'Customers\nid,city,signup_date\n1,"two\nlines",\n\n2,B,never\n3,C,\n'
BAD_RECORDS = "\n".join(
    [
        "<all>",
        customer(1)[1],
        "",
        "",
        "",
        customer(2, signup_date="never")[1],
        customer(3)[1],
        "</all>",
    ]
)


@pytest.mark.parametrize(
    ("text", "corrected"),
    [(BAD_ROWS, "id,city\n2,B\n"), (BAD_RECORDS, customer(2, city="B")[1])],
    ids=["csv", "xml"],
)
async def test_a_reject_names_its_line_once_and_replays(warehouse, load, text, corrected):
    summary = await load("customer", text, at=hour(1))
    assert counts(summary) == {"inserted": 2, "rejected": 1}
    before = await stored(warehouse, "dw.dim_customer", "etl.change", "etl.reject")
    assert (await load("customer", text, at=hour(1))).rejected == 1
    assert await stored(warehouse, "dw.dim_customer", "etl.change", "etl.reject") == before

    reason = await warehouse.value("SELECT reason FROM etl.reject")
    assert reason.startswith("line 6: ") and "never" in reason
    assert await replayed(warehouse) == [reason]
    await warehouse.load(customer(2, 5, city="live"))
    assert await replayed(warehouse, 1, corrected=corrected) == [None]
    assert await warehouse.versions(where="customer_id = 2") == [("B", 1, 5), ("live", 5, None)]
    assert await warehouse.value("SELECT count(*) FROM etl.reject") == 0


async def test_a_row_that_postgresql_refuses_keeps_its_line_until_it_loads(warehouse, load):
    execute = warehouse.connection.execute
    await execute("ALTER TABLE dw.dim_customer ADD CONSTRAINT known CHECK (city <> 'B')")
    (reason,) = (await load("customer", "id,city\n1,A\n2,B\n", at=hour(1))).reasons
    assert reason.startswith("line 3: ")
    assert await replayed(warehouse) == [reason]
    await execute("ALTER TABLE dw.dim_customer DROP CONSTRAINT known")
    assert await replayed(warehouse) == [None]
    assert sorted(await warehouse.versions()) == [("A", 1, None), ("B", 1, None)]


async def test_lines_far_apart_are_one_record(warehouse, load):
    between = "".join(f"B{n},1,2024-01-01,P,1,1\n" for n in range(2100))
    text = f"{ORDERS}A,1,2024-01-01,Z,1,1\n{between}A,1,1 Jan 2024,Y,1,1\n"
    assert (await load("order_line", text, at=hour(1), batch_size=500)).rejected == 0
    lines = await warehouse.rows(LINES)
    assert (lines[:2], len(lines)) == ([("A", 1, "Z"), ("A", 2, "Y")], 2102)


async def test_a_bad_line_rejects_its_record_and_a_correction_may_split_it(warehouse, load):
    text = f"{ORDERS}A,1,2024-01-01,P,1,1\nB,1,2024-01-01,P,1,1\nA,1,2024-01-01,Q,many,1\n"
    assert (await load("order_line", text, at=hour(1))).rejected == 1
    assert await warehouse.rows(LINES) == [("B", 1, "P")]
    corrected = f"{ORDERS}A,1,2024-01-01,P,1,1\nC,1,2024-01-01,R,1,1\nA,1,2024-01-01,Q,2,1\n"
    assert await replayed(warehouse, 1, corrected=corrected) == [None]
    assert await warehouse.rows(LINES) == [
        ("A", 1, "P"),
        ("A", 2, "Q"),
        ("B", 1, "P"),
        ("C", 1, "R"),
    ]


@pytest.mark.parametrize(
    "bad",
    {
        "no key": "B,,2024-01-01,1,Q,1,1,",
        "only the line's cells": ",,,,Q,1,1,",
        "no time": "B,A,2024-01-01,1,Q,1,1,soon",
        "shifted": "B,x,A,2024-01-01,1,Q,1,1,2024-01-01",
        "cut short": "B,A",
    }.values(),
)
async def test_a_line_whose_key_or_time_is_unsure_rejects_its_whole_record(warehouse, load, bad):
    header = "status,id,orderdate,customerid,product,quantity,unitprice,updatedat\n"
    good = "B,A,2024-01-01,1,{},1,1,\n".format
    text = f"{header}B,Z,2024-01-02,2,P,1,1,\n{good('P')}{bad}\n{good('R')}"
    assert (await load("order_line", text, at=hour(1))).rejected == 1
    assert await warehouse.rows(LINES) == [("Z", 1, "P")]
    body = (await warehouse.value("SELECT body FROM etl.reject")).decode()
    assert await replayed(
        warehouse, 1, corrected=body.replace(f"\n{bad}\r\n", f"\n{good('Q')}")
    ) == [None]
    assert [code for *_, code in await warehouse.rows(LINES)] == [*"PQRP"]


async def test_all_unsure_lines_of_a_record_are_in_its_one_reject(warehouse, load):
    rows = [
        "A,1,2024-01-01,P,1,1",
        "A,1,2024-01-01,Q",
        ",1,2024-01-01,R,1,1",
        "B,2,2024-01-01,P,1,1",
    ]
    await load("order_line", ORDERS + "\n".join(rows), at=hour(1))
    [(body,)] = await warehouse.rows("SELECT body FROM etl.reject")
    assert body.decode().splitlines()[1:] == rows[:3]
    assert await warehouse.rows(LINES) == [("B", 1, "P")]


async def test_a_row_that_where_skips_needs_no_key(warehouse, load, monkeypatch):
    monkeypatch.setattr("starfeed.operations.backfill.grouping._MAX_STRAYS", 0)
    await warehouse.reset(builtin_text().replace("as_of =", 'where.product = "P"\nas_of ='))
    summary = await load(
        "order_line", f"{ORDERS}A,1,2024-01-01,P,1,1\n,,,Subtotal,1,1\n", at=hour(1)
    )
    assert (summary.skipped, await warehouse.rows(LINES)) == (1, [("A", 1, "P")])


async def test_bare_quotes_fuse_no_rows(warehouse, load):
    await warehouse.reset(ITEMS)
    rows = ['2\t"Big pipe\t1', "3\tNut\t2", '4\tRod 20"\t3', '5\t"the best" saw\t4']
    for some, line in ((rows[:3], 2), (rows[2:], 3)):
        with pytest.raises(StarfeedError, match=rf"line {line} .*--quote none"):
            await load("item", "\n".join(["item_id\tname\tprice", *some]))
    await load("item", "\n".join(["item_id\tname\tprice", *rows]), quote="none")
    await load("item", "item_id,name\n6,'a,\nb,c'\n", quote="'")
    names = await warehouse.rows("SELECT name FROM dw.dim_item ORDER BY item_id")
    assert names == [*((row.split("\t")[1],) for row in rows), ("a,\nb,c",)]


async def test_a_load_shows_how_far_it_is_and_its_rate(warehouse, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("starfeed.cli.progress._LINE_SECONDS", 0)
    (path := tmp_path / "people.csv").write_text("id\n" + "\n".join(map(str, range(4096))))
    with progress() as tell:
        job = Job(["customer"], path, at=hour(1))
        await run_job(warehouse.connection, warehouse.star, Settings(), job, tell)
    assert re.search(r"Loading records: 3,07\d of 4,09\d, [\d,]+ a second", capsys.readouterr().err)


async def test_null_may_be_given_twice(warehouse, starfeed):
    flags = "--file", "-", "--at", "2024-01-01", "--null", "n/a", "--null", "?"
    starfeed("load", "customer", *flags, input="id,city\n1,n/a\n2,?\n")
    assert await warehouse.versions() == [(None, 0, None)] * 2


@pytest.mark.parametrize(
    "text",
    ["kind,item_id,name,price\nD,1,A,1\nT,1\n", "item_id,name,price,kind\n1,A,1,D\nTotal,1\n"],
)
async def test_a_trailer_that_where_excludes_is_skipped(warehouse, load, text):
    await warehouse.reset(ITEMS.replace("key =", 'where = { kind = "D" }\nkey ='))
    summary = await load("item", text, full=True)
    assert (counts(summary, "dim_item"), summary.skipped) == ({"inserted": 1}, 1)
    assert (await load("item", "item_id,name,price,kind\n2,B,D\n")).rejected == 1


async def test_a_reject_counts_only_for_its_own_table(load):
    text = among(customer(1, 1), order(1, 1, "nobody", at=1))[1]
    summary = await load("customer order_line", text)
    assert (counts(summary), counts(summary, "fact_order_line")) == (
        {"inserted": 1},
        {"rejected": 1},
    )


async def test_one_file_feeds_several_tables(warehouse, load):
    text = among(order("A", 2), customer(1, 0, city="X"))[1]
    await load("order_line customer", text, at=hour(3))
    joined = "SELECT city FROM dw.fact_order_line JOIN dw.dim_customer USING (customer_key)"
    assert await warehouse.rows(joined) == [("X",)]


ENVELOPED = """
[dimensions.item]
record = "item"
key = ["id"]
where = { "../@action" = ["NEW"] }
[dimensions.item.columns]
id = { type = "integer" }
shop = { from = "../../../shop" }
region = { from = "../../../@region" }
"""


def shop(name, ids, shop_first=True):
    padding = "." * 900
    items = "".join(
        f'<change action="{"NEW" if n % 2 else "OLD"}"><item id="{n}"/><!--{padding}--></change>\n'
        for n in ids
    )
    parts = [f"<shop>{name}</shop>", f"<changes>{items}</changes>"]
    return f'<batch region="r{name}">{"".join(parts if shop_first else parts[::-1])}</batch>'


async def test_xml_beyond_the_window_keeps_its_envelopes(warehouse, load):
    await warehouse.reset(ENVELOPED)
    shops = (
        shop("a", range(2000)) + shop("b", range(2000, 2010), False) + shop("c", range(3000, 5000))
    )
    summary = await load("item", f'<export xmlns="urn:shop">{shops}</export>')
    assert (summary.skipped, summary.rejected) == (2005, 0)
    assert await warehouse.rows(
        "SELECT shop, region, count(*), min(id), max(id) FROM dw.dim_item GROUP BY 1, 2 ORDER BY 1"
    ) == [("a", "ra", 1000, 1, 1999), ("b", "rb", 5, 2001, 2009), ("c", "rc", 1000, 3001, 4999)]


async def test_xml_that_climbs_to_what_comes_far_later_is_refused(warehouse, load):
    await warehouse.reset(ENVELOPED)
    with pytest.raises(StarfeedError, match="<shop>"):
        await load("item", shop("a", range(2000), shop_first=False))
    assert await warehouse.value("SELECT count(*) FROM dw.dim_item") == 0


async def test_a_rejected_record_keeps_what_it_climbs_to(warehouse, load):
    await warehouse.reset(ENVELOPED)
    await load("item", shop("a", range(2000)).replace('id="1999"', 'id="x"'))
    body = (await warehouse.value("SELECT body FROM etl.reject")).decode()
    assert await replayed(warehouse, 1, corrected=body.replace('"x"', '"1999"')) == [None]
    assert await warehouse.rows("SELECT shop, region FROM dw.dim_item WHERE id = 1999") == [
        ("a", "ra")
    ]


@pytest.mark.parametrize(
    "record",
    [
        "<customer>\r\n <id>x</id>\r\n</customer>",
        "<customer><id>x</id></customer>",
        "<customer>\n <id>x</id>\n</customer>",
        '<customer id="x"/>',
    ],
)
async def test_xml_lines_are_counted_past_65535(load, record):
    text = "<all>" + "\n" * 69_999 + record + "\n\n</all>"
    (reason,) = (await load("customer", text, at=hour(1))).reasons
    assert reason.startswith("line 70000: ")


async def test_an_undefined_entity_in_an_xml_file_is_named_with_its_line(load):
    text = "<all>\n<customer><id>1</id><city>&nbsp;</city></customer></all>"
    with pytest.raises(StarfeedError, match="'nbsp' not defined, line 2"):
        await load("customer", text, at=hour(1))
