"""Several matches of one path to one text: by `many`, or because they say the same."""

from collections.abc import Callable, Sequence
from decimal import MAX_PREC, Context, Decimal
from functools import reduce
from typing import Any

from starfeed.formats.raw import ABSENT, Fault, Outcome, Text, quoted
from starfeed.model.conversion import converter
from starfeed.model.field import Slot
from starfeed.model.star import Table
from starfeed.model.values import ExactNumber

_EXACT = Context(prec=MAX_PREC)


class Combiner:
    def __init__(self, table: Table, slot: Slot) -> None:
        self._field = table.sought[slot]
        self._convert = converter(self._field, table.zone)
        self._is_measure = slot in table.measures
        # In a partial record, no match says nothing. It mustn't set a count to 0.
        self._is_whole = table.absent_is_null or (slot in table.line_slots and not table.line_key)

    def combined(self, matches: Sequence[Text], clean: Callable[[Text], Outcome]) -> Outcome:
        many = self._field.many
        if many == "count":
            return self._count(matches, clean)
        cleaned = map(clean, reversed(matches) if many == "last" else matches)
        present = (text for text in cleaned if text is not ABSENT)
        if many in ("first", "last"):
            return next(present, ABSENT)
        texts, values = [], []
        for text in present:
            if isinstance(text, Fault):
                return text
            texts.append(text)
            try:
                values.append(self._convert(text))
            except ValueError as error:
                return Fault(f"{quoted(text)} {error}")
        if not texts:
            return ABSENT
        if many is None:
            other = "sum" if self._is_measure else "join" if self._field.type == "text" else "last"
            remedy = f'narrow its path, or set many = "first" or "{other}"'
            fault = ambiguous(texts, values, self._is_measure, remedy)
            return texts[0] if fault is None else fault
        if not (values := [value for value in values if value is not None]):
            return None
        if many == "join":
            return self._field.separator.join(values)
        return ExactNumber(f"{reduce(_EXACT.add, values, Decimal(0)):f}")

    def _count(self, matches: Sequence[Text], clean: Callable[[Text], Outcome]) -> Outcome:
        """Elements count whatever they hold, unless they are nil or a text that is cleaned away."""
        cleaned = [clean(match) if match else match for match in matches]
        for match, text in zip(matches, cleaned, strict=True):
            if match and isinstance(text, Fault):
                return text
        present = [text for text in cleaned if text is not ABSENT]
        if not present and not self._is_whole:
            return ABSENT
        return ExactNumber(len(present) - present.count(None))


def ambiguous(
    texts: Sequence[str | None], values: Sequence[Any], is_measure: bool, remedy: str
) -> Fault | None:
    """Equal matches say one thing twice, but two discounts of 5.00 are not one."""
    first = texts[0]
    for text, value in zip(texts[1:], values[1:], strict=True):
        if value != values[0]:
            return Fault(f"matches both {quoted(first)} and {quoted(text)}; {remedy}")
        if is_measure and value is not None:
            return Fault(f"matches {quoted(first)} {len(texts)} times, and is a measure; {remedy}")
    return None
