"""The steps from a message to a value: from, cleaning, several matches and rules."""

import cProfile
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from starfeed.errors import ConfigError, RejectionError
from starfeed.formats.readers import Readers
from starfeed.model.keys import typed_key
from starfeed.model.load import load_model, parse_model
from starfeed.model.properties import as_stored
from starfeed.settings import Settings
from tests.support.reading import ABSENT, as_erased, envelope, read_message, subjects
from tests.unit.test_reading import NOW, c, one, read, rejected

NAME = 'from = "{a} {m?} {b}"'


@pytest.mark.parametrize(
    ("column", "inner", "value"),
    [
        ('from = "a | b"', "<a/><b>y</b>", "y"),
        ('from = "a | b"', "<a>x</a><b>y</b><b>z</b>", "x"),
        ('from = "a | b"', "<a/>", None),
        ('from = "a | b"', "", ABSENT),
        (NAME, "<a>A</a><m>M</m><b>B</b>", "A M B"),
        (NAME, "<a>A</a><b>B</b>", "A B"),
        (NAME, "<a>A</a><a>A</a><b/>", "A"),
        (NAME, "<a/><b/>", None),
        (NAME, "", ABSENT),
        (f'{NAME}, keep = "/"', "<a>/</a><b>/</b>", ABSENT),
        ('from = "{{{a | b}|{c}}}"', "<b>x</b><c>y</c>", "{x|y}"),
        ('value = "x"', "<v>y</v>", "x"),
        ('value = 1.5, type = "numeric", format = "1.234,56"', "", Decimal("1.5")),
        ('null = ["N/A", -1], type = "integer"', "<v>-1</v>", None),
        ('keep = ["/"]', "<v> / </v>", ABSENT),
        ('keep = [""]', "<v/>", ABSENT),
        ("replace = [['^0+', ''], ['(.)-(.)', '\\2\\1']]", "<v>00a-b</v>", "ba"),
        ("replace = [['^0+', '']]", "<v>000</v>", None),
        ("replace = [['EUR', '']], type = 'numeric'", "<v>5 EUR</v>", Decimal(5)),
        ("replace = [['a', 'b']], case = 'upper', map = { B = 'z' }", "<v>a</v>", "z"),
        ('call = "html:unescape"', "<v>&amp;lt;</v>", "<"),
        ('map = { "" = "none", "*" = "some" }', "<v/>", "none"),
        ('map = { "" = "none", "*" = "some" }', "", ABSENT),
        ('map = { "*" = "some" }', "<v/>", None),
        ('many = "sum", type = "numeric"', "<v>5.00</v><v/><v>5,00</v>", Decimal(10)),
        ('many = "sum", type = "numeric"', f"<v>1{'0' * 40}</v><v>1</v>", 10**40 + 1),
        ('many = "sum", type = "numeric", format = "1.234,56"', "<v>1,234</v>", Decimal("1.234")),
        ('many = "sum", type = "integer", map = { a = 2 }, min = 3', "<v>a</v><v>a</v>", 4),
        ('many = "sum", type = "integer"', "<v/><v/>", None),
        ('many = "sum", type = "integer"', "", ABSENT),
        ('many = "count"', '<v><a/></v><v/><v>x</v><v xsi:nil="true"/>', 3),
        ('many = "count"', "", ABSENT),
        ('many = "first", keep = "/"', "<v>/</v><v>a</v><v>b</v>", "a"),
        ('many = "last", type = "date"', "<v>x</v><v>20240305</v>", date(2024, 3, 5)),
        ('many = "join", separator = "|", case = "upper"', "<v>a</v><v/><v>b</v>", "A|B"),
        ('many = "join", from = ".//g/v"', "<g><g><v>a</v></g><v>b</v></g>", "a, b"),
        ('many = "join", from = "a | b"', "<b>x</b><b>y</b>", "x, y"),
        ('type = "numeric"', "<v>5.0</v><v>5.00</v>", Decimal(5)),
        ('type = "integer", min = 1, max = 1', "<v>1</v>", 1),
        ('pattern = "[A-Z]{2}"', "<v/>", None),
    ],
)
def test_a_columns_keys(column, inner, value):
    assert one(c(inner), f"v = {{ {column} }}").values.get("v", ABSENT) == value


