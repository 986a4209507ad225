"""JSON, packed and hooked bodies through the worker's loader, replay and erase."""

import base64
import gzip
import json
import zlib

import pytest

from starfeed.control.rejects import Selection, read_rejects
from starfeed.model.load import builtin_text
from tests.support.harness import among, customer, hour
from tests.support.loading import replayed
from tests.support.mending import erased

JSON = {"content_type": "application/json"}
HOOKED = '[queues.customer]\ncall = "base64:b64decode"\nformat = "json"\nencoding = "cp1252"'


def customers(*records):
    timed = [each | {"updated_at": hour(n).isoformat()} for n, each in enumerate(records)]
    return json.dumps({"customer": timed}, ensure_ascii=False)


def as_xml(*records):
    return among(*(customer(at=n, **each) for n, each in enumerate(records)))[1]


# How records become a body, its properties, and what the model adds.
KINDS = {
    "json": (lambda *r: customers(*r).encode(), JSON, ""),
    "gzip": (lambda *r: gzip.compress(as_xml(*r).encode()), {"content_encoding": "gzip"}, ""),
    "deflate": (
        lambda *r: zlib.compress(customers(*r).encode("latin1"), wbits=-15),
        {"content_type": "application/json; charset=latin1", "content_encoding": "deflate"},
        "",
    ),
    "hooked": (lambda *r: base64.b64encode(customers(*r).encode("cp1252")), {}, HOOKED),
}


async def rejects(warehouse):
    pages = read_rejects(warehouse.connection, warehouse.star, Selection())
    return [reject async for page in pages for reject in page]


@pytest.mark.parametrize("kind", KINDS)
async def test_a_reject_is_kept_as_sent_and_can_be_corrected(database, kind):
    write, properties, more = KINDS[kind]
    await database.migrate(builtin_text() + more)
    bad = write({"id": 1, "city": "Köln", "signup_date": "never"})
    await database.load(("customer", bad), ("customer", write({"id": 2})), **properties)
    (reject,) = await rejects(database)
    assert reject.body == bad
    assert "'never' is not a date" in (await replayed(database))[0]
    assert await replayed(database, corrected=write({"id": 1, "city": "Köln"})) == [None]
    assert await database.rows("SELECT customer_id, city FROM dw.dim_customer ORDER BY 1") == [
        (1, "Köln"),
        (2, None),
    ]


async def test_a_replay_reads_by_the_model_of_today(warehouse):
    await warehouse.load(("customer", gzip.compress(customers({"id": 1, "city": "A"}).encode())))
    assert 'format = "json"' in (await replayed(warehouse))[0]
    await warehouse.migrate(builtin_text() + '[queues.customer]\nformat = "json"')
    assert await replayed(warehouse) == [None]
    assert await warehouse.versions() == [("A", 0, None)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_erased_first", [False, True])
async def test_erase_blanks_a_member_and_the_rest_still_loads(database, kind, is_erased_first):
    write, properties, more = KINDS[kind]
    await database.migrate(builtin_text() + more)
    body = write({"id": 7, "signup_date": "Zebedee", "pet": "Quirk"}, {"id": 8, "city": "Köln"})
    if is_erased_first:
        await erased(database, "customer", 7, unseen=True)
    await database.load(("customer", body), **properties)
    if not is_erased_first:
        assert (await erased(database, "customer", 7)).rejects == 1
    (reject,) = await rejects(database)
    shown = reject.body.decode() + reject.reason
    assert ("Zebedee" in shown, "Quirk" in shown, "Köln" in shown) == (False, False, True)
    assert await replayed(database) == [None]
    assert await database.versions(where="customer_id = 8") == [("Köln", 1, None)]


async def test_erase_finds_a_member_in_bodies_that_are_broken_or_mislabelled(warehouse):
    await warehouse.load(customer(7, 1, surname="Zoë Quirk"))
    whole = json.dumps({"customer": {"id": 7, "surname": "Zoë Quirk"}}).encode()
    flat = json.dumps({"who": 7, "name": "Zoë Quirk"}).encode()
    bodies = [whole[:-9], gzip.compress(whole)[:-6], gzip.compress(flat), b'{"id": 77']
    await warehouse.load(*(("customer", body) for body in bodies), **JSON)
    await warehouse.load(("customer", whole))
    assert (await erased(warehouse, "customer", 7)).rejects == 4
    left = [reject.body for reject in await rejects(warehouse)]
    assert left == [b"", b"", b"", b'{"id": 77', b'{"customer": {"id": 7, "surname": ""}}']


async def test_a_large_packed_body_loads_beside_one_that_is_too_large(warehouse):
    large = gzip.compress(customers({"id": 1, "city": "A"}).encode() + b" " * 2**21)
    await warehouse.load(("customer", gzip.compress(b" " * 2**25)), ("customer", large), **JSON)
    assert await warehouse.rows("SELECT kind FROM etl.reject") == [("too_large",)]
    assert await warehouse.versions() == [("A", 0, None)]
