"""Rows of text cells, from a delimited file or a query, to records."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from operator import itemgetter

from starfeed.errors import ConfigError, RejectionError
from starfeed.formats.load_options import Extract, LoadBuilder, load_fields, with_ends
from starfeed.formats.rows.headers import match_headers
from starfeed.formats.rows.survey import DOUBTS
from starfeed.formats.values import FieldError, Validator
from starfeed.formats.xml.walk import Raw, quoted
from starfeed.model.paths import Path
from starfeed.model.records import Key, Reading, Record
from starfeed.model.star import SEQUENCE, TIME, Dimension, Fact, Star
from starfeed.settings import Settings

Row = Sequence[str]  # trimmed cells; an empty one is NULL


def paths_of(table: Dimension | Fact, extract: Extract) -> dict[str, Path]:
    paths = {slot: field.path for slot, field in load_fields(table, extract).items()}
    return paths | {f"\0where{n}": path for n, (path, _) in enumerate(table.where)}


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


class TableColumns:
    """One table's share of each row."""

    def __init__(
        self,
        star: Star,
        table: Dimension | Fact,
        header: Row,
        columns: dict[str, int],
        extract: Extract,
        settings: Settings,
    ) -> None:
        self.table, self.columns = table, columns
        self.fields = load_fields(table, extract)
        self._doubts = []
        for slot, field in self.fields.items():
            if slot in columns and field.format is None and field.map is None:
                name = header[columns[slot]]
                if field.type != "text":
                    self.fields[slot] = replace(field, format=extract.formats.get(name))
                self._doubts += [
                    (columns[slot], name, *DOUBTS[d]) for d in extract.doubts.get(name, ())
                ]
        self.builder = LoadBuilder(star, table, self.fields, extract, settings)
        lines = self.builder.line_fields
        self._own = [(slot, number) for slot, number in columns.items() if slot not in lines]
        self._own_cells = itemgetter(*[number for _, number in self._own] or [0])
        self._line = [(slot, number) for slot, number in columns.items() if slot in lines]
        slots = [slot for slot in (*table.key, TIME, SEQUENCE) if slot in columns]
        self._identity = Validator([self.fields[slot] for slot in slots], star.zone)
        self._identity_columns = [columns[slot] for slot in slots]

    def raw(self, row: Row) -> Raw:
        return {slot: row[number] or None for slot, number in self._own}

    def spelled_identity(self, row: Row) -> list[str]:
        """A short row still joins its record if it can, so that the record is rejected whole."""
        return [row[number] if number < len(row) else "" for number in self._identity_columns]

    def identity(self, row: Row) -> Key | None:
        """Equal for the rows of one fact record, however they spell its key and time."""
        cells = zip(self._identity.fields, self.spelled_identity(row), strict=True)
        try:
            return tuple(
                self._identity.typed({slot: cell or None for slot, cell in cells}).values()
            )
        except FieldError:
            return None

    def record(self, rows: Sequence[Row], now: datetime) -> Record | None:
        """None if `where` skips it."""
        builder = self.builder
        if builder.where:
            rows = [row for row in rows if builder.wants(self.raw(row))]
            if not rows:
                return None
        for number, name, pattern, complaint in self._doubts:
            for row in rows:
                if pattern.fullmatch(row[number]):
                    raise RejectionError("bad_value", f"{name} {quoted(row[number])} {complaint}")
        raw = self.raw(rows[0])
        if not self._line and len(rows) == 1 and not builder.has_lines:
            return builder.build(raw, (), [], now)
        lines: list[Raw] = [{slot: row[n] or None for slot, n in self._line} for row in rows]
        record = builder.build(raw, lines, [], now)
        for row in rows[1:]:
            if self._own_cells(row) == self._own_cells(rows[0]):
                continue
            if builder.build(self.raw(row), lines[:1], [], now).values != record.values:
                raise RejectionError(
                    "duplicate_key",
                    f"{self.table.name} {record.member[:80]}: rows with this key and time differ "
                    f"outside their lines, so {', '.join(self.table.key)} is not unique",
                )
        return record


class RowReader:
    def __init__(self, star: Star, header: Row, extract: Extract, settings: Settings) -> None:
        self.header, self.extract = header, extract
        tables = [star.tables[name] for name in extract.tables]
        matched = match_headers(header, [paths_of(table, extract) for table in tables])
        self.tables = [
            TableColumns(star, table, header, columns, extract, settings)
            for table, columns in zip(tables, matched, strict=True)
        ]

    def require_columns(self) -> None:
        extract = self.extract
        for each in self.tables:
            asked = {TIME: extract.time} if extract.time else {}
            for slot, path in paths_of(each.table, extract).items():
                field = each.fields.get(slot)
                optional = field and not field.required and slot not in asked
                if slot not in each.columns and not (optional and _is_the_models(each.table, slot)):
                    raise ConfigError(
                        f"{each.table.name} needs a column {path.text!r}, and the source has: "
                        f"{', '.join(self.header)[:300]}"
                    )
            if TIME not in each.columns and extract.default_time(each.table) is None:
                raise no_time(each.table)

    def read(self, rows: Sequence[Row], tables: Iterable[TableColumns], now: datetime) -> Reading:
        for row in rows:
            if len(row) != len(self.header):
                raise RejectionError(
                    "malformed",
                    f"the row has {len(row)} cells and the header {len(self.header)}; "
                    "look for a delimiter in a cell without quotes",
                )
        records, skipped = [], 0
        for table in tables:
            if record := table.record(rows, now):
                records.append(record)
            else:
                skipped += 1
        return Reading(with_ends(records) if self.extract.until else records, skipped)


def _is_the_models(table: Dimension | Fact, slot: str) -> bool:
    return slot in table.controls or not slot.startswith("\0")


def no_time(table: Dimension | Fact) -> ConfigError:
    return ConfigError(
        f"{table.name} has a queue, and these rows have no time, so they could undo live changes; "
        "pass --at with the moment of the extract, or --time COLUMN"
    )
