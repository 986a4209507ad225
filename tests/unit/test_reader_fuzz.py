"""Whatever bytes the reader gets, it gives records or a rejection."""

import gzip
import json
import random
import zlib
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from starfeed.errors import RejectionError
from starfeed.formats.readers import Readers
from starfeed.model.load import builtin_text, parse_model
from starfeed.model.text import storable_text
from starfeed.settings import Settings
from tests.support.harness import customer, hour, order
from tests.support.reading import as_erased, envelope, read_message, subjects

PATHS = """
[warehouse]
timezone = "Asia/Tokyo"
[queues.q]
ordering = "event_time"
[facts.sale]
queue = "q"
record = "batch[kind='x']/sale"
where = { "../@action" = ["NEW"] }
key = ["id"]
as_of = "day"
deleted = { from = "@op", map = { D = true, "*" = false } }
[facts.sale.columns]
id = { type = "numeric" }
day = { type = "date" }
shop = { from = "../shop", max_length = 5 }
city = { from = "address[@type='ship']/city" }
"""
SALE = (
    "<sale op='I' id='{}'><day>2024-03-01</day><address type='ship'><city>A</city></address></sale>"
)
BATCH = "<batch action='NEW'><kind>x</kind><shop>S</shop>{}</batch>"
BUILTIN = parse_model(builtin_text())
CASES = {
    "customer": (BUILTIN, customer(at=1, city="Köln", signupdate="5 Mar 2024", deleted="no")[1]),
    "order": (BUILTIN, order(1, 1, lines=[("A", 1, "9,99"), ("B", 2, "1e2")], at=2)[1]),
    "q": (parse_model(PATHS), BATCH.format(SALE.format(1) + SALE.format(2))),
}
READERS = {queue: Readers(star, Settings()) for queue, (star, _) in CASES.items()}
VALUES = [b"", b"0001-01-01", b"9999-12-31T23:59:59.999999Z", b"1e9999", b"-", b"9" * 30, b"true"]
VALUES += [
    b"<a/>",
    b"&e;",
    b"&#0;",
    b"&#xD800;",
    b"<![CDATA[<]]>",
    b"<!--x-->",
    b"<?a b?>",
    b"\xff",
]
PROLOGS = [b"<!DOCTYPE a>", b"<!DOCTYPE a [<!ENTITY e 'x'>]>", b"\xef\xbb\xbf", b"\xff\xfe"]
PROLOGS += [b"<?xml version='1.0' encoding='%s'?>" % e for e in (b"utf-16", b"latin1", b"x")]


def outcome(queue, body, **properties):
    try:
        reading = read_message(READERS[queue], queue, body, hour(10_000), **properties)
    except RejectionError as error:
        assert 0 < len(error.reason) < 1000
        return error.kind
    assert reading.records or reading.skipped
    assert all(storable_text(path) == path for path in reading.unread)
    texts = [text for each in reading.records for text in (*each.key, *each.values.values())]
    assert all(storable_text(text) == text for text in texts if isinstance(text, str))
    return "records"


def mutated(body, chance):
    start = chance.randrange(len(body) + 1)
    end = start + chance.randrange(12)
    head, bracket, tail = body[start:].partition(b">")
    return chance.choice(
        [
            body[:start] + body[end:],
            body[:start] + chance.randbytes(1) + body[start + 1 :],
            body[:end] + body[start:],
            body[:start] + head + bracket + chance.choice(VALUES) + tail[tail.find(b"<") :],
            chance.choice(PROLOGS) + body,
            body.decode("latin1").encode(chance.choice(["utf-16", "utf-32", "utf-8"])),
        ]
    )


@settings(max_examples=300)
@given(st.binary() | st.text("<>/&;!?[]='\" acustomerid1").map(str.encode))
def test_arbitrary_bytes(body):
    for queue in READERS:
        outcome(queue, body)


