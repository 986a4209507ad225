"""A clean text to its column's value: `map`, `type` and `format`, and then the rules."""

from collections.abc import Callable, Mapping
from datetime import datetime, time, tzinfo
from typing import Any

from starfeed.model.field import Field
from starfeed.model.text import UNSTORABLE, is_unstorable
from starfeed.model.times import is_no_date
from starfeed.model.values import TIMES, as_text, read_value
from starfeed.model.zones import finite, storable

# The ValueError's text continues a sentence that starts with the value. None is an empty text.
Converter = Callable[[str | None], Any]


def converter(field: Field, zone: tzinfo) -> Converter:
    """What one match gives. The rules are for the value that all its matches make."""
    if field.map is not None:
        return _translator(field.map)
    is_time = field.type in TIMES

    def convert(text: str | None) -> Any:
        if text is None or (is_time and is_no_date(text, field.format)):
            return None
        if is_unstorable(text):
            raise ValueError(UNSTORABLE)
        return read_value(text, field.type, field.format, zone)

    return convert


def _translator(codes: Mapping[str, Any]) -> Converter:
    # A value that is already translated stays, unless the map says what all others become.
    known = (
        {} if "*" in codes else {as_text(v).casefold(): v for v in codes.values() if v is not None}
    )
    known |= {code.casefold(): value for code, value in codes.items()}

    def translate(text: str | None) -> Any:
        if text is None or text in codes:
            return codes.get(text or "")
        if (code := text.casefold()) in known or "*" in codes:
            return known.get(code, codes.get("*"))
        raise ValueError('is not in the column\'s map; add it, or a "*" entry')

    return translate


def checked_converter(field: Field, zone: tzinfo, is_instant: bool = False) -> Converter:
    """`is_instant` is for a record's time and a fact's as_of, which have a place in history."""
    convert = converter(field, zone)

    def checked(text: str | None) -> Any:
        if (value := convert(text)) is None:
            if field.required:
                meaning = "stands for no date" if field.map is None else "is mapped to nothing"
                raise ValueError(f"{meaning}, but the column is required; send a value")
            return None
        if is_instant and field.type == "date":  # its first instant picks the versions
            finite(storable(datetime.combine(value, time.min), zone))
        elif is_instant:
            finite(value)
        _check_rules(field, value)
        return value

    return checked


def _check_rules(field: Field, value: Any) -> None:
    if field.max_length and field.map is None and len(value) > field.max_length:
        broken = f"is longer than the column's max_length, {field.max_length}"
    elif field.min is not None and value < field.min:
        broken = f"is less than the column's min, {as_text(field.min)}"
    elif field.max is not None and value > field.max:
        broken = f"is more than the column's max, {as_text(field.max)}"
    elif field.pattern and not field.pattern.fullmatch(as_text(value)):
        broken = f"doesn't match the column's pattern, {field.pattern.pattern}"
    else:
        return
    raise ValueError(f"{broken}; correct the value, or widen the rule")