@pytest.mark.parametrize(
    ("column", "inner", "reason"),
    [
        (NAME, "<b>B</b>", "c 1: {a} {m?} {b} has some parts but lacks a; send it too, or"),
        (NAME, "<a>A</a><a>X</a><b>B</b>", "a part, a, that matches both 'A' and 'X'"),
        ('type = "integer", min = 1', "<v>0</v>", "c 1: v '0' is less than the column's min, 1"),
        ('type = "date", max = 2024-01-01', "<v>2024-01-02</v>", "the column's max, 2024-01-01"),
        ('pattern = "[A-Z]{2}"', "<v>ABC</v>", "'ABC' doesn't match the column's pattern"),
        ('many = "sum", type = "integer"', "<v>1</v><v>x</v>", "v 'x' is not a number"),
        ('many = "sum", type = "integer"', "<v>2147483647</v><v>1</v>", "out of range"),
        ('many = "join", max_length = 3', "<v>a</v><v>b</v>", "'a, b' is longer"),
        ('required = true, null = "-"', "<v>-</v>", "missing_value"),
        ('required = true, type = "date"', "<v>00000000</v>", "stands for no date"),
        ('call = "uuid:UUID"', "<v>x</v>", "v 'x' is refused by uuid:UUID: badly formed"),
        ('call = "json:loads"', "<v>1</v>", "return int; have it return text or None"),
        ('call = "json:loads"', r'<v>"\u0000"</v>', "PostgreSQL can't store"),
        ('call = "math:sqrt"', "<v>x</v>", "TypeError"),
    ],
)
def test_what_breaks_a_step_rejects_the_message(column, inner, reason):
    assert reason in rejected(c(inner), f"v = {{ {column} }}")


@pytest.mark.parametrize("column", ["", 'from = "{v}!"', "max_length = 9", 'many = "join"'])
@pytest.mark.parametrize("text", [r"\ud800", r"a\u0000"])
def test_an_unstorable_text_is_rejected_whatever_the_steps(column, text):
    body, queue = f'{{"c": {{"id": 1, "v": "{text}"}}}}', '[queues.q]\nformat = "json"'
    assert "half a surrogate pair" in rejected(body, f"v = {{ {column} }}", rest=queue)


def test_a_count_of_nothing_is_0_only_in_a_whole_record():
    assert one(c(), 'v.many = "count"', 'absent = "null"').values == {"v": 0}


def test_a_queues_markers_spare_keys_and_yield_to_a_columns_own():
    queue = '[queues.q]\nnull = ["1"]\nkeep = ["/"]'
    body = c("<u>/</u><v>1</v><w>1</w><gone>/</gone>")
    record = one(body, "u = {}\nv = {}\nw.null = []", 'deleted = "gone"', queue)
    assert (record.key, record.values) == (("1",), {"v": None, "w": "1"})


def test_time_sequence_and_deleted_take_the_same_steps():
    table = """time = { from = "{d}{t}", format = "%Y%m%d%H%M" }
        sequence = { from = "n", many = "last", replace = [["#", ""]] }
        deleted = { from = "op | @op", map = { "" = true, "*" = false } }"""
    record = one(c("<d>20240305</d><t>1000</t><n>#1</n><n>#2</n><op/>"), table=table)
    assert record.content()[0] is True
    assert (record.time, record.sequence) == (datetime(2024, 3, 5, 10, tzinfo=UTC), 2)


@pytest.mark.parametrize("text", ["0001-01-01T00:00:00", "9999-12-31T23:59:59.9999999Z"])
def test_an_infinity_is_no_time_of_a_record(text):
    assert "infinity, which has no place" in rejected(c(f"<t>{text}</t>"), table='time = "t"')
    assert "infinity, which has no place" in rejected(order(at=text), rest=FACT.format(""))
    assert one(c(f"<t>{text}</t>"), table=f'time = {{ from = "t", null = "{text}" }}').time is None


