"""Finds each table's texts in rows, by their header."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from itertools import compress, pairwise
from math import inf
from operator import itemgetter
from typing import cast

from starfeed.errors import ConfigError, RejectionError
from starfeed.formats.duplicates import duplicate
from starfeed.formats.load_records import LoadBuilder
from starfeed.formats.raw import Found, Meter, Raw, quoted
from starfeed.formats.rows.body import Row
from starfeed.formats.rows.headers import Columns, given_slots, match_headers, row_paths
from starfeed.formats.rows.previews import previews
from starfeed.formats.rows.survey import AMBIGUITIES
from starfeed.formats.texts import Texts
from starfeed.formats.values import ControlValidator, FieldError, Validator
from starfeed.model.field import Control, Field, Slot, slot_of
from starfeed.model.load_options import LoadOptions, no_time
from starfeed.model.records import Key, Reading
from starfeed.model.star import Star, Table
from starfeed.model.values import NUMBERS
from starfeed.model.weight import row_weight
from starfeed.settings import Settings

_UNTIL = Control.UNTIL
_UNMETERED = Meter(inf)  # Rows come from a command, which has the process to itself.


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
    matched = dict(zip(flat, match_headers(header, map(row_paths, flat)), strict=True))
    for source, columns in matched.items():
        _require_columns(source, header, given_slots(source, columns), options)
    made = [
        [TableColumns(each, header, matched[each], options, settings) for each in some]
        for some in sources
    ]
    for some in made:
        for earlier, later in pairwise(some):
            earlier.fallback = later
    return [some[0] for some in made]


def _require_columns(table: Table, header: Row, given: set[Slot], options: LoadOptions) -> None:
    asked_for = (Control.UNTIL, Control.TIME) if options.time else (Control.UNTIL,)
    for slot, field in table.sought.items():
        # `where` finds the envelope absent, as in any load.
        is_asked = slot in asked_for or (
            slot in table.where and not all(p.outside for p in field.path.paths)
        )
        # A delete needs only its key, and a partial fact only its keys.
        is_excused = slot not in table.key and (
            table.deletes_all or bool(table.as_of and not table.absent_is_null)
        )
        if slot not in given and (is_asked or (field.required and not is_excused)):
            is_path = field.path in table.paths.values() and not field.path.paths[0].outside
            name = field.path.text if is_path or not isinstance(slot, str) else slot
            raise ConfigError(
                f"{table.name} needs a column {name!r}, and the source has: "
                f"{', '.join(header)[:300]}"
            )
    if Control.TIME not in given and options.default_time(table) is None:
        raise no_time(table)


def _finished(texts: Texts, found: Found) -> Raw:
    return texts.finish(found, _UNMETERED) if texts.unfinished else cast(Raw, found)


class TableColumns:
    """One table's share of each row."""

    def __init__(
        self,
        table: Table,
        header: Row,
        columns: Columns,
        options: LoadOptions,
        settings: Settings,
    ) -> None:
        self.columns = columns
        self.fallback: TableColumns | None = None  # the next source, for what `where` passes over
        self.given = given_slots(table, columns)
        self._ambiguities = []
        formats: dict[Slot, str | None] = {}
        self.previews = previews(table, columns)
        for slot, number, kind, preview in self.previews:
            field, name = table.slots[slot], header[number]
            if kind in NUMBERS and name in options.exact:
                formats[slot] = None
            elif field.map is None and (field.format is None or kind == "text"):
                if kind != "text" and (shown := options.formats.get(name)):
                    # Alternatives whose columns disagree leave each cell to speak for itself.
                    formats[slot] = shown if formats.get(slot, shown) == shown else None
                for each in options.ambiguities.get(name, ()):
                    self._ambiguities.append((number, name, preview or str, *AMBIGUITIES[each]))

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
        self._own = [(p, n) for p, n in columns.items() if slot_of(p) not in table.line_slots]
        self._own_cells = itemgetter(*[number for _, number in self._own] or [0])
        self._line = [(p, n) for p, n in columns.items() if slot_of(p) in table.line_slots]
        self._texts = Texts(table, self.given - table.line_slots.keys())
        self._line_texts = Texts(table, self.given & table.line_slots.keys())
        self._order = [each for each in (Control.TIME, Control.SEQUENCE) if each in self.given]
        identity = {*table.key, *self._order}
        self._identity = [place for place in columns if slot_of(place) in identity]
        self._identity_texts = Texts(table, identity)
        self._identity_columns = [columns[place] for place in self._identity]
        self._key = Validator([table.fields[name] for name in table.key], table.zone).typed
        self._control = ControlValidator(table.controls, table.zone).typed

    def sources(self) -> list["TableColumns"]:
        return [self, *(self.fallback.sources() if self.fallback else [])]

    def raw(self, row: Row) -> Raw:
        return _finished(self._texts, {place: row[n] or None for place, n in self._own})

    def identity_cells(self, row: Row) -> list[str]:
        """A short row still joins its record if it can, so that the record is rejected whole."""
        return [row[number] if number < len(row) else "" for number in self._identity_columns]

    def identity(self, row: Row) -> Key | None:
        """Equal for the rows of one fact record, however they write its key and time."""
        cells = zip(self._identity, self.identity_cells(row), strict=True)
        raw = _finished(self._identity_texts, {place: cell or None for place, cell in cells})
        try:
            return (
                *self._key(raw).values(),
                *[self._control(raw, each) if each in raw else None for each in self._order],
            )
        except FieldError:
            return None

    def lines(self, rows: Sequence[Row]) -> list[Raw]:
        lines: list[Found] = [{place: row[n] or None for place, n in self._line} for row in rows]
        if not self.table.absent_is_null:  # A row with no line's cell is about the record alone.
            lines = [line for line in lines if any(line.values())]
        return [_finished(self._line_texts, line) for line in lines]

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
        for number, name, preview, pattern, complaint in self._ambiguities:
            for row in rows:
                if pattern.fullmatch(preview(row[number])):
                    raise RejectionError("bad_value", f"{name} {quoted(row[number])} {complaint}")
        raw = self.raw(rows[0])
        lines = self.lines(rows) if self.table.lines else []
        reading.records.append(record := builder.build(raw, lines, now))
        reading.weight += self._row_weight * len(rows)
        if _UNTIL in raw and (end := builder.end_of(record, raw, now)):
            reading.ends = [*reading.ends, end]
        for row in rows[1:]:
            if self._own_cells(row) != self._own_cells(rows[0]):
                other = builder.build(self.raw(row), lines[:1], now)
                if (other.deleted, other.values) != (record.deleted, record.values):
                    raise duplicate(self.table, record)
