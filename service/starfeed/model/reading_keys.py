"""The keys that read a value, checked and laid over a field."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from typing import Any

from starfeed.model.cleaning import Call, Case, Edit, Replace
from starfeed.model.column_spec import ReadingSpec, Scalar
from starfeed.model.field import Field
from starfeed.model.hooks import find_hook
from starfeed.model.templates import constant
from starfeed.model.time_formats import EPOCHS
from starfeed.model.times import DAY_FIRST, MONTH_FIRST
from starfeed.model.values import (
    NUMBERS,
    TIMES,
    ExactNumber,
    TypeName,
    as_text,
    decimal_mark,
    read_value,
)


def typed(value: Scalar, kind: TypeName, zone: tzinfo) -> Any:
    try:
        return read_value(_text(value), kind, None, zone)
    except ValueError as error:
        raise ValueError(f"{value!r} {error}") from None


def _text(value: Scalar) -> str:
    if "\0" in (text := as_text(value)):
        raise ValueError("holds a NUL, which PostgreSQL can't store; remove it")
    return ExactNumber(text) if type(value) in (int, float) else text


def with_reading(field: Field, spec: ReadingSpec, zone: tzinfo) -> Field:
    """`field` may bring keys from a dimension's key. The spec's edits come before those."""
    changes: dict[str, Any] = {"edits": (*_edits(spec), *field.edits)}
    if spec.value is not None:
        changes["path"] = constant(_text(spec.value).strip())
    for name in ("null", "keep"):
        if (texts := getattr(spec, name)) is not None:
            changes[name] = markers(texts) | (getattr(field, name) or set())
    if spec.format is not None:
        changes["format"] = _checked_format(spec.format, field.type)
    if spec.map is not None:
        changes["map"] = {
            code: None if value == "" else typed(value, field.type, zone)
            for code, value in spec.map.items()
        }
    if spec.many is not None:
        changes["many"] = spec.many
    if spec.separator is not None:
        changes["separator"] = _text(spec.separator)
    for name in ("min", "max"):
        if (bound := getattr(spec, name)) is not None:
            if field.type not in (*NUMBERS, *TIMES):
                raise ValueError(f"{name} is for numbers, dates and times; set the column's type")
            changes[name] = typed(bound, field.type, zone)
    if spec.pattern is not None:
        changes["pattern"] = _regex("pattern", spec.pattern)
    return _consistent(replace(field, **changes))


def read_like(original: Field, field: Field) -> Field:
    """The field with the original's cleaning, format and rules."""
    names = ("null", "keep", "edits", "map", "format", "max_length", "min", "max", "pattern")
    return replace(field, **{name: getattr(original, name) for name in names})


def markers(texts: tuple[Scalar, ...]) -> frozenset[str]:
    return frozenset(as_text(text).strip() for text in texts)


def _consistent(field: Field) -> Field:
    if field.many in ("sum", "count") and field.type not in NUMBERS:
        raise ValueError(f'many = "{field.many}" gives a number; set the column\'s type')
    if field.many == "join" and field.type != "text":
        raise ValueError('many = "join" gives a text; remove the column\'s type')
    if field.min is not None and field.max is not None and field.min > field.max:
        raise ValueError("min is more than max, so no value could pass; swap them")
    if both := sorted((field.null or set()) & (field.keep or set())):
        raise ValueError(f"{both[0]!r} is in both null and keep; remove it from one")
    return field


def _edits(spec: ReadingSpec) -> Iterator[Edit]:
    for regex, replacement in spec.replace or ():
        pattern = _regex("replace", regex)
        try:
            pattern.sub(replacement, "")
        except (re.error, IndexError) as error:
            raise ValueError(
                f"replace: {replacement!r} is no replacement for {regex!r} ({error}); "
                r"write a group as \1, in single quotes"
            ) from None
        if re.search(r"\$\{?[1-9]", replacement) and pattern.groups:
            raise ValueError(rf"replace: write a group as \1, not as in {replacement!r}")
        yield Replace(pattern, replacement)
    if spec.case:
        yield Case(spec.case)
    if spec.call is not None:
        yield Call(spec.call, find_hook(spec.call))


def _regex(key: str, text: str) -> re.Pattern[str]:
    if "\b" in text:
        raise ValueError(rf"{key}: in double quotes, \b is a backspace; use single quotes")
    try:
        return re.compile(text)
    except (re.error, OverflowError) as error:
        raise ValueError(f"{key}: {text!r} is not a regular expression ({error})") from None


def _checked_format(format: str, kind: TypeName) -> str:
    if kind in NUMBERS and format not in EPOCHS:
        decimal_mark(format)
    elif kind not in TIMES:
        what = "dates and times" if format in EPOCHS else "numbers, dates and times"
        raise ValueError(f"this format is for {what}; set the column's type")
    elif format not in (DAY_FIRST, MONTH_FIRST, *EPOCHS):
        _check_pattern(format)
    return format


def _check_pattern(pattern: str) -> None:
    """strptime would drop a zone's name, and take 1900 for a missing year, without a word."""
    if "%Z" in pattern or pattern.endswith("Z"):
        raise ValueError("this format would ignore the zone; write %z, which reads Z and offsets")
    sample = datetime(2024, 3, 5, tzinfo=UTC)
    with suppress(ValueError, re.error):
        if datetime.strptime(sample.strftime(pattern), pattern).year == sample.year:  # noqa: DTZ007
            return
    names = ", ".join(f'"{name}"' for name in (DAY_FIRST, MONTH_FIRST, *EPOCHS))
    raise ValueError(f'a date\'s format is {names} or a pattern with a year, like "%d/%m/%Y"')
