"""Finds each table's texts in rows, by their header."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import compress, pairwise
from math import inf
from operator import itemgetter
from typing import Any, cast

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
from starfeed.model.records import Reading, key_text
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
        self._times = [n for place, n in columns.items() if slot_of(place) is Control.TIME]
        self._own_cells = _cells_at(number for _, number in self._own)
        self._untimed_cells = _cells_at({n for _, n in self._own} - {*self._times})
        self.key_columns = [n for place, n in columns.items() if slot_of(place) in table.key]
        self.other_cells = _cells_at({n for _, n in self._own} - {*self.key_columns, *self._times})
        # A line's key tells it from the others. Failing that its references do, or all that it has.
        telling = table.line_key or [name for each in table.references for name in each.fields]
        lines = {n: slot_of(p) for p, n in columns.items() if slot_of(p) in table.line_slots}
        self._line_name = _cells_at([n for n, slot in lines.items() if slot in telling] or lines)
        self._lines_have_times = (
            options.is_state
            and bool(table.lines and self._times)
            and Control.SEQUENCE not in self.given
        )
        self._line = [(p, n) for p, n in columns.items() if slot_of(p) in table.line_slots]
        self._texts = Texts(table, self.given - table.line_slots.keys())
        self._line_texts = Texts(table, self.given & table.line_slots.keys())
        self._order = [each for each in (Control.TIME, Control.SEQUENCE) if each in self.given]
        identity = {*table.key, *self._order}
        self._identity = [place for place in columns if slot_of(place) in identity]
        self._identity_texts = Texts(table, identity)
        self._key = Validator([table.fields[name] for name in table.key], table.zone).typed
        self._control = ControlValidator(table.controls, table.zone).typed

    def sources(self) -> list["TableColumns"]:
        return [self, *(self.fallback.sources() if self.fallback else [])]

    def raw(self, row: Row) -> Raw:
        return _finished(self._texts, {place: row[n] or None for place, n in self._own})

    def key(self, row: Row) -> str | None:
        """As the row gives it, even a short one."""
        try:
            values = self._key(self._identity_raw(row))
        except FieldError:
            return None
        return key_text(tuple(values.values()))

    def _identity_raw(self, row: Row) -> Raw:
        cells = {p: row[n] or None for p in self._identity if (n := self.columns[p]) < len(row)}
        return _finished(self._identity_texts, cast(Found, cells))

    def _moment(self, row: Row) -> tuple[Any, ...] | None:
        """Its time and sequence, if they can be read."""
        raw = self._identity_raw(row)
        try:
            return tuple(self._control(raw, each) if each in raw else None for each in self._order)
        except FieldError:
            return None

    def revisions(self, rows: Sequence[Row], width: int) -> list[list[int]]:
        """Which of one key's rows make each record, by their places."""
        everything = [list(range(len(rows)))]
        if len(rows) == 1 or any(len(row) != width for row in rows):
            return everything
        if all(self._own_cells(row) == self._own_cells(rows[0]) for row in rows):
            return everything
        records: dict[object, list[int]] = {}
        for number, row in enumerate(rows):
            moment = self._moment(row)
            if moment is None and self.table.lines:  # It could be a line of any of them.
                return everything
            records.setdefault(number if moment is None else moment, []).append(number)
        if self._lines_have_times and len(set(map(self._untimed_cells, rows))) == 1:
            names = [{self._line_name(rows[n]) for n in own} for own in records.values()]
            if len(set().union(*names)) == sum(map(len, names)):
                return everything
        return list(records.values())

    def passes_over(self, row: Row, width: int) -> bool:
        """Whether `where` skips it. In a row of the wrong width, such as a trailer, cells may have
        shifted. There only the first counts, unless the row is nothing like a record.
        """
        raw = self.raw([*row, *[""] * width])
        first = {each: raw.get(each) for each in self.table.where if self.columns.get(each) == 0}
        is_sure = len(row) == width or (2 * len(row) <= width and self.key(row) is None)
        is_excluded = any(not self.builder.accepts(*each) for each in first.items()) or (
            is_sure and not self.builder.wants(raw)
        )
        return is_excluded and (not self.fallback or self.fallback.passes_over(row, width))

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
        first, cells = rows[0], self._own_cells
        if self._lines_have_times and any(cells(row) != cells(first) for row in rows):
            moments = [self._moment(row) for row in rows]
            if all(moment and moment[0] for moment in moments):
                first, cells = max(zip(moments, rows, strict=True))[1], self._untimed_cells
        raw = self.raw(first)
        lines = self.lines(rows) if self.table.lines else []
        reading.records.append(record := builder.build(raw, lines, now))
        reading.weight += self._row_weight * len(rows)
        if _UNTIL in raw:
            builder.add_until(record, raw, now)
        for row in rows:
            if row is not first and cells(row) != cells(first):
                other = builder.build(self.raw(row), lines[:1], now)
                if (other.deleted, other.values) != (record.deleted, record.values):
                    raise duplicate(self.table, record)


def _cells_at(numbers: Iterable[int]) -> Callable[[Row], object]:
    return itemgetter(*own) if (own := sorted(numbers)) else lambda _: ()
