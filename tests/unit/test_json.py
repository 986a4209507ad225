"""How a JSON body is read."""

import gc
import json
import time
from decimal import Decimal
from functools import partial

import pytest

from starfeed.formats.readers import Readers
from starfeed.model.load import load_model, parse_model
from starfeed.settings import Settings
from tests.support.harness import hour, order
from tests.support.memory import peak_below
from tests.support.reading import ABSENT, as_erased, envelope, read_message, rejection, subjects

JSON = "application/json"


def readers(column="", table="", queue=""):
    model = f"""[queues.q]\nformat = "json"\n{queue}
        [dimensions.c]\nqueue = "q"\nkey = "id"\n{table}
        columns = {{ id = {{}}, v = {{ {column} }} }}"""
    return Readers(parse_model(model), Settings())


def read(body, *arguments, **parts):
    return read_message(readers(*arguments, **parts), "q", body, hour(0))


rejected = partial(rejection, read)


def c(members):
    return f'{{"c": {{"id": 1, {members}}}}}'


def test_an_order_gives_the_same_record_as_in_xml():
    builtin = Readers(load_model(None), Settings())
    lines = [
        {"product": "A", "quantity": 1, "unit_price": "9.99"},
        None,
        {"product": "B", "quantity": 2, "unit_price": 100},
    ]
    members = {"id": 7, "customerId": 1, "orderDate": hour(1).isoformat(), "lines": {"line": lines}}
    as_xml = read_message(builtin, *order(7, 1, lines=[("A", 1, "9.99"), ("B", 2, 100)]), hour(9))
    for content_type in (JSON, "application/cloudevents+json; charset=UTF-8", "TEXT/JSON"):
        body = json.dumps({"order": members})
        assert read_message(builtin, "order", body, hour(9), content_type=content_type) == as_xml


@pytest.mark.parametrize(
    ("column", "members", "value"),
    [
        ("", '"v": " x "', "x"),
        ("", '"v": ""', None),
        ("", '"v": null', None),
        ("", '"v": []', None),
        ("", '"v": {}', None),
        ("", '"w": 1', ABSENT),
        ("", '"v": ["x"]', "x"),
        ("", '"v": [[["x"]]]', "x"),
        ("", '"v": "x", "v": "x"', "x"),
        ("", '"v": 1.10', "1.10"),
        ("", '"v": 0', "0"),
        ("", '"v": false', "false"),
        ("", r'"v": "\ud83d\ude00\u00e9"', "😀é"),
        ("", r'"v": "x", "w": "\ud83d\u0000", "y": NaN, "z": 1e99999999999', "x"),
        (r"replace = [['[\x00\ud800-\udfff]', '']]", r'"v": "x\u0000\ud83d"', "x"),
        ('type = "numeric", format = "1.234,56"', '"v": 1.234', Decimal("1.234")),
        ('type = "numeric", format = "1.234,56"', '"v": "1.234"', 1234),
        ('many = "count"', '"v": []', 0),
        ('many = "join"', '"v": ["a", null, 1]', "a, 1"),
        ('from = "_v"', '"_v": "x", "v": "y"', "x"),
        ("", '"_v": "y", "v": "x"', "x"),
        ('from = "_a/b"', '"a": {"b": "y"}, "_a": {"b": "x"}', "x"),
        ('from = "a/b"', '"a": null', None),
        ('from = "@timestamp"', '"@timestamp": "x", "timestamp": "y"', "x"),
        ("from = \"a[k='2']/b\"", '"a": [{"k": 1, "b": "y"}, {"k": 2, "b": "x"}]', "x"),
        ('type = "boolean"', '"v": true', True),
        ('type = "bigint"', '"v": 9007199254740993', 2**53 + 1),
        ('type = "numeric"', '"v": 12345678901234567.89', Decimal("12345678901234567.89")),
        ('type = "numeric"', '"v": -1.5E-3', Decimal("-0.0015")),
    ],
)
def test_values(column, members, value):
    (record,) = read(c(members), column).records
    assert record.values.get("v", ABSENT) == value


