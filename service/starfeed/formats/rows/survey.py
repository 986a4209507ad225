"""What a column's cells, taken together, say about a format that one cell leaves open."""

import re
from collections.abc import Callable, Mapping, Sequence

from starfeed.model.times import DAY_FIRST, MONTH_FIRST
from starfeed.model.values import TypeName, number_readings

_NINES = str.maketrans("012345678", "9" * 9)
_OVER_TWELVE = r"(?:1[3-9]|2\d|3[01])"
_ORDERS = {
    DAY_FIRST: re.compile(rf"\n{_OVER_TWELVE}[-/. ]+\d\d?[-/. ]+\d{{4}}"),
    MONTH_FIRST: re.compile(rf"\n\d\d?[-/. ]+{_OVER_TWELVE}[-/. ]+\d{{4}}"),
}
_FORMATS = {",": "1.234,56", ".": "1,234.56", DAY_FIRST: DAY_FIRST, MONTH_FIRST: MONTH_FIRST}
_MAX_NUMBER = 60

# Cells that could be read, but might be misread: the pattern, and why its row is rejected.
AMBIGUITIES = {
    "thousands": (
        re.compile(r"[(+-]?[1-9]\d{0,2}\.\d{3}[)-]?"),
        'may be thousands or a fraction; set the column\'s format to "1.234,56" or "1,234.56"',
    ),
    "exponent": (
        re.compile(r"\d[.,]\d+E\+\d\d"),
        "looks like a number that a spreadsheet cut short; export the column as text",
    ),
    "zero byte": (
        re.compile(r"[^\0]*\0.*", re.DOTALL),
        "has a NUL character, which PostgreSQL can't store; remove it",
    ),
    "null": (
        re.compile("NULL"),
        "may be text or no value; pass --null NULL, or --null '' if it is text",
    ),
}


class Survey:
    def __init__(
        self, kinds: Mapping[int, TypeName], cleaners: Mapping[int, Callable[[str], str] | None]
    ) -> None:
        """`kinds` are the types of the columns to watch, by number."""
        self._kinds, self._cleaners = kinds, cleaners
        self._evidence: dict[int, set[str]] = {number: set() for number in kinds}
        self._seen: dict[int, set[str]] = {number: set() for number in kinds}

    def add(self, rows: Sequence[Sequence[str]]) -> None:
        for number, kind in self._kinds.items():
            cells = [row[number] for row in rows]
            if cleaned := self._cleaners.get(number):
                cells = list(map(cleaned, cells))
            text = "\n" + "\n".join(cells)
            evidence, seen = self._evidence[number], self._seen[number]
            if kind in ("date", "timestamptz"):
                evidence.update(order for order, sign in _ORDERS.items() if sign.search(text))
            elif kind == "text":
                seen.update(["null"] if "NULL" in cells else [])
                seen.update(["zero byte"] if "\0" in text else [])
            elif kind in ("integer", "bigint", "numeric"):
                for shape in set(text.translate(_NINES).split("\n")):
                    marks = number_readings(shape) if len(shape) < _MAX_NUMBER else {}
                    evidence.update(marks if len(marks) == 1 else ())
                    seen.update(["comma"] if "," in shape else [])
                    seen.update(
                        ["thousands"] if AMBIGUITIES["thousands"][0].fullmatch(shape) else []
                    )
            if kind in ("text", "integer", "bigint") and "E+" in text:
                seen.add("exponent")

    def formats(self) -> dict[int, str]:
        return {
            number: _FORMATS[next(iter(evidence))]
            for number, evidence in self._evidence.items()
            # Plain dot decimals need no format, and are read faster without one.
            if len(evidence) == 1 and (evidence != {"."} or "comma" in self._seen[number])
        }

    def ambiguities(self, delimiter: str, knows_null: bool) -> dict[int, tuple[str, ...]]:
        everywhere = set().union(*self._evidence.values())
        # Semicolons are what a spreadsheet writes where the comma is the decimal mark.
        commas = "," in everywhere or (delimiter == ";" and "." not in everywhere)
        ambiguities = {}
        for number, seen in self._seen.items():
            holds = {
                "thousands": commas and len(self._evidence[number]) != 1,
                "exponent": True,
                "zero byte": True,
                "null": not knows_null,
            }
            if names := tuple(name for name in AMBIGUITIES if name in seen and holds[name]):
                ambiguities[number] = names
        return ambiguities
