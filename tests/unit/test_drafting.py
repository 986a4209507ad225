"""`init --from`: what it guesses, and that its draft accepts its samples."""

import cProfile
import gzip
import json
import random
import tomllib

import pytest
from lxml import etree

from starfeed.drafting.draft import draft
from starfeed.errors import ConfigError
from starfeed.model.records import Reading
from starfeed.settings import Settings
from tests.support.checkout import ROOT
from tests.support.harness import Commands, among, customer, hour, order, product, xml


def drafted(**samples):
    """The draft as data, and the records of all the samples, which it must accept."""
    texts = {k: v if isinstance(v, str | bytes) else json.dumps(v) for k, v in samples.items()}
    bodies = {k: v.encode() if isinstance(v, str) else v for k, v in texts.items()}
    result = draft(bodies, Settings(), hour(10_000))
    outcomes = [outcome for _, outcome in result.outcomes.values()]
    assert [each.reason for each in outcomes if type(each) is not Reading] == [], result.text
    return tomllib.loads(result.text), [record for each in outcomes for record in each.records]


def test_the_built_in_messages_give_their_star():
    model, _ = drafted(
        a=order(1, 1, lines=[("P", 1, "9.99")], at=2)[1],
        b=customer(at=1, city="A", signupdate="2020-01-05")[1],
        c=product(at=1, listprice="5")[1],
    )
    person, fact = model["dimensions"]["customer"], model["facts"]["order"]
    assert (person["key"], person["time"]) == (["customer_id"], "updatedat")
    assert person["columns"]["signupdate"] == {"type": "date"}
    assert (fact["queue"], fact["as_of"], fact["time"]) == ("order", "orderdate", "updatedat")
    assert fact["columns"]["customer"] == {"dimension": "customer", "from": "customerid"}
    assert fact["lines"] == {
        "record": "lines/line",
        "columns": {
            "product": {"dimension": "product", "from": "product"},
            "quantity": {"type": "numeric"},
            "unitprice": {"type": "numeric"},
        },
    }


@pytest.mark.parametrize(("second", "key"), [(2, ["sale_id"]), (1, ["shop", "sale_id"])])
def test_records_inside_records_refer_to_them(second, key):
    shops = [
        xml("shop", id=name, name="x", sales=xml("sale", id=id, day="2024-01-02", total="1.5"))
        for name, id in (("A", 1), ("B", second))
    ]
    model, records = drafted(export=f"<shops>{''.join(shops)}</shops>")
    sale = model["facts"]["sale"]
    assert (sale["key"], sale["columns"]["shop"]["from"]) == (key, "../../id")
    assert [each.table for each in records] == ["dim_shop"] * 2 + ["fact_sale"] * 2


def test_an_event_around_an_order_that_describes_its_customer():
    lines = [{"sku": "A", "qty": 1}]
    data = {"id": 5, "created": 1704067200, "customer": {"id": "C", "name": "x"}, "items": lines}
    data |= {"tax_lines": [{"price": 1}, {"price": 2}], "store_id": None}
    event = {"id": "e1", "timestamp": "2024-01-01T10:00:00Z", "data": data}
    other = event | {"data": data | {"id": 6, "store_id": 3}}
    model, records = drafted(orders1=event, orders2=gzip.compress(json.dumps(other).encode()))
    assert model["queues"] == {"orders": {"format": "json"}}
    fact = model["facts"]["order"]
    assert (fact["record"], fact["time"], fact["lines"]["record"]) == (
        "data",
        "../timestamp",
        "items",
    )
    assert fact["columns"]["created"] == {"type": "timestamptz", "format": "epoch s"}
    assert fact["columns"]["store"] == {"dimension": "store", "from": "store_id", "required": False}
    assert [each.key for each in records] == [("C",), (5,), ("C",), (6,)]


def test_a_wrapper_is_no_record_and_a_header_is_part_of_one():
    lines = [{"sku": "A", "qty": 1}]
    header = {"id": 1, "date": "2024-01-01"}
    model, _ = drafted(orders={"order": header | {"items": lines}})
    assert model["facts"]["order"]["record"] == "order"
    model, _ = drafted(orders={"info": header, "items": lines})
    assert model["facts"]["order"]["columns"]["order_id"]["from"] == "info/id"


def test_partial_orders_keep_what_they_lack():
    whole = '<Order id="1" placed="2024-01-01"><Line id="1" qty="1"/><Line id="2" qty="1"/></Order>'
    model, records = drafted(a=whole, b='<Order id="1"><Line id="2" removed="true"/></Order>')
    assert model["facts"]["order"]["absent"] == "keep"
    assert records[1].removed_lines == ({"id": 2},)


def test_a_list_and_a_single_record_are_one_table():
    model, _ = drafted(a=among(*[customer(1, a=1)] * 2)[1], b=customer(2, b="x")[1])
    assert list(model["dimensions"]) == ["customer"]
    assert list(model["dimensions"]["customer"]["columns"]) == ["customer_id", "a", "b"]


