"""Rows of text cells, from a delimited file or a query, to records."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from starfeed.errors import ConfigError, RejectionError
from starfeed.formats.rows.body import Row, Rows, as_csv, from_csv
from starfeed.formats.rows.table import TableColumns, match_tables
from starfeed.model.envelope import Envelope, LoadOrigin
from starfeed.model.field import slot_of
from starfeed.model.personal import Erased
from starfeed.model.records import Reading, Sighting
from starfeed.model.star import Star
from starfeed.settings import Settings


class RowsReader:
    def __init__(self, star: Star, origin: LoadOrigin, settings: Settings) -> None:
        self._star, self._origin, self._settings = star, origin, settings
        # Those of the last body. Only a corrected reject may bring another header.
        self._header: tuple[str, ...] | None = None
        self._tables: list[TableColumns] = []
        self._fed: list[TableColumns] = []

    def _match(self, header: tuple[str, ...]) -> None:
        if header == self._header:
            return
        try:
            self._tables = match_tables(self._star, header, self._origin.options, self._settings)
        except ConfigError as error:
            raise RejectionError("unreadable", str(error)) from None
        self._header = header
        self._fed = [each for each in self._tables if each.table.table in self._origin.read_for]

    def read(self, envelope: Envelope, now: datetime, max_weight: int) -> Reading:
        """No weight is too much: rows come from a command, which has the process to itself."""
        if type(body := envelope.body) is Rows:
            if body.header is not self._header:
                self._match(body.header)
            header = body.header
            groups = self._grouped(body.rows, len(header)) if body.is_mixed else [body.rows]
        else:
            first, *rows = from_csv(bytes(body))
            self._match(header := tuple(first))
            groups = self._grouped(rows, len(header))
        reading, width = Reading([]), len(header)
        for group in groups:
            for row in group:
                if len(row) != width:
                    self._pass_over(row, width, reading)
                    group = [each for each in group if each is not row]
            for table in self._fed if group else ():
                table.read(group, now, reading)
        return reading

    def _pass_over(self, row: Row, width: int, reading: Reading) -> None:
        if not all(table.passes_over(row, width) for table in self._fed):
            raise RejectionError(
                "malformed",
                f"the row has {len(row)} cells and the header {width}; "
                "look for a delimiter in a cell without quotes",
            )
        reading.skipped += len(self._fed)

    def _grouped(self, rows: Sequence[Row], width: int) -> list[list[Row]]:
        """The rows of each fact record. Any other row stands alone."""
        fact = next((each for each in self._fed if each.table.as_of), None)
        if fact is None:
            return [[row] for row in rows]
        keys: dict[object, list[Row]] = {}
        for number, row in enumerate(rows):
            keys.setdefault(fact.key(row) or number, []).append(row)
        return [
            [own[n] for n in some] for own in keys.values() for some in fact.revisions(own, width)
        ]

    def inspect(self, envelope: Envelope) -> "RowsInspection":
        text = (body := bytes(envelope.body)).decode(errors="replace")
        try:
            header, *rows = from_csv(body)
            self._match(tuple(header))
        except RejectionError:
            return RowsInspection(text, (), [], [])
        return RowsInspection(
            text,
            header,
            [list(row) for row in rows],
            [each for t in self._tables for each in t.sources()],
        )


class RowsInspection:
    def __init__(
        self, text: str, header: Row, rows: list[list[str]], tables: Sequence[TableColumns]
    ) -> None:
        self.text = text
        self._header, self._rows, self._tables = header, rows, tables
        self.is_sound = bool(rows) and all(len(row) == len(header) for row in rows)
        # A delimiter too many or too few shifts every cell after it.
        self.has_sure_keys = self.is_sound or all(each.key_columns == [0] for each in tables)

    def sightings(self) -> Iterator[Sighting]:
        return (sighting for sighting, _ in self._records())

    def _records(self) -> Iterator[tuple[Sighting, list[str]]]:
        padding = [""] * len(self._header)
        for each in self._tables:
            for row in self._rows:
                cells = [*row, *padding]
                lines = each.lines([cells]) if each.table.lines else ()
                yield each.builder.sight(each.raw(cells), lines), row

    def redacted(self, erased: Erased) -> bytes:
        for (subject, _), row in [each for each in self._records() if each[0].subject in erased]:
            needed = {
                number
                for each in self._tables
                for place, number in each.columns.items()
                if each.table.table != subject[0] or slot_of(place) not in erased[subject]
            }
            row[:] = [cell if number in needed else "" for number, cell in enumerate(row)]
        return as_csv([self._header, *self._rows])

    def properties(self, erased: Erased) -> dict[str, Any]:
        return {}
