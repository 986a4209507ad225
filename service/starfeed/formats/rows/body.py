"""Rows as an envelope's body, which a reject stores as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from starfeed.errors import RejectionError

Row = Sequence[str]  # trimmed cells; an empty one is NULL


@dataclass(slots=True)
class Rows:
    """One row, or the rows of one fact record."""

    header: tuple[str, ...]
    rows: list[Row]
    is_mixed: bool = False  # a row without a sure key, with each record that it could be a line of

    def __bytes__(self) -> bytes:
        return as_csv([self.header, *self.rows])


def as_csv(rows: Iterable[Row]) -> bytes:
    output = io.StringIO()
    csv.writer(output, lineterminator="\r\n").writerows(rows)
    return output.getvalue().encode(errors="backslashreplace")


def from_csv(body: bytes) -> list[Row]:
    """The rows of a reject's body, header first."""
    csv.field_size_limit(max(csv.field_size_limit(), len(body)))
    try:
        text = io.StringIO(body.decode("utf-8-sig"), newline="")
        rows: list[Row] = [[c.strip() for c in row] for row in csv.reader(text, strict=True) if row]
    except (UnicodeDecodeError, csv.Error) as error:
        raise RejectionError("malformed", f"the body is not CSV in UTF-8: {error}") from None
    if len(rows) < 2:
        raise RejectionError("empty", "the body needs a header and a row")
    return rows
