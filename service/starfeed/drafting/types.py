"""The likely type of a value, by all its texts and its name."""

import re
from datetime import UTC
from typing import Any, NamedTuple

from starfeed.drafting import hints
from starfeed.drafting.shapes import Leaf
from starfeed.model.times import DAY_FIRST, MONTH_FIRST
from starfeed.model.values import TypeName, read_value

_WHOLE = re.compile(r"-?(0|[1-9][0-9]*)")
# With a leading zero or a plus, it is more likely a code or a phone number.
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)([.,][0-9]+)*([eE][+-]?[0-9]+)?")
_EPOCHS = {10: "epoch s", 13: "epoch ms", 16: "epoch us"}  # by digits, from 2001 to 2286


class Kind(NamedTuple):
    type: TypeName
    format: str | None = None
    doubt: str | None = None

    @property
    def is_time(self) -> bool:
        return self.type in ("date", "timestamptz")

    def read(self, leaf: Leaf) -> list[Any] | None:
        """None unless it can read all the values."""
        try:
            return [read_value(text, self.type, self.format, UTC) for text in leaf.values]
        except ValueError:
            return None


TEXT = Kind("text")


def kind_of(leaf: Leaf) -> Kind:
    if leaf.repeats or not (texts := set(leaf.values)):
        return TEXT
    if {text.lower() for text in texts} <= {"true", "false"}:
        return Kind("boolean")
    if all(map(_DECIMAL.fullmatch, texts)) and (kind := _number(leaf, texts)):
        return kind
    if all(len(text) == 36 for text in texts) and Kind("uuid").read(leaf):
        return Kind("uuid")
    return _time(leaf) or TEXT


def _number(leaf: Leaf, texts: set[str]) -> Kind | None:
    name, is_whole = leaf.name, all(map(_WHOLE.fullmatch, texts))
    if is_whole and hints.is_time(name):
        epoch = _EPOCHS.get(len(min(texts))) if len(set(map(len, texts))) == 1 else None
        if kind := Kind("timestamptz", epoch) if epoch else _time(leaf):
            return kind
    if hints.is_code(name) or (hints.is_identifier(name) and not is_whole):
        return TEXT
    if is_whole and (hints.is_identifier(name) or not hints.is_decimal(name)):
        return Kind("bigint") if Kind("bigint").read(leaf) else TEXT
    if not any("," in text for text in texts):
        return Kind("numeric") if Kind("numeric").read(leaf) else None
    return _one_of(leaf, "numeric", "1,234.56", "1.234,56")


def _time(leaf: Leaf) -> Kind | None:
    has_clock = any(":" in text or (len(text) > 12 and "T" in text) for text in leaf.values)
    kind: TypeName = "timestamptz" if has_clock else "date"
    if any(text.isdigit() for text in leaf.values) and not hints.is_time(leaf.name):
        return None
    if all(re.match(r"\d{4}", text) for text in leaf.values):
        return Kind(kind) if Kind(kind).read(leaf) else None
    return _one_of(leaf, kind, DAY_FIRST, MONTH_FIRST)


def _one_of(leaf: Leaf, kind: TypeName, one: str, other: str) -> Kind | None:
    """The format that the samples settle. Where they don't, nothing is guessed."""
    first, second = Kind(kind, one).read(leaf), Kind(kind, other).read(leaf)
    if first is None or second is None:
        return None if first is second else Kind(kind, other if first is None else one)
    if first == second:
        return Kind(kind)
    return Kind("text", doubt=f'for type = "{kind}", set format = "{one}" or "{other}"')
