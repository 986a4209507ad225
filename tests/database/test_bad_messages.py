"""A bad message is rejected with its reason and its bytes, and its neighbours load in order."""

import pytest

from starfeed.model.load import builtin_text
from starfeed.operations.verify.rules import verify
from tests.support.harness import among, customer, order, product, xml

LAUGHS = "<!ENTITY e0 'ha'>" + "".join(f"<!ENTITY e{n + 1} '{f'&e{n};' * 10}'>" for n in range(10))


def with_city(prolog, city):
    return prolog + customer(city=city)[1]


# (body, kind, a part of the reason)
BAD_CUSTOMERS = [
    ("<customer><id>1</id>", "malformed", "line 1"),
    (with_city("", "B&Q"), "malformed", "line 1"),
    ('{"id": 1}', "malformed", 'format = "json"'),
    ("", "empty", "publish an XML or JSON document"),
    (" \n", "empty", "publish an XML or JSON document"),
    (bytes(range(256)), "malformed", "not well-formed XML"),
    (with_city("", "Köln").encode("latin1"), "malformed", "set the queue's encoding"),
    (with_city("<?xml version='1.0' encoding='utf-16'?>", "A"), "malformed", 'encoding = "utf-8"'),
    (customer(**{"n" * 20_000: 1})[1], "too_large", "name or namespace"),
    (f"<customer id='1' {'n' * 20_000}=''/>", "too_large", "name or namespace"),
    (f"<customer id='1' xmlns='urn:{'n' * 20_000}'/>", "too_large", "name or namespace"),
    (with_city(f"<!DOCTYPE a [{'<!ELEMENT a ANY>' * 5000}]>", "A"), "too_large", "remove the DTD"),
    ("<a>" * 63 + customer()[1] + "</a>" * 63, "too_deep", "STARFEED_MAX_DEPTH"),
    ("<a>" * 100_000 + "</a>" * 100_000, "too_deep", "STARFEED_MAX_DEPTH"),
    (with_city("<!DOCTYPE customer [<!ENTITY e 'x'>]>", "&e;"), "entities", "expand them"),
    (with_city(f"<!DOCTYPE customer [{LAUGHS}]>", "&e10;"), "entities", "expand them"),
    (with_city("<!DOCTYPE customer [<!ENTITY e '&e;'>]>", "&e;"), "entities", "expand them"),
    ("<client><id>1</id></client>", "no_record", "no <customer> element"),
    ("<customer><city>A</city></customer>", "missing_value", "customer ?: id is missing"),
    (customer("one")[1], "bad_value", "id 'one' is not a number"),
    (customer(2**63)[1], "bad_value", "out of range for bigint"),
    (customer(signupdate="03/04/2024")[1], "bad_value", "customer 1: signup_date '03/04/2024'"),
    (customer(deleted="perhaps")[1], "bad_value", "deleted 'perhaps'"),
    (customer(city="<a>1</a>")[1], "bad_value", "city holds elements"),
    (customer(city="A", City="B")[1], "bad_value", "both 'A' and 'B'"),
    (customer(updatedat="2999-01-01T00:00:00Z")[1], "future_time", "max_future"),
    (among(customer(2), customer("x"))[1], "bad_value", "customer x: id"),
]


async def rejects(warehouse):
    return await warehouse.rows("SELECT kind, reason, body FROM etl.reject ORDER BY reject_id")


async def assert_rejected(warehouse, expected):
    for (kind, reason, stored), (body, wanted, part) in zip(
        await rejects(warehouse), expected, strict=True
    ):
        assert (kind, part in reason) == (wanted, True), reason
        assert stored == (body if isinstance(body, bytes) else body.encode())
    assert (await verify(warehouse.connection, warehouse.star)).findings == []


