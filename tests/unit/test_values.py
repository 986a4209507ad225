"""The spellings that each type reads, and those that it refuses to guess at."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from starfeed.formats.values import FieldError, Validator
from starfeed.model.field import Field
from starfeed.model.paths import named
from starfeed.model.times import is_no_date
from starfeed.model.values import PYTHON_TYPES, TIMES, as_text, canonical, read_value
from starfeed.model.zones import FIRST, LAST

BERLIN = ZoneInfo("Europe/Berlin")
ID = "0a1b2c3d-0000-4000-8000-00000000abcd"
MARCH_5 = date(2024, 3, 5)
MIDNIGHT = datetime(2024, 3, 5, tzinfo=UTC)
TEN = datetime(2024, 3, 5, 10, tzinfo=UTC)

READ = [
    ("text", None, "<b> 1,234", ["<b> 1,234"]),
    ("integer", None, 60, ["60", "+60", "060", "60.00", "6e1", "60,0"]),
    ("integer", None, -(2**31), ["-2147483648", "\u22122147483648", "-2,147,483,648"]),
    ("bigint", None, 2**63 - 1, ["9223372036854775807"]),
    ("numeric", None, Decimal("9.99"), ["9.99", "9,99", "9.990", "999E-2"]),
    ("numeric", None, Decimal("1234.5"), ["1,234.5", "1.234,5", "1 234,5", "1'234.5"]),
    ("numeric", None, Decimal("1.234"), ["1.234"]),
    ("numeric", None, Decimal("0.1" + "0" * 40 + "1"), [".1" + "0" * 40 + "1"]),
    ("numeric", "1,234.56", Decimal(1234), ["1,234"]),
    ("numeric", "1.234,56", Decimal(1234), ["1.234", "1234,00"]),
    ("boolean", None, True, ["true", "TRUE", "t", "1", "Yes", "y"]),
    ("boolean", None, False, ["false", "False", "f", "0", "no", "N"]),
    ("uuid", None, UUID(ID), [ID, ID.upper(), f"{{{ID}}}", f"urn:uuid:{ID}", ID.replace("-", "")]),
    ("date", None, MARCH_5, ["2024-03-05", "20240305", "2024/3/5", "2024-03-05+02:00"]),
    ("date", None, MARCH_5, ["5 Mar 2024", "March 5th, 2024", "2024-03-05T00:00:00"]),
    ("date", None, date(2024, 1, 31), ["31.01.2024", "1/31/2024"]),
    ("date", None, date.min, ["0001-01-01"]),
    ("date", None, date.max, ["9999-12-31"]),
    ("date", "day first", MARCH_5, ["05/03/2024", "2024-03-05"]),
    ("date", "month first", MARCH_5, ["03/05/2024"]),
    ("date", "%d/%m/%y", MARCH_5, ["05/03/24", "2024-03-05"]),
    ("timestamptz", None, TEN, ["2024-03-05T10:00:00Z", "2024-03-05T12:00+02", "20240305T1000Z"]),
    ("timestamptz", None, TEN, ["2024-03-05 11:00:00", "2024-03-05 12:00:00 +0200"]),
    ("timestamptz", None, TEN, ["Tue, 5 Mar 2024 10:00:00 GMT", "5 March 2024 at 11:00 AM"]),
    ("timestamptz", None, TEN.replace(microsecond=123456), ["2024-03-05T10:00:00.1234560Z"]),
    ("numeric", None, Decimal("-19.9"), ["19.90-", "(19.90)", "19,90 -", "( 19.9 )"]),
    ("numeric", "1.234,56", Decimal(-1234), ["1.234-", "(1.234,00)"]),
    ("timestamptz", None, MIDNIGHT, ["2024-03-04T24:00:00Z", "20240304T2400Z"]),
    ("timestamptz", "%Y%m%d%H%M%S%z", MIDNIGHT, ["20240304240000Z", "20240305000000+0000"]),
    ("timestamptz", "%d %b %Y %I:%M %p", TEN, ["5 Mar 2024 11:00 am"]),
    ("timestamptz", None, FIRST, ["0001-01-01T00:00:00", "0001-01-01T00:00:00.0000000+01:00"]),
    ("timestamptz", None, LAST, ["9999-12-31T23:59:59.9999999", "infinity"]),
    ("date", None, date.max, ["9999-12-31T23:59:59.9999999"]),
    ("timestamptz", "epoch s", TEN, ["1709632800", "1709632800.0", "2024-03-05T10:00Z"]),
    ("timestamptz", "epoch ms", TEN, ["1709632800000", "1.7096328e12"]),
    ("timestamptz", "epoch us", TEN.replace(microsecond=1), ["1709632800000001"]),
    ("timestamptz", "epoch days", MIDNIGHT - timedelta(hours=1), ["19787"]),
    ("date", "epoch days", date(1969, 12, 31), ["-1"]),
    ("date", "epoch ms", MARCH_5, ["1709596800000"]),
]
REFUSED = [
    ("integer", "not a number", ["x", "1_000", "0x10", "\u0661", "--1", "."]),
    ("integer", "not a whole number", ["1.5"]),
    ("integer", "out of range", ["2147483648"]),
    ("bigint", "out of range", ["9223372036854775808", "1e19"]),
    ("numeric", "not a number", ["NaN", "Infinity", "$5", "1.2.3", "5%"]),
    ("numeric", "format", ["1,234"]),
    ("numeric", "not a number", ["-5-", "(-5)", "(5", "(5)-"]),
    ("timestamptz", "not a date", ["2024-03-05T24:00:01"]),
    ("timestamptz", 'format = "epoch s"', ["1709632800"]),
    ("timestamptz", 'format = "epoch ms"', ["1709632800000"]),
    ("timestamptz", 'format = "%Y%m%d%H%M%S"', ["20240305100000"]),
    ("numeric", "more than 1000 digits", ["1" * 1001, "1e1000", "1e-1000"]),
    ("boolean", "map", ["2", "maybe"]),
    ("uuid", "not a UUID", [ID[:-1], "+" + "1" * 31, "0x" + "1" * 30, "1_" + "1" * 30]),
    ("date", "more than one reading.*format", ["03/04/2024", "5 Mar 24"]),
    ("date", "not a date", ["2023-02-29", "0000-01-01", "yesterday", "5 Foo 2024"]),
    ("date", "time of day", ["2024-03-05T10:00:00"]),
    ("timestamptz", "not a date", ["1709632800", "2024-03-05T10.5", "2024-03-05T10:30.5Z"]),
    ("timestamptz", "not a date", ["2024-03-05T10:00+02:99", "2024-03-05 10:00 EST"]),
    ("timestamptz", "clocks change", ["2024-03-31T02:30:00", "2024-10-27T02:30:00"]),
    ("timestamptz", "years 1 to 9999", ["0001-01-01T00:00:01+02", "9999-12-31T23:30:00Z"]),
]


def through_validator(text, kind, format=None):
    """As a message's value is read: the usual spellings take a shortcut."""
    return Validator([Field("v", kind, named("v"), format=format)], BERLIN).typed({"v": text})["v"]


