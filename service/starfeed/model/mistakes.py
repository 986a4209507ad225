"""Mistakes in a model file, each as one line with its place and the likely fix."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from types import NoneType, UnionType
from typing import Annotated, Any, TypeGuard, TypeVar, Union, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from starfeed.model.column_spec import Section
from starfeed.model.values import PYTHON_TYPES

S = TypeVar("S", bound=Section)


class MistakeError(Exception):
    """A mistake in the model file, as `place: what to do`."""


@contextmanager
def at(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise MistakeError(f"{place}: {error}") from None


def suggestion(name: str, known: Iterable[str]) -> str:
    names = list(known)
    # Swapped letters first: difflib finds `form` closer to `format` than to `from`.
    close = [each for each in names if sorted(each) == sorted(name)]
    close = close or get_close_matches(name, names, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from: {', '.join(names) or 'none'}"


def toml_advice(text: str, complaint: str) -> str:
    """For the mistakes that tomllib's words, or the eye, don't show."""
    if not (place := re.search(r"line (\d+), column (\d+)", complaint)):
        return ""
    line = text.split("\n")[int(place[1]) - 1]
    culprit = line[int(place[2]) - 1 :][:1]
    if "Unescaped" in complaint or "hex value" in complaint:
        return "; put a text with backslashes in single quotes, as in pattern = '\\d+'"
    if line.startswith("```"):
        return "; remove the ``` lines around the model"
    if not culprit.isascii():
        name = unicodedata.name(culprit, "unknown character").lower()
        return f"; a {name} is there, so retype it as a plain one, or quote the name that has it"
    return ""


def validated(section: type[S], data: object, place: str = "") -> S:
    """`place` is where `data` is in the file."""
    try:
        return section.model_validate(data)
    except ValidationError as error:
        # A misspelled key is also a missing one, and the spelling is the better clue.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise MistakeError(_explain(section, first, place)) from None


def _explain(section: type[Section], error: ErrorDetails, start: str) -> str:
    steps, keys = _traced(section, error["loc"])
    *parents, last = location = [*filter(None, [start]), *steps]
    place = ".".join(parents) or "top level"
    if error["type"] == "extra_forbidden":
        return f"{place}: unknown key {last!r}; {suggestion(last, keys)}"
    if error["type"] == "missing" and isinstance(error["loc"][-1], int):
        return f'{".".join(location)}: write a pair, as in ["^0+", ""]'
    if error["type"] == "missing":
        return f"{place}: {last!r} is missing; add it"
    if last == "type" and error["type"] == "literal_error":
        return f"{place}: unknown type {error['input']!r}; choose from: {', '.join(PYTHON_TYPES)}"
    if last == "scd" and error["type"] == "literal_error":
        return f"{place}: scd is 0, 1 or 2; type 3 is previous = true, and type 6 current = true"
    if last == "max_future" and error["type"].startswith(("time_delta", "greater_than")):
        return f'{place}.max_future: write a span of time, such as "90 minutes" or "2 days"'
    if "replace" in error["loc"] and error["type"] in ("tuple_type", "too_long", "string_type"):
        return f'{".".join(location)}: write a list of pairs, as in replace = [["^0+", ""]]'
    if error["loc"][-1:] == ("bool",):  # the first kind that a Scalar tries
        return f"{place}.{last}: write one text, number, date, true or false"
    if last == "keep_messages":
        return f'{place}.{last}: write a span of time such as "90d", or "forever", or 0'
    if error["type"] == "too_short":
        return f"{place}.{last}: the list is empty; give at least one entry"
    if error["type"] == "model_type":
        return f'{".".join(location)}: write it as a table, such as {{ from = "name" }} or {{}}'
    return f"{'.'.join(location)}: {error['msg'].replace('Input should', 'it should')}"


def _traced(section: type[Section], location: Iterable[str | int]) -> tuple[list[str], list[str]]:
    """The location as the file has it, and the keys of the last section on the way.

    pydantic adds a step for each member of a union that it tries, which the file doesn't have.
    """
    steps: list[str] = []
    keys: list[str] = []
    kinds: list[Any] = [section]
    for step in location:
        kinds = list(_members(kinds))
        if len(kinds) > 1:
            sections = [kind for kind in kinds if _is_section(kind) and kind.__name__ in str(step)]
            kinds = sections or [kind for kind in kinds if get_origin(kind) in (tuple, dict)][:1]
            continue
        kind = kinds[0] if kinds else None
        if isinstance(step, int):
            steps[-1] += f"[{step + 1}]"
        else:
            steps.append(step)
        if _is_section(kind):
            fields = {
                each.alias or name: each.annotation for name, each in kind.model_fields.items()
            }
            keys, kinds = list(fields), [fields.get(str(step))]
        else:
            kinds = [each for each in get_args(kind) if each is not Ellipsis][-1:]
    return steps, keys


def _is_section(kind: Any) -> TypeGuard[type[Section]]:
    return isinstance(kind, type) and issubclass(kind, Section)


def _members(kinds: Iterable[Any]) -> Iterator[Any]:
    for kind in kinds:
        if get_origin(kind) is Annotated:
            yield from _members(get_args(kind)[:1])
        elif get_origin(kind) in (Union, UnionType):
            yield from _members(get_args(kind))
        elif kind is not NoneType:
            yield kind