@pytest.mark.parametrize("local", ["2024-10-27T02:30:00", "2024-03-31T02:30:00"])
@pytest.mark.parametrize(("choice", "hour"), [("earlier", 0), ("later", 1)])
def test_clock_change(local, choice, hour):
    warehouse = f'[warehouse]\ntimezone = "Europe/Berlin"\nclock_change = "{choice}"'
    moment = one(c(f"<v>{local}</v>"), 'v.type = "timestamptz"', rest=warehouse).values["v"]
    assert moment == datetime.fromisoformat(local).replace(hour=hour, tzinfo=UTC)


FACT = """[facts.o]
    queue = "q"
    key = "n"
    as_of = "at"
    columns = {{ n.type = "integer", at.type = "timestamptz", fee.type = "numeric" }}
    {}"""


def order(inner="", at="2024-03-05"):
    return f"<o><n>1</n><at>{at}</at>{inner}</o>"


def test_equal_matches_of_a_measure_are_not_one():
    assert one(order("<n>1</n><fee>5</fee>"), rest=FACT.format("")).values["fee"] == 5
    reason = rejected(order("<fee>5.00</fee><fee>5.00</fee>"), rest=FACT.format(""))
    assert "o 1: fee matches '5.00' 2 times, and is a measure" in reason


def test_lines_at_any_depth_and_inside_each_other():
    lines = FACT.format('lines = { record = ".//l | x", columns.k = {} }')
    body = order("<l><k>a</k><g><l k='b'/></g></l><x k='c'/><l k='d'/>")
    reading = read(body, rest=lines)
    assert [line["k"] for line in reading.records[0].lines] == list("abcd")
    assert reading.unread == []
    assert "(line 2)" in rejected(order("<l k='a'/><l><k>a</k><k>b</k></l>"), rest=lines)


def test_a_sources_keys_are_laid_over_the_columns():
    source = """[[dimensions.c.sources]]
        record = "d"
        columns = { v = { value = "x" }, w = { null = ["-"] } }"""
    record = one("<d id='1' v='y' w='-'/>", 'v.case = "upper"\nw = {}', rest=source)
    assert record.values == {"v": "X", "w": None}


def test_a_source_may_give_a_template_to_a_column_with_many():
    source = '[[dimensions.c.sources]]\nrecord = "d"\ncolumns.v = "{a}-{b?}"'
    assert one("<d id='1' a='x'/>", 'v.many = "join"', rest=source).values == {"v": "x-"}


LAND = """[dimensions.land]
    key = ["system", "code"]
    columns.system.case = "lower"
    columns.code = { replace = [["^0+", ""]], pattern = "[0-9]+" }"""


def test_a_reference_and_a_typed_key_are_cleaned_like_the_key():
    column = """land = { dimension = "land", from = ["'CRM'", "v"], replace = [["#", ""]] }"""
    assert one(c("<v>#007</v>"), column, rest=LAND).values == {"system": "crm", "code": "7"}
    assert "pattern" in rejected(c("<v>x</v>"), column, rest=LAND)
    land = parse_model(LAND).dimensions["land"]
    assert typed_key(land, ["CRM", "007"]) == ("crm", "7")
    with pytest.raises(ConfigError, match="code '000' stands for no value"):
        typed_key(land, ["crm", "000"])


def test_a_function_beside_the_model_is_needed_only_to_read_messages(tmp_path):
    path = tmp_path / "model.toml"
    path.write_text('[dimensions.c]\nqueue = "q"\nkey = "id"\ncolumns.id.call = "tidying:pad"')
    with pytest.raises(ConfigError, match=r"columns\.id: call = 'tidying:pad' can't be imported"):
        load_model(path)
    assert typed_key(load_model(path, needs_hooks=False).dimensions["c"], ["007"]) == ("007",)
    beside = tmp_path / "other"
    beside.mkdir()
    (beside / "tidying.py").write_text("def pad(text):\n    return {'7': '007'}[text]")
    path = path.rename(beside / "model.toml")
    assert typed_key(load_model(path, needs_hooks=False).dimensions["c"], ["7"]) == ("007",)
    with pytest.raises(RejectionError) as caught:
        read_message(Readers(load_model(path), Settings()), "q", "<c id='secret'/>", NOW)
    assert "fail at tidying.py:2 (KeyError" in caught.value.reason
    assert "secret" not in str(caught.value)


