"""How a model's paths and rules read a message, however its producer writes XML."""

import codecs
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial

import pytest

from starfeed.formats.readers import Readers
from starfeed.model.load import parse_model
from starfeed.settings import Settings
from tests.support.reading import ABSENT, read_message, rejection

NOW = datetime(2024, 6, 1, tzinfo=UTC)
XSI = 'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"'


def read(body, columns="v = {}", table="", rest=""):
    """Reads with a dimension `c`, whose key is `id`."""
    star = parse_model(
        f'[dimensions.c]\nqueue = "q"\nkey = "id"\n{table}\n'
        f"[dimensions.c.columns]\nid = {{}}\n{columns}\n{rest}"
    )
    return read_message(Readers(star, Settings()), "q", body, NOW)


def c(inner="", attributes=""):
    return f'<c id="1" {XSI} {attributes}>{inner}</c>'


def one(*arguments, **parts):
    (record,) = read(*arguments, **parts).records
    return record


rejected = partial(rejection, read)


M = 'xmlns:m="urn:m"'
PARTNERS = '<p r="A" o="2"><v>y</v></p><p r="B" o="1"><v>z</v></p><p r="A"><o>1</o><v>x</v></p>'
ADDRESSES = c('<A T="Bill"><City>x</City></A><A T="Ship"><City>y</City></A>')


@pytest.mark.parametrize(
    ("path", "body", "value"),
    [
        ("first_name", c("<FirstName> x\n</FirstName>"), "x"),
        ("First Name", c('<n:first-name xmlns:n="urn:n">x</n:first-name>'), "x"),
        ("n:v", c("<v>x</v>", 'xmlns="urn:n"'), "x"),
        ("v", c("", 'V="x"'), "x"),
        ("v", c("<a><v>x</v></a>"), ABSENT),
        ("v", c("<v>x</v><v> x</v>", 'v="x"'), "x"),
        ("v", c("<v/>"), None),
        ("v", c('<v xsi:nil="true"/>'), None),
        ("v", c('<v xsi:nil="false">x</v>'), "x"),
        ("@v", c("<v>y</v>", 'v="x"'), "x"),
        ("a/b", c("<a><b>x</b></a><b>y</b>"), "x"),
        ("a/b", c('<a xsi:nil="1"/>'), None),
        ("a/@x", c('<a x="x">y</a>'), "x"),
        ("a/@x", c('<a xsi:nil="true" x="x"/>'), "x"),
        ("type", c("<type>x</type>", 'xsi:type="Person"'), "x"),
        ("type", c("", 'xsi:type="Person"'), ABSENT),
        ("@xsi:type", c("", 'xsi:type="Person"'), "Person"),
        (".", c("x"), "x"),
        ("Stra\u00dfe/Gro\u0308\u00dfe", c("<STRASSE><Größe>x</Größe></STRASSE>"), "x"),
        ("v", c("<v>y</v>", 'v="x"'), "y"),
        ("v", c("<v/>", 'v="x"'), None),
        ("v", c("<v>New <b>York</b> City </v>"), "New York City"),
        ("v", c(f"<m:v {M}>y</m:v><v>x</v>"), "x"),
        ("m:v", c(f"<m:v {M}>y</m:v><v>x</v>"), "y"),
        ("a/b", c(f"<m:a {M}><b>y</b></m:a><a/>"), ABSENT),
        ("@v", c("", f'{M} m:v="y" v="x"'), "x"),
        ("@m:v", c("", f'{M} m:v="y" v="x"'), "y"),
        (".//v", c("<a><b><v>x</v></b></a>"), "x"),
        ("a//@v", c('<b v="y"/><a><b><d v="x"/></b></a>'), "x"),
        ("..//w", f"<e><head><w>x</w></head>{c()}</e>", "x"),
        ("p[@r='A'][o='1']/v", c(PARTNERS), "x"),
        ("p[o='a|b']/v", c("<p><o>a|b</o><v>x</v></p>"), "x"),
        ("$root", f'<n:Event xmlns:n="urn:n">{c()}</n:Event>', "Event"),
        ("$queue", c(), "q"),
        ("$message_id", c(), ABSENT),
        ("../../v", f"<e><v>x</v><list><v>y</v>{c()}</list></e>", "x"),
        ("../head/@v", f'<e>{c()}<head v="x"/></e>', "x"),
        ("../../v", c(), ABSENT),
        ("A[@T='Ship']/City", ADDRESSES, "y"),
        ("A[@T='Home']/City", ADDRESSES, ABSENT),
        ("a[k='a/b']/v", c("<a><k>z</k><v>y</v></a><a><k>a/b</k><v>x</v></a>"), "x"),
    ],
)
def test_paths(path, body, value):
    assert one(body, f'v = {{ from = "{path}" }}').values.get("v", ABSENT) == value