async def test_the_worker_rejects_each_bad_message_and_loads_those_between(warehouse, starfeed):
    starfeed("migrate")
    cities = [str(number) for number in range(len(BAD_CUSTOMERS))]
    messages = []
    for city, (body, _, _) in zip(cities, BAD_CUSTOMERS, strict=True):
        messages += [("customer", body), customer(city=city)]
    starfeed.publish(*messages)
    starfeed("run", "--drain")
    await assert_rejected(warehouse, BAD_CUSTOMERS)
    assert [city for city, *_ in await warehouse.versions()] == cities
    assert starfeed.waiting("customer") == 0


async def test_the_limits_are_exact(warehouse):
    deepest = "<a>" * 62 + customer(1)[1] + "</a>" * 62
    largest = customer(2)[1].ljust(2**24)
    await warehouse.load(*(("customer", body) for body in (deepest, largest + " ", largest)))
    long_key, long_reference = product("é" * 501), order(1, 1, lines=[("é" * 501, 1, 1)])
    await warehouse.load(product("é" * 500), long_key, long_reference)
    await assert_rejected(
        warehouse,
        [
            (largest + " ", "too_large", "16,777,217 bytes"),
            (long_key[1], "key_too_long", "code makes a key of more than 1,000 bytes"),
            (long_reference[1], "key_too_long", "(line 1)"),
        ],
    )
    assert await warehouse.rows("SELECT customer_id FROM dw.dim_customer ORDER BY 1") == [
        (1,),
        (2,),
    ]
    assert await warehouse.rows("SELECT product_code FROM dw.dim_product") == [("é" * 500,)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
async def test_a_large_message_with_a_short_prolog_loads(warehouse, encoding):
    body = with_city("<!-- sent by the shop --><!DOCTYPE customer>", "é" * 100_000)
    await warehouse.load(("customer", body.encode(encoding)))
    assert await warehouse.rows("SELECT length(city) FROM dw.dim_customer") == [(100_000,)]


async def test_bad_orders(warehouse):
    twins = among(order(1, 1, status="a"), order(1, 1, status="b"))[1]
    swollen = order(1, 1, lines=[("P", 1, 1)] * 200, status="x" * 2**20)[1]
    bad = [
        (order(1, 1, lines=[])[1], "no_lines", "send it as deleted"),
        (order(1, 1, lines=[("P", 1, 1), ("P", 1.5, 1)])[1], "bad_value", "whole number (line 2)"),
        (twins, "duplicate_key", "order_id is not unique"),
        (swollen, "too_large", "repeat the values that they share"),
    ]
    await warehouse.load(*(("order", body) for body, _, _ in bad), order(2, 1))
    await assert_rejected(warehouse, bad)
    assert await warehouse.rows("SELECT order_id FROM dw.fact_order_line") == [("2",)]


async def test_no_file_is_read_for_an_entity_or_a_dtd(warehouse, tmp_path):
    # The parser would fail on this text, so reading it would show as `malformed`.
    file = tmp_path / "private"
    file.write_text("<private text")
    uri = file.as_uri()
    bodies = [
        with_city(f"<!DOCTYPE customer [<!ENTITY e SYSTEM '{uri}'>]>", "&e;"),
        with_city(f"<!DOCTYPE customer [<!ENTITY % p SYSTEM '{uri}'> %p;]>", "A"),
        with_city(f"<!DOCTYPE customer SYSTEM '{uri}'>", "&e;"),
    ]
    bodies.append(bodies[0].encode("utf-16"))
    unused = with_city(f"<!DOCTYPE customer SYSTEM '{uri}'>", "A")
    await warehouse.load(*(("customer", body) for body in [*bodies, unused]))
    await assert_rejected(warehouse, [(body, "entities", "never loaded") for body in bodies])
    assert [city for city, *_ in await warehouse.versions()] == ["A"]


async def test_a_declared_encoding_hides_no_entity(warehouse):
    prolog = "<?xml version='1.0' encoding='UTF-7'?><+ACE-DOCTYPE customer [<+ACE-ENTITY e 'x'>]>"
    await warehouse.load(("customer", prolog + "<customer id='1' city='&e;'/>"))
    assert len(await rejects(warehouse)) == 1
    assert await warehouse.versions() == []


EDGES = ["0001-01-01", "0001-01-01T00:00:00Z", "0001-01-01T00:00:01Z", "0001-01-01T00:00:00+14:00"]
EDGES += ["9999-12-31", "9999-12-31T23:59:59Z", "9999-12-31T23:59:59.999999Z"]
EDGES += ["9999-12-31T23:59:59-12:00", "0001-01-03", "9999-12-29"]


@pytest.mark.parametrize("zone", ["UTC", "Pacific/Kiritimati", "America/Los_Angeles"])
@pytest.mark.parametrize(("as_of", "signup"), [("timestamptz", "date"), ("date", "timestamptz")])
async def test_the_ends_of_the_calendar_load_or_are_rejected(database, zone, as_of, signup):
    model = builtin_text().replace('"UTC"', f'"{zone}"')
    model = model.replace(
        'order_date = { type = "timestamptz"', f'order_date = {{ type = "{as_of}"'
    )
    model = model.replace('{ type = "date", scd', f'{{ type = "{signup}", date_key = true, scd')
    await database.migrate(model)
    for city in "AB":  # the second round reads back what the first stored
        messages = []
        for n, edge in enumerate(EDGES):
            messages += [customer(n, updatedat=edge, city=city), customer(n, city=city * 2)]
            messages += [customer(n, signupdate=edge), order(n, edge, n, status=city)]
            messages.append(order(f"timed{n}", 1, n, updatedat=edge))
        await database.load(*messages)
    assert {kind for kind, _, _ in await rejects(database)} == {"bad_value", "future_time"}
    assert (await verify(database.connection, database.star)).findings == []
    days = await database.rows("SELECT date_key FROM dw.fact_order_line")
    assert {(10103,), (99991229,)} <= set(days)


GENERATED = """
each = { type = "numeric", sql = "unit_price / quantity" }
square = { type = "integer", sql = "quantity * quantity" }
"""


async def test_a_generated_column_that_fails_rejects_only_its_message(database):
    await database.migrate(builtin_text() + GENERATED)
    zero, huge = order(2, 1, 2, [("P", 1, 1), ("Q", 0, 1)]), order(1, 1, 3, [("P", 10**6, 1)])
    batch = await database.load(order(1, 1, status="a"), zero, order(3, 1), huge)
    await assert_rejected(
        database,
        [
            (zero[1], "refused", "order_line 2: PostgreSQL refused it: division by zero"),
            (huge[1], "refused", "order_line 1: PostgreSQL refused it: integer out of range"),
        ],
    )
    rows = await database.rows("SELECT order_id, status FROM dw.fact_order_line ORDER BY 1")
    assert rows == [("1", "a"), ("3", None)]
    assert await database.rows("SELECT customer_id FROM dw.dim_customer") == [(1,)]
    assert (batch.rejects, batch.counts["fact_order_line"]["inserted"]) == (2, 2)


@pytest.mark.parametrize(
    "rule",
    [
        "CHECK (city <> 'bad')",
        "FOREIGN KEY (city) REFERENCES city DEFERRABLE INITIALLY DEFERRED",
    ],
)
async def test_a_users_constraint_rejects_only_the_messages_that_break_it(warehouse, rule):
    await warehouse.connection.execute(
        f"""CREATE TABLE city (name text PRIMARY KEY); INSERT INTO city VALUES ('A'), ('B'), ('C');
            ALTER TABLE dw.dim_customer ADD CONSTRAINT known_city {rule}"""
    )
    bad = customer(city="bad")
    pair = xml("all", a=customer(2, city="A")[1], b=bad[1])
    await warehouse.load(
        bad, customer(city="A"), customer(city="B"), ("customer", pair), customer(city="C"), bad
    )
    await assert_rejected(warehouse, [(b, "refused", "known_city") for b in (bad[1], pair, bad[1])])
    assert [city for city, *_ in await warehouse.versions()] == ["A", "B", "C"]