ENVELOPE = """[dimensions.c]
    queue = "q"
    record = "/"
    key = ["system", "id"]
    time = "$timestamp"
    where = { "$routing_key" = ["c.new"] }
    [dimensions.c.columns]
    system = { from = "$headers/source_system" }
    id = {}
    kind = { from = "$type" }
    tags = { from = "$headers/more/tags", many = "join" }
    city = {}"""
PROPERTIES = {
    "routing_key": "c.new",
    "message_type": "New",
    "timestamp": NOW,
    "user_id": "ann",
    "headers": {"Source-System": b"crm", "more": {"tags": [True, Decimal("1.5"), "a\0"]}},
}


def test_the_envelope_reads_the_same_from_a_stored_reject():
    readers = Readers(parse_model(ENVELOPE), Settings())
    for properties in (PROPERTIES, json.loads(json.dumps(as_stored(PROPERTIES)))):
        (record,) = readers.decode(envelope("q", b"<x id='1'/>", **properties), NOW).records
        assert (record.key, record.time) == (("crm", "1"), NOW)
        assert record.values == {"kind": "New", "tags": "true, 1.5, a\\x00"}
    assert readers.decode(envelope("q", b"<x/>", routing_key="other"), NOW).skipped == 1


def test_redaction_keeps_of_the_envelope_only_what_a_replay_needs():
    readers = Readers(parse_model(ENVELOPE), Settings())
    erased = as_erased(readers.star, ("dim_c", '["crm", "1"]'))
    found = readers.inspect(
        envelope("q", b"<x id='1'>Ann <city>Old <b>Town</b></city></x>", **PROPERTIES)
    )
    assert subjects(found) == list(erased)
    body, kept = found.redacted(erased), found.properties(erased)
    assert body == b'<x id="1"><city/></x>'
    assert kept.keys() == {"routing_key", "timestamp", "headers"}
    assert kept["headers"] == {"Source-System": "crm"}
    (record,) = readers.decode(envelope("q", body, **kept), NOW).records
    assert record.key == ("crm", "1")


def test_the_envelope_shows_whose_a_broken_body_is():
    def inspected(model):
        return Readers(parse_model(model), Settings()).inspect(
            envelope("q", b"Ann, of Ayton", **PROPERTIES)
        )

    whole = inspected(ENVELOPE.replace('["system", "id"]', '"system"'))
    assert (subjects(whole), whole.is_sound) == ([("dim_c", "crm")], False)
    assert "crm" in inspected(ENVELOPE).text


@pytest.mark.parametrize(
    "column",
    [
        'from = "{../big}{@id}"',
        'from = "../big", case = "upper"',
        'from = "..//big", many = "join"',
    ],
)
def test_text_that_steps_multiply_counts_towards_the_weight(column):
    body = f"<e><big>{'x' * 10**6}</big>{c() * 2000}</e>"
    assert rejected(body, f"v = {{ {column} }}").startswith("too_large")


def test_lines_and_replacements_are_stopped_before_they_fill_the_memory():
    lines = FACT.format('lines = { record = "l", columns.k.from = "{../big}!" }')
    body = order(f"<big>{'x' * 10**6}</big>{'<l/>' * 50_000}")
    assert rejected(body, rest=lines).startswith("too_large")
    column = f'v.replace = [["x", "{"y" * 10_000}"]]'
    assert "grows by more than" in rejected(c(f"<v>{'x' * 10**6}</v>"), column)


@pytest.mark.parametrize(
    "column",
    [
        'from = "..//w", many = "count"',
        'from = "../w", many = "sum", type = "integer"',
        'from = "{../w}-"',
    ],
)
def test_work_grows_with_the_message_and_not_with_its_square(column):
    def calls(size):
        body = f"<e>{'<w>1</w>' * size}<g>{f'<g>{c()}</g>' * size}</g></e>"
        table = """record = "e[w='1']//c" """
        with cProfile.Profile() as profile:
            reading = read(body, f"v = {{ {column.replace('..', '../../..')} }}", table)
        assert len(reading.records) == size
        return sum(each.callcount for each in profile.getstats())

    assert calls(4000) < 9 * calls(500)