@pytest.mark.parametrize(
    ("column", "body", "reason"),
    [
        ('from = "A/City"', ADDRESSES, "c 1: A/City matches both 'x' and 'y'"),
        ("", c("<v>y</v><v>x</v>"), 'set many = "first" or "join"'),
        ("", c("<v> <b>York</b> </v>"), "holds elements"),
        ("", "<other/>", "no_record"),
        ("required = true", c("<v/>"), "c 1: v is missing"),
        ("max_length = 2", c("<v>abc</v>"), "max_length"),
        ('type = "integer"', f'<e>{c()}<c id="2" v="x"/></e>', "c 2: v 'x' is not a number"),
        ('type = "date"', c("<v>03/04/2024</v>"), "format"),
        ('type = "numeric"', c("<v>1,234</v>"), "format"),
        ('map = { M = "male" }', c("<v>X</v>"), "'X' is not in the column's map"),
    ],
)
def test_a_rejection_names_the_record_the_path_and_the_value(column, body, reason):
    assert reason in rejected(body, f"v = {{ {column} }}")


@pytest.mark.parametrize(
    ("column", "text", "value"),
    [
        ('map = { M = "male" }', "m", "male"),
        ('map = { M = "male", "*" = "other" }', "X", "other"),
        ('type = "integer", map = { none = "", one = 1 }', "none", None),
        ('type = "date", format = "month first"', "03/04/2024", date(2024, 3, 4)),
        ('type = "date", format = "%d%m%Y"', "03042024", date(2024, 4, 3)),
        ('type = "numeric", format = "1.234,56"', "1,234", Decimal("1.234")),
    ],
)
def test_map_and_format(column, text, value):
    assert one(c(f"<v>{text}</v>"), f"v = {{ {column} }}").values == {"v": value}


def test_records_match_at_any_depth_outermost_first():
    body = '<e><c id="1"><c id="9"/></c><body><list><c id="2"/></list></body></e>'
    assert [record.key for record in read(body).records] == [("1",), ("2",)]
    assert one(body, table='record = "list/c"').key == ("2",)


@pytest.mark.parametrize(
    ("record", "keys"),
    [
        ("a | b", "124"),
        ("list//b", "2"),
        (".//b", "234"),
        ("list[@kind='x']//b | d", "25"),
        ("/", "0"),
    ],
)
def test_records_by_fuller_paths(record, keys):
    body = f"""<e id="0" {XSI}><a id="1"><b id="3"/></a><list kind="x"><in><b id="2"/></in></list>
        <b id="4"/><d id="5"/><b xsi:nil="true"/></e>"""
    found = [each.key[0] for each in read(body, table=f'record = "{record}"').records]
    assert sorted(found) == list(keys)


def test_where_skips_and_counts_records_whatever_they_hold():
    body = f'<e><a op="new">{c("<x>1</x>")}</a><a op="PING"><c><y>1</y></c></a><a><c/></a></e>'
    reading = read(body, table='where = { "../@op" = ["NEW", "UPD"] }')
    assert (len(reading.records), reading.skipped, reading.unread) == (1, 2, ["e/a/c/x"])


def test_absent_may_mean_null():
    assert one(c()).values == {}
    assert one(c(), table='absent = "null"').values == {"v": None}


def test_deleted_by_a_code_ignores_other_values():
    table = 'deleted = { from = "@op", map = { D = true, "*" = false } }'
    assert one(c("<v>x</v>", 'op="D"'), 'v = { type = "date" }', table).deleted
    assert not one(c("", 'op="U"'), table=table).deleted