@pytest.mark.parametrize(
    ("name", "texts", "column"),
    [
        ("v", ["1", "-20"], {"type": "bigint"}),
        ("v", ["1", "007"], {}),
        ("v", ["9" * 20], {}),
        ("zip", ["12209"], {}),
        ("price", ["5"], {"type": "numeric"}),
        ("v", ["1.000", "2,5"], {"type": "numeric", "format": "1.234,56"}),
        ("v", ["1,234"], {}),
        ("v", ["True", "false", ""], {"type": "boolean"}),
        ("v", ["20240305"], {"type": "bigint"}),
        ("start_date", ["20240305"], {"type": "date"}),
        ("v", ["03/04/2024", "31/01/2024"], {"type": "date", "format": "day first"}),
        ("v", ["03/04/2024"], {}),
        ("v", ["2024-03-05", "2024-03-05T10:00:00"], {"type": "timestamptz"}),
        ("v", ["6f9619ff-8b86-d011-b42d-00c04fc964ff"], {"type": "uuid"}),
        ("v", [["a", "b"]], {"many": "join"}),
    ],
)
def test_types(name, texts, column):
    model, _ = drafted(customers=[{"id": n, name: text} for n, text in enumerate(texts)])
    assert model["dimensions"]["customer"]["columns"][name] == column


def test_members_whose_names_differ_only_in_spelling():
    _, (record,) = drafted(customers={"_id": "a", "id": 1, "lastName": "x", "last_name": "y"})
    assert (record.key, sorted(record.values.values())) == ((1,), ["a", "x", "y"])


def test_odd_names_stay_text_and_collide_with_nothing():
    names = ["valid_from", "customer_key", "customer_id", "$ref", "größe", "a\\b #", "x" * 90, "$"]
    hostile = ['"]\n[warehouse]\nschema = "x', "a/b", "{a}", "", "..", "a | b"]
    members = dict.fromkeys(names, "read") | dict.fromkeys(hostile, "no path gives it")
    model, (record,) = drafted(**{'cus"tomer\n.json': {"customer": {"id": 1} | members}})
    assert model["warehouse"] == {"timezone": "UTC"}
    assert list(record.values.values()) == ["read"] * len(names)


@pytest.mark.parametrize(
    ("body", "complaint"), [("<a><b/></a>", "no value that could be a key"), ("a,b", "no sample")]
)
def test_a_sample_that_gives_nothing(body, complaint):
    with pytest.raises(ConfigError, match=complaint):
        drafted(sample=body)


@pytest.mark.parametrize("folder", sorted(ROOT.glob("examples/*/")), ids=lambda path: path.name)
def test_the_examples_messages(folder):
    paths = sorted(path for path in folder.rglob("*") if path.suffix in (".xml", ".json"))
    assert drafted(**{path.name: path.read_bytes() for path in paths})[1]


NAMES = ["order", "orders", "customer", "customer_id", "line", "qty", "date", "type"]
NAMES += ["updated_at", "data", "after", "before", "op", "account", "deleted", "header", "x"]
TEXTS = ["1", "2", "A", "", "1.5", "2024-01-01", "2024-01-01T10:00:00Z", "9999-12-31", "true", None]


def made_up(chance, depth):
    def value():
        luck = chance.random()
        if not depth or luck < 0.5:
            return chance.choice(TEXTS)
        return (
            [made_up(chance, depth - 1) for _ in range(3)]
            if luck < 0.65
            else made_up(chance, depth - 1)
        )

    members = {name: value() for name in chance.sample(NAMES, chance.randrange(6))}
    return members | {"id": chance.choice("12A")}


def as_elements(parent, name, value):
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict):
            element = etree.SubElement(parent, name)
            for member in item.items():
                as_elements(element, *member)
        else:
            etree.SubElement(parent, name).text = item
    return parent


def test_made_up_records_give_drafts_that_accept_them():
    for seed in range(150):
        record = made_up(random.Random(seed), 2)
        name = ["order", "customer", "thing"][seed % 3]
        assert drafted(sample={name: record})[1]
        assert drafted(sample=etree.tostring(as_elements(etree.Element("all"), name, record)))[1]


def test_the_command_writes_the_draft_and_says_what_it_gives(tmp_path):
    starfeed, model = Commands(tmp_path), tmp_path / "star.toml"
    files = [tmp_path / "a.xml", tmp_path / "b.xml"]
    files[0].write_text(customer(city="A")[1])
    files[1].write_text(order(1, 1)[1])
    said = starfeed("init", model, "--from", *files).stdout
    assert "b.xml, on queue order, gives records: 1 for fact_order" in said
    assert "guess" in model.read_text()
    assert starfeed.json("check", "order", files[1], "--model", model)[0]["records"]


@pytest.mark.parametrize("name", ["order", "customer", "after"])
def test_work_grows_with_the_records_and_not_with_their_square(name):
    def calls(size):
        record = f"<{name}><id>{{}}</id><date>2024-03-01</date><total>5</total></{name}>"
        records = "".join(map(record.format, range(size)))
        head = "<header><sent>2024-03-02T00:00:00Z</sent></header>"
        body = f"<export>{head}<{name}s>{records}</{name}s></export>"
        with cProfile.Profile() as profile:
            result = draft({"export.xml": body.encode()}, Settings(), hour(10**5))
        assert 'time = "../../header/sent"' in result.text
        assert len(result.outcomes["export.xml"][1].records) == size
        return sum(each.callcount for each in profile.getstats())

    assert calls(400) < 9 * calls(50)