@pytest.mark.parametrize(
    ("column", "body", "reason"),
    [
        ("", c('"v": "x", "v": "y"'), "c 1: v matches both 'x' and 'y'"),
        ("", c('"v": [[1], [2]]'), "c 1: v matches both '1' and '2'"),
        ("", c('"v": {"a": 1}'), "c 1: v holds elements"),
        ("", c(r'"v": "a\u0000"'), r"c 1: v 'a\x00' holds a NUL"),
        ("", c(r'"v": "a\ud83d"'), "half a surrogate pair"),
        ('from = "../v"', r'{"c": {"id": 1}, "v": "\ud83d%s"}' % ("a" * 3000), "half a surrogate"),
        ('many = "join"', c(r'"v": ["a", "\udc00"]'), "half a surrogate pair"),
        ("", r'{"c": {"id": "\u0000"}}', "holds a NUL"),
        ("", c('"@v": 1, "@v": 2'), "malformed: an object has '@v' twice"),
        ('type = "numeric"', c('"v": NaN'), "c 1: v 'NaN' is not a number"),
        ('type = "numeric"', c('"v": -Infinity'), "c 1: v '-Infinity' is not a number"),
        ('type = "numeric"', c('"v": 1e9999'), "more than 1000 digits"),
        ('type = "integer"', c('"v": 1e99999999999'), "c 1: v '1e99999999999'"),
        ('type = "bigint"', c(f'"v": {"9" * 5000}'), "more than 1000 digits"),
        ("", c('"v": 1,'), "malformed: the message is not valid JSON: "),
        ("", c('"v": 1') + " x", "Extra data, line 1, column 26"),
        ("", c(f'"{"v" * 1001}": 1'), "too_large: the message has a name"),
        ("", '{"id": 1}', 'set record = "/"'),
        ("", '{"c": null}', "no_record"),
        ("", "[]", "no_record"),
        ("", " ", "empty"),
        ("", "<c id='1'/>", 'set the queue\'s format = "xml"'),
    ],
)
def test_rejections(column, body, reason):
    assert reason in rejected(body, column)


@pytest.mark.parametrize(
    "body",
    [
        '{"c": [{"id": 1}, null, {"id": 2}]}',
        '[{"c": {"id": 1}}, null, [{"more": {"c": {"id": 2}}}]]',
        '{"c": {"id": 1}}\r\n{"c": {"id": 2}}\r\n',
    ],
)
def test_several_records(body):
    assert [record.key for record in read(body).records] == [("1",), ("2",)]


def test_each_root_of_an_array_is_its_own_records_top():
    body = '[{"v": "x", "c": {"id": 1}}, {"c": {"id": 2}}]'
    assert [each.values for each in read(body, 'from = "../v"').records] == [{"v": "x"}, {}]
    assert [each.values for each in read(body, 'from = "../../v"').records] == [{}, {}]


def test_unread_members_have_storable_paths_and_null_says_nothing():
    body = r'{"op": "c", "before": null, "c": {"id": 1, "a\u0000\ud800": [1], "b": []}}'
    assert read(body).unread == ["op", r"c/a\x00\ud800"]


def test_depth_counts_as_in_xml():
    def nested(levels):
        return '{"a": ' * (levels - 3) + '{"c": {"id": 1}}' + "}" * (levels - 3)

    assert len(read(nested(64)).records) == 1
    assert rejected(nested(65)).startswith("too_deep")


@pytest.mark.parametrize(
    ("start", "piece", "kind"),
    [
        ("[" * 500_000, " ", "too_deep"),
        ('{"a":' * 500_000, " ", "too_deep"),
        ("[", "0,", "too_large"),
        ("[", '"a",', "too_large"),
        ("", "{}\n", "too_large"),
    ],
    ids=["arrays", "objects", "numbers", "strings", "lines"],
)
def test_a_costly_shape_is_refused_quickly(start, piece, kind):
    body, began = start + piece * 1_100_000, time.process_time()
    assert rejected(body).startswith(kind)
    assert time.process_time() - began < 5


def test_too_many_values_are_refused_before_they_are_made():
    body = b"[" + b'{"a": "b"},' * 600_000
    with peak_below(megabytes=30):
        assert rejected(body).startswith("too_large")


def test_commas_in_a_string_are_no_elements():
    assert len(read(c(f'"v": "{"," * 1_100_000}"')).records[0].values["v"]) == 1_100_000


def test_a_body_leaves_no_cycle_behind():
    reading = readers('from = "../v"')
    bodies = ['[{"v": 1, "c": [{"id": 1, "a": {"b": null}}]}]', c('"v": 1,'), '{"c": {}}']
    for is_warm in (False, True):
        gc.collect()
        gc.disable()
        try:
            for body in bodies:
                reading.decode(envelope("q", body), hour(0))
                subjects(reading.inspect(envelope("q", body)))
            assert not is_warm or gc.collect() == 0
        finally:
            gc.enable()


def test_redaction_keeps_all_else_as_it_was():
    other = r'{"@k": "a", "id": 2, "v": 1.10, "w": [true], "x": null, "y": {}, "z": "\ud800é"}'
    found = readers().inspect(envelope("q", f'{{"c": [{{"id": 1, "v": 5, "u": ["a"]}}, {other}]}}'))
    expected = f'{{"c": [{{"id": 1, "v": "", "u": [""]}}, {other}]}}'
    assert found.redacted(as_erased(readers().star, ("dim_c", "1"))).decode() == expected


@pytest.mark.parametrize(
    "body",
    [
        '{"c": [{"id": 1, "v": "x"}, {"v": "y", "id": 2, "w": "cut',
        '{"c": [{"id": 1, "v": oops,}, {"v": "y" "id": 2}]}',
        "{'c': [{'id': 1}, {id: '2'}]}",
    ],
)
def test_members_are_found_in_broken_json(body):
    found = readers().inspect(envelope("q", body))
    assert (subjects(found), found.is_sound) == ([("dim_c", "1"), ("dim_c", "2")], False)