def test_deleted_by_a_column_uses_its_map():
    column = 'gone = { from = "active", type = "boolean", map = { Y = false, N = true } }'
    assert not one(c("", 'active="Y"'), column, 'deleted = "gone"').deleted
    assert one(c("", 'active="N"'), column, 'deleted = "gone"').deleted


def test_a_reference_is_spelled_like_its_key():
    land = '[dimensions.land]\nkey = "iso"\ncolumns.iso = { map = { UK = "GB" } }'
    assert one(c("", 'land="UK"'), 'land.dimension = "land"', rest=land).values == {"iso": "GB"}


@pytest.mark.parametrize(
    ("text", "hour"),
    [("2024-03-05T12:00:00", 17), ("2024-03-05T12:00:00+02:00", 10), ("5 Mar 2024", 5)],
)
def test_a_time_without_an_offset_is_in_the_warehouses_zone(text, hour):
    zone = '[warehouse]\ntimezone = "America/New_York"'
    record = one(c("", f'at="{text}" n="7"'), table='time = "at"\nsequence = "n"', rest=zone)
    assert (record.time, record.sequence) == (datetime(2024, 3, 5, hour, tzinfo=UTC), 7)


def test_max_future():
    body = c("", 'at="2024-06-03T00:00:00Z"')
    assert "max_future" in rejected(body, table='time = "at"')
    assert one(body, table='time = "at"\nmax_future = "2 days"').time.day == 3


def test_one_message_feeds_several_tables():
    fact = """[facts.o]
        queue = "q"
        key = "n"
        as_of = "day"
        columns = { n = {}, day.type = "date", c = { dimension = "c", from = "../id" } }"""
    reading = read(c('<o n="5" day="2024-03-05"/>'), rest=fact)
    assert [(each.table, each.key, each.values) for each in reading.records] == [
        ("dim_c", ("1",), {}),
        ("fact_o", ("5",), {"day": date(2024, 3, 5), "id": "1"}),
    ]


def test_unread_may_reject():
    strict = '[queues.q]\nunread = "reject"'
    assert one(c("<v>x</v>"), rest=strict).values == {"v": "x"}
    assert "doesn't read c/a/b" in rejected(c("<a><b>x</b></a>"), rest=strict)


CLEAN = "<c><id>1</id><v>Zoë &amp; €\nCo</v><w/><at>2024-03-05T10:00:00.123Z</at></c>"


def declared(encoding):
    return f'<?xml version="1.0" encoding="{encoding}"?>\r\n{CLEAN}'


DIALECTS = {
    "BOM": codecs.BOM_UTF8 + declared("utf-8").encode(),
    "UTF-16 LE": codecs.BOM_UTF16_LE + declared("utf-16").encode("utf-16-le"),
    "UTF-16 BE": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "UTF-16 without a BOM": declared("utf-16").encode("utf-16-le"),
    "windows-1252": declared("windows-1252").encode("cp1252"),
    "CRLF": CLEAN.replace("><", ">\n  <").replace("\n", "\r\n"),
    "CDATA": CLEAN.replace("ë &amp; €", "<![CDATA[ë & €]]>"),
    "comments": "<!-- a -->" + CLEAN.replace("Zo", "Z<!-- b -->o<?pi c?>"),
    "prefixes": CLEAN.replace("<", "<n:").replace("<n:/", "</n:").replace(">", ' xmlns:n="u:">', 1),
    "xsi:nil": CLEAN.replace("<w/>", f'<w {XSI} xsi:nil="true" />'),
    "seven digits": CLEAN.replace("10:00:00.123Z", "11:00:00.1230000+01:00"),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_the_clean_record(dialect):
    model = 'v = {}\nw.type = "date"', 'time = "at"'
    clean = read(CLEAN, *model)
    assert clean.records[0].values == {"v": "Zoë & €\nCo", "w": None}
    assert read(DIALECTS[dialect], *model) == clean


@pytest.mark.parametrize(
    ("body", "encoding"),
    [
        (declared("utf-16").encode(), "utf-8"),
        (CLEAN.encode("cp1252"), "windows-1252"),
    ],
)
def test_a_wrong_declaration_names_the_setting_that_mends_it(body, encoding):
    assert "the queue's encoding" in rejected(body)
    assert one(body, rest=f'[queues.q]\nencoding = "{encoding}"').values == {"v": "Zoë & €\nCo"}