@pytest.mark.parametrize(("kind", "format", "value", "spellings"), READ)
def test_a_spelling_with_one_reading_is_read(kind, format, value, spellings):
    for text in spellings:
        assert read_value(text, kind, format, BERLIN) == value, text
        assert through_validator(text, kind, format) == value, text


@pytest.mark.parametrize(("kind", "complaint", "spellings"), REFUSED)
def test_any_other_is_refused_with_its_cause(kind, complaint, spellings):
    for text in spellings:
        with pytest.raises(ValueError, match=complaint):
            read_value(text, kind, None, BERLIN)
        with pytest.raises(FieldError):
            through_validator(text, kind)


@pytest.mark.parametrize(
    ("kind", "format", "text"),
    [
        ("numeric", "1,234.56", "1,5"),
        ("numeric", "1.234,56", "1.5"),
        ("date", "%Y%m%d", "2024111"),
        ("date", "%d%m%Y", "20240305"),
        ("date", "%Y-%d-%m", "2024-03-25"),
        ("timestamptz", "%Y%m%d%H%M%S", "20240305"),
        ("timestamptz", "%Y%m%d%H%M%S", "2024030580000"),
        ("timestamptz", "epoch s", "5 Mar 2024"),
    ],
)
def test_a_declared_format_is_binding(kind, format, text):
    with pytest.raises(ValueError, match="doesn't fit the column's format"):
        read_value(text, kind, format, BERLIN)


@pytest.mark.parametrize("text", ["0000-00-00", "00000000", "0000-00-00 00:00:00", "00.00.0000"])
def test_a_date_of_zeros_is_no_date(text):
    assert through_validator(text, "date") is None
    assert through_validator(text, "timestamptz", "%d/%m/%Y") is None


TEXTS = st.one_of(
    st.text(),
    st.text("0123456789.,-+ eE'", max_size=12),
    st.from_regex(
        r"(0001|9999|2024)-[01][12]-[03]1([T ][0-9:]{8}(\.9{1,7})?(Z|-11)?)?", fullmatch=True
    ),
    st.sampled_from([text for *_, spellings in READ + REFUSED for text in spellings]),
)
FORMATS = st.sampled_from([None, "day first", "%d/%m/%Y %z", "%d %d", "%Y%m%d", "epoch ms"])


@settings(max_examples=200)
@given(TEXTS, FORMATS)
def test_any_text_gives_a_value_that_reads_back_or_a_complaint(text, format):
    for kind, python_type in PYTHON_TYPES.items():
        spelling = format if kind in ("date", "timestamptz") else None
        try:
            value = read_value(text, kind, spelling, BERLIN)
        except ValueError as error:
            assert str(error).startswith(("is ", "has ", "doesn't "))
            if kind not in TIMES or not is_no_date(text, spelling):
                with pytest.raises(FieldError):
                    through_validator(text, kind, spelling)
            continue
        assert type(value) is python_type
        assert through_validator(text, kind, spelling) == value
        assert read_value(as_text(value), kind, None, UTC) == value
        assert read_value(canonical(value), kind, None, UTC) == value
