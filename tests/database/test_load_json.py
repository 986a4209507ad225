"""`load` of JSON, JSON Lines and packed files."""

import gzip
import json

import pytest

from starfeed.errors import ConfigError, StarfeedError
from starfeed.model.load import builtin_text
from tests.support.harness import among, customer, hour
from tests.support.loading import counts, load_fixture, replayed  # noqa: F401

RECORDS = [{"id": 1, "city": "Köln"}, {"id": 2, "city": "Oslo"}]
WRAPPED = [{"customer": each} for each in RECORDS]
LINES = "".join(json.dumps(each, ensure_ascii=False) + "\r\n\r\n" for each in WRAPPED)
XML = among(*(customer(**each) for each in RECORDS))[1]
FORMS = {
    "lines": LINES,
    "array": json.dumps(WRAPPED),
    "indented array": json.dumps(WRAPPED, indent=1),
    "document": json.dumps({"export": {"customer": RECORDS}}, indent=1),
    "documents": "\n".join(json.dumps(each, indent=1) for each in WRAPPED),
    "bare objects": "\n".join(map(json.dumps, RECORDS)),
    "BOM": LINES.encode("utf-8-sig"),
    "UTF-16": LINES.encode("utf-16"),
    "packed lines": gzip.compress(LINES.encode()),
    "packed XML": gzip.compress(XML.encode()),
    "packed CSV": gzip.compress("id,city\n1,Köln\n2,Oslo\n".encode()),
    "XML in an odd namespace": XML.replace("<all>", '<all xmlns="urn:müller">'),
}


async def cities(warehouse):
    return dict(await warehouse.rows("SELECT customer_id, city FROM dw.dim_customer"))


async def test_every_form_gives_the_same_members(warehouse, load):
    for number, (form, text) in enumerate(FORMS.items()):
        summary = await load("customer", text, at=hour(number))
        assert counts(summary) == {"unchanged" if number else "inserted": 2}, form
        assert await cities(warehouse) == {1: "Köln", 2: "Oslo"}, form


async def test_a_bad_line_is_a_reject_that_names_it_and_can_be_replayed(warehouse, load):
    lines = [
        b'{"customer": {"id": 1, "city": "cut',
        b'{"customer": {"id": 2, "city": "B"}}',
        b'{"product": {"code": "P"}}',
        b'{"customer": {"id": "four"}}',
        b'{"customer": {"id": 5, "city": "K\xf6ln"}}',
    ]
    for _ in range(2):
        summary = await load("customer", b"\n".join(lines), at=hour(1))
    assert summary.notes == ["Values without a record of these tables: 1, the first on line 3."]
    stored = await warehouse.rows("SELECT reject_id, reason, body FROM etl.reject ORDER BY 1")
    assert [(reason[:30], body) for _, reason, body in stored] == [
        ("line 1: the message is not val", lines[0]),
        ("line 4: customer four: id 'fou", lines[3]),
        ("line 5: the message is not utf", lines[4]),
    ]
    assert await replayed(warehouse, stored[0][0], corrected=lines[0] + b'"}}') == [None]
    assert await warehouse.versions(where="customer_id = 1") == [("cut", 1, None)]


async def test_a_bare_object_is_replayed_as_one(warehouse, load):
    summary = await load("customer", '[{"id": 1}, {"id": "two"}]', at=hour(1))
    assert summary.reasons[0].startswith("row 2: customer two: id")
    assert await replayed(warehouse, corrected='{"id": 2, "city": "B"}') == [None]
    assert await cities(warehouse) == {1: None, 2: "B"}


async def test_a_documents_bad_record_is_stored_with_what_it_reads_above_it(warehouse, load):
    model = builtin_text().replace("country = {", 'country = { from = "../head/land",')
    await warehouse.migrate(model)
    records = [{"id": 1}, {"id": 2, "signup_date": "03/04/2024"}]
    document = {"other": 1, "customer": records, "head": {"land": "NO"}}
    summary = await load("customer", json.dumps(document), at=hour(1))
    assert summary.reasons[0].startswith("row 2: customer 2: signup_date")
    body = json.loads(await warehouse.value("SELECT body FROM etl.reject"))
    assert body == {"head": {"land": "NO"}, "customer": records[1:]}
    await warehouse.migrate(model.replace('"date", scd', '"date", format = "day first", scd'))
    assert await replayed(warehouse) == [None]
    assert await warehouse.rows("SELECT country FROM dw.dim_customer") == [("NO",), ("NO",)]


@pytest.mark.parametrize(
    ("text", "options", "complaint"),
    [
        (json.dumps(WRAPPED, indent=1)[:-1], {}, "not valid JSON: Expecting ',' or ']', line 14"),
        ('[\n{"customer": {"id": 1}},\n]', {}, "not valid JSON: Expecting value, line 3"),
        ("[]", {}, "has no <customer>"),
        ('{"product": {"id": 1}}', {}, "has no <customer>"),
        ('{"a":' + "[" * 1_000_000, {}, "nests too deeply"),
        (gzip.compress(LINES.encode())[:-3], {}, "not valid gzip"),
        (LINES, {"incremental": "id"}, "--incremental is for"),
        (LINES, {"encoding": "nonsense"}, "--encoding 'nonsense' is unknown"),
    ],
    ids=range(8),
)
async def test_a_file_that_cannot_be_loaded(warehouse, load, text, options, complaint):
    with pytest.raises(StarfeedError, match=complaint):
        await load("customer", text, at=hour(1), **options)
    assert await cities(warehouse) == {}


async def test_a_file_without_times_is_refused_on_a_live_table(load):
    with pytest.raises(ConfigError, match="pass --at"):
        await load("customer", LINES)
