"""Finds each table's texts in rows, by their header."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from itertools import compress, pairwise
from operator import itemgetter

from starfeed.errors import ConfigError, RejectionError
from starfeed.formats.duplicates import refuse_duplicates
from starfeed.formats.load_records import LoadBuilder
from starfeed.formats.rows.body import Row
from starfeed.formats.rows.headers import match_headers
from starfeed.formats.rows.survey import AMBIGUITIES
from starfeed.formats.values import ControlValidator, FieldError, Raw, Validator, quoted
from starfeed.model.field import Control, Field, Slot
from starfeed.model.load_options import LoadOptions, no_time
from starfeed.model.records import Key, Reading
from starfeed.model.star import Star, Table
from starfeed.model.weight import row_weight
from starfeed.settings import Settings

_UNTIL = Control.UNTIL


def match_tables(
    star: Star, header: Row, options: LoadOptions, settings: Settings
) -> list["TableColumns"]:
    """Raises ConfigError if the header lacks a column that one of the load's tables needs."""
    tables = [options.applied_to(star.tables[name]) for name in options.tables]
    # A row has no element's name to show its kind, so only `where` can send it to another source.
    sources = [
        [each for each in t.sources if each.record == t.record and (t.where or each is t)]
        for t in tables
    ]
    flat = [each for some in sources for each in some]
    matched = dict(zip(flat, match_headers(header, [each.paths for each in flat]), strict=True))
    for source, columns in matched.items():
        _require_columns(source, header, columns, options)
    made = [
        [TableColumns(each, header, matched[each], options, settings) for each in some]
        for some in sources
    ]
    for some in made:
        for earlier, later in pairwise(some):
            earlier.fallback = later
    return [some[0] for some in made]


def _require_columns(
    table: Table, header: Row, columns: dict[Slot, int], options: LoadOptions
) -> None:
    asked_for = (Control.UNTIL, Control.TIME) if options.time else (Control.UNTIL,)
    for slot, path in table.paths.items():
        field = table.slots.get(slot)
        # A delete needs only its key, and a partial fact only its keys.
        is_excused = slot not in table.key and (
            table.deletes_all or bool(table.as_of and not table.absent_is_null)
        )
        if slot not in columns and (
            field is None or (field.required and not is_excused) or slot in asked_for
        ):
            raise ConfigError(
                f"{table.name} needs a column {path.text!r}, and the source has: "
                f"{', '.join(header)[:300]}"
            )
    if Control.TIME not in columns and options.default_time(table) is None:
        raise no_time(table)


class TableColumns:
    """One table's share of each row."""

    def __init__(
        self,
        table: Table,
        header: Row,
        columns: dict[Slot, int],
        options: LoadOptions,
        settings: Settings,
    ) -> None:
        self.columns = columns
        self.fallback: TableColumns | None = None  # the next source, for what `where` passes over
        self._ambiguities = []
        formats = {}
        for slot, field in table.slots.items():
            if slot in columns and field.format is None and field.map is None:
                name = header[columns[slot]]
                if field.type != "text" and name in options.formats:
                    formats[slot] = options.formats[name]
                for each in options.ambiguities.get(name, ()):
                    self._ambiguities.append((columns[slot], name, *AMBIGUITIES[each]))

        def settled(slot: Slot, field: Field) -> Field:
            return replace(field, format=formats[slot]) if slot in formats else field

        self.table = table = replace(
            table,
            fields={name: settled(name, field) for name, field in table.fields.items()},
            line_fields={name: settled(name, field) for name, field in table.line_fields.items()},
            controls={each: settled(each, field) for each, field in table.controls.items()},
        )
        self.builder = LoadBuilder(table, settings, options)
        self._row_weight = row_weight(table)
        self._own = [(slot, n) for slot, n in columns.items() if slot not in table.line_slots]
        self._own_cells = itemgetter(*[number for _, number in self._own] or [0])
        self._line = [(slot, n) for slot, n in columns.items() if slot in table.line_slots]
        self._order = [each for each in (Control.TIME, Control.SEQUENCE) if each in columns]
        self._identity: list[Slot] = [*table.key, *self._order]
        self._identity_columns = [columns[slot] for slot in self._identity]
        self._key = Validator([table.fields[name] for name in table.key], table.zone).typed
        self._control = ControlValidator(table.controls, table.zone).typed

    def sources(self) -> list["TableColumns"]:
        return [self, *(self.fallback.sources() if self.fallback else [])]

    def raw(self, row: Row) -> Raw:
        return {slot: row[number] or None for slot, number in self._own}

    def identity_cells(self, row: Row) -> list[str]:
        """A short row still joins its record if it can, so that the record is rejected whole."""
        return [row[number] if number < len(row) else "" for number in self._identity_columns]

    def identity(self, row: Row) -> Key | None:
        """Equal for the rows of one fact record, however they write its key and time."""
        cells = zip(self._identity, self.identity_cells(row), strict=True)
        raw = {slot: cell or None for slot, cell in cells}
        try:
            return (*self._key(raw).values(), *[self._control(raw, each) for each in self._order])
        except FieldError:
            return None

    def read(self, rows: Sequence[Row], now: datetime, reading: Reading) -> None:
        """Adds the record that the rows give, unless `where` skips them."""
        builder = self.builder
        if self.table.where:
            wanted = [builder.wants(self.raw(row)) for row in rows]
            passed = [row for row, is_wanted in zip(rows, wanted, strict=True) if not is_wanted]
            rows = list(compress(rows, wanted))
            if passed and self.fallback:
                self.fallback.read(passed, now, reading)
            elif not rows:
                reading.skipped += 1
            if not rows:
                return
        for number, name, pattern, complaint in self._ambiguities:
            for row in rows:
                if pattern.fullmatch(row[number]):
                    raise RejectionError("bad_value", f"{name} {quoted(row[number])} {complaint}")
        raw = self.raw(rows[0])
        lines: list[Raw] = []
        if self.table.lines:
            lines = [{slot: row[number] or None for slot, number in self._line} for row in rows]
            if (
                not self.table.absent_is_null
            ):  # A row with no line's cell is about the record alone.
                lines = [line for line in lines if any(line.values())]
        reading.records.append(record := builder.build(raw, lines, [], now))
        reading.weight += self._row_weight * len(rows)
        if _UNTIL in raw and (end := builder.end_of(record, raw, now)):
            reading.ends = [*reading.ends, end]
        for row in rows[1:]:
            if self._own_cells(row) != self._own_cells(rows[0]):
                other = builder.build(self.raw(row), lines[:1], [], now)
                refuse_duplicates(
                    self.table,
                    [
                        record,
                        replace(other, lines=record.lines, removed_lines=record.removed_lines),
                    ],
                )
