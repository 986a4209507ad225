"""Delimited text as spreadsheets and databases export it."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any, TextIO

from starfeed.errors import ConfigError, StarfeedError
from starfeed.formats.rows.headers import bare
from starfeed.operations.backfill.scratch import Numbered

_DELIMITERS = ",;\t|"
_HEADER_LINES = 50


class Delimited:
    def __init__(
        self,
        file: TextIO,
        delimiter: str | None,
        columns: Sequence[str] | None,
        recognized: Callable[[Sequence[str]], int],
        max_bytes: int,
        quote: str | None = None,
    ) -> None:
        """`recognized` says how many of the model's columns a row would name as a header.

        `quote` is a character, or "none". If it isn't given, `"` is taken wherever that is safe.
        """
        self._quote = quote
        csv.field_size_limit(max_bytes)
        lines = _lines(file, max_bytes)
        first = list(islice(lines, _HEADER_LINES))
        if not any(line.strip() for line in first):
            raise StarfeedError("the file is empty")
        first[0] = first[0].removeprefix("\ufeff")
        # The header is the row that names most columns, under the delimiter that shows most.
        best, self.delimiter, self._skipped = -1, ",", 0
        self.header: list[str] = list(columns or ())
        for candidate in delimiter or _DELIMITERS.replace(quote or '"', ""):
            rows = list(_sample(first, _dialect(candidate, quote)))
            if columns:
                score = sum(len(row) == len(columns) for _, row in rows)
                if score > best:
                    best, self.delimiter = score, candidate
                continue
            for line, row in rows:
                if (score := recognized(row)) > best:
                    best, self.delimiter, self._skipped, self.header = score, candidate, line, row
        if columns and not best:
            raise ConfigError(
                f"--columns names {len(columns)} columns, and no row at the start of the file "
                "has that many; check it, and --delimiter"
            )
        while self.header and not self.header[-1]:
            self.header.pop()
        self._lines = chain(first[self._skipped :], lines)

    def __iter__(self) -> Iterator[Numbered]:
        taken: list[str] = []  # the lines of the row in hand

        def lines() -> Iterator[str]:
            for each in self._lines:
                taken.append(each)
                yield each

        reader = csv.reader(lines(), **_dialect(self.delimiter, self._quote), strict=True)
        width, names = len(self.header), [bare(name) for name in self.header]
        first_names = {self.header[0], self.header[0].upper(), self.header[0].lower()}
        line = self._skipped + 1
        try:
            for cells in reader:
                if len(taken) > 1 and not self._quote:
                    self._refuse_fused(line, taken)
                taken.clear()
                row = [cell.strip() for cell in cells]
                if len(row) > width and not any(row[width:]):
                    del row[width:]
                # Not data: an empty row, the rule that some tools draw, the header again.
                if row and (row[0].strip("-+") or "".join(row).strip("-+")):
                    is_header = (line == 1 or row[0] in first_names) and [*map(bare, row)] == names
                    if not is_header:
                        yield line, row
                line = self._skipped + reader.line_num + 1
        except csv.Error as error:
            raise StarfeedError(
                f"line {line} is not well-formed delimited text ({error}); "
                "look for a quote that isn't closed or doubled, or pass --quote none if quotes "
                "are plain text in this file. Nothing was loaded"
            ) from None

    def _refuse_fused(self, line: int, lines: Sequence[str]) -> None:
        first, *others = (each.count(self.delimiter) + 1 >= len(self.header) for each in lines)
        if first and any(others) and len(self.header) > 1:
            raise StarfeedError(
                f"a quote on line {line} joins {len(lines)} lines that look like rows; "
                "pass --quote none if quotes are plain text in this file, or --quote '\"' if they "
                "enclose cells. Nothing was loaded"
            )


def _dialect(delimiter: str, quote: str | None) -> dict[str, Any]:
    quoting = {"quoting": csv.QUOTE_NONE} if quote == "none" else {"quotechar": quote or '"'}
    return {"delimiter": delimiter, "skipinitialspace": delimiter != " ", **quoting}


def _sample(lines: list[str], dialect: dict[str, Any]) -> Iterator[Numbered]:
    reader = csv.reader(lines, **dialect)
    with suppress(csv.Error):
        for row in reader:
            if any(row):
                yield reader.line_num, [cell.strip() for cell in row]


def _lines(file: TextIO, max_bytes: int) -> Iterator[str]:
    try:
        for number, line in enumerate(iter(partial(file.readline, max_bytes + 1), ""), 1):
            if len(line) > max_bytes:
                raise StarfeedError(f"line {number} is longer than {max_bytes:,} characters")
            yield line
    except UnicodeError:
        raise StarfeedError(
            f"the file is not {file.encoding} text; pass the --encoding that it was saved in"
        ) from None