@pytest.mark.parametrize("queue", CASES)
def test_mutated_messages(queue):
    chance, outcomes = random.Random(queue), Counter()
    for _ in range(6000):
        body = CASES[queue][1].encode()
        for _ in range(chance.randint(1, 3)):
            body = mutated(body, chance)
        outcomes[outcome(queue, body)] += 1
    # The mutations reach past the parser.
    assert {"records", "malformed", "entities", "bad_value", "missing_value"} <= set(outcomes)


JSON = {"content_type": "application/json"}
NAMES = [
    "customer",
    "order",
    "id",
    "city",
    "lines",
    "line",
    "batch",
    "sale",
    "kind",
    "@op",
    "\0",
    "",
]
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text("1a \0\ud800é")
JSON_VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(NAMES), inner)
)
PACKINGS = {"gzip": gzip.compress, "deflate": zlib.compress, None: bytes}


@settings(max_examples=200)
@given(JSON_VALUES, JSON_VALUES, SCALARS, st.sampled_from(list(PACKINGS)))
def test_arbitrary_json_fares_the_same_packed_and_once_written_again(other, city, id, packing):
    body = json.dumps([other, {"customer": {"id": id, "city": city}}]).encode()
    for queue, readers in READERS.items():
        plain = outcome(queue, body, **JSON)
        assert outcome(queue, PACKINGS[packing](body), content_encoding=packing, **JSON) == plain
        found = readers.inspect(envelope(queue, body, **JSON))
        assert outcome(queue, found.redacted({}), **JSON) == plain


@pytest.mark.parametrize("packing", PACKINGS)
def test_mutated_json_and_packing(packing):
    chance, outcomes = random.Random(str(packing)), Counter()
    members = {"id": 1, "city": "Köln", "signup_date": "2024-03-05", "more": [1.5, None, {}]}
    for _ in range(3000):
        body = mutated(json.dumps({"customer": members}).encode(), chance)
        body = PACKINGS[packing](body)
        body = mutated(body, chance) if chance.random() < 0.3 else body
        properties = JSON | {"content_encoding": packing}
        outcomes[outcome("customer", body, **properties)] += 1
        found = READERS["customer"].inspect(envelope("customer", body, **properties))
        outcomes["searched"] += ("dim_customer", "1") in subjects(found)
    assert {"records", "malformed", "bad_value", "missing_value", "no_record"} <= set(outcomes)
    assert outcomes["searched"] > 1000


def test_an_ancestors_fault_reaches_each_record_that_needs_the_value():
    sales = "<sale op='D' id='1' day='2024-03-01'/>" + SALE.format(2)
    with pytest.raises(RejectionError) as caught:
        read_message(
            READERS["q"], "q", BATCH.format("<shop>T</shop>" + sales).encode(), hour(10_000)
        )
    assert caught.value.reason.startswith("sale 2: ../shop matches both 'S' and 'T'")


def test_values_are_found_among_many_attributes():
    others = " ".join(f"a{n}='{n}'" for n in range(5000))
    body = f"<customer xmlns:x='urn:x' id='7' {others} x:city='A'/>"
    (record,) = read_message(READERS["customer"], "customer", body.encode(), hour(0)).records
    assert (record.key, record.values) == ((7,), {"city": "A"})


def test_any_reject_can_be_searched_for_an_erased_member():
    chance, blanked = random.Random(1), 0
    erased = as_erased(READERS["customer"].star, ("dim_customer", "1"))
    for _ in range(6000):
        text = CASES["customer"][1].replace("<city>", chance.choice(["<city>", "&e;<city>"]))
        body = mutated(mutated(text.encode(), chance), chance)
        found = READERS["customer"].inspect(envelope("customer", body))
        if ("dim_customer", "1") in subjects(found) and found.is_sound:
            assert "Köln".encode() not in found.redacted(erased).partition(b"<upd")[0]
            blanked += 1
    assert blanked > 100
