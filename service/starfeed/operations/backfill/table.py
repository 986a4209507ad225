"""Rows as a source. All go to disk first, so that a column's cells can settle its format."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any, Literal

from starfeed.errors import ConfigError, StarfeedError
from starfeed.formats.rows.body import Rows
from starfeed.formats.rows.survey import Survey
from starfeed.formats.rows.table import TableColumns, match_tables
from starfeed.model.envelope import Envelope, LoadOrigin
from starfeed.model.load_options import LoadOptions
from starfeed.model.star import Star
from starfeed.model.values import TypeName, read_value
from starfeed.model.zones import finite
from starfeed.operations.backfill.grouping import Grouping
from starfeed.operations.backfill.scratch import Numbered, Scratch
from starfeed.operations.backfill.watermark import Incremental, advanced, stored_watermark
from starfeed.settings import Settings

_CHUNK_ROWS = 2000
_CHUNK_BYTES = 2**20


class TableSource:
    groups_facts = True

    def __init__(
        self,
        star: Star,
        options: LoadOptions,
        settings: Settings,
        name: str,
        scratch: Scratch,
        on_read: Callable[[int], None],
    ) -> None:
        self._star, self._settings, self._name, self._scratch = star, settings, name, scratch
        self.options, self._on_read = options, on_read
        self.notes: list[str] = []
        self.watermark: dict[str, str] | None = None
        self._is_new: Callable[[Sequence[str]], bool] | None = None

    def take(
        self,
        header: list[str],
        rows: Iterable[Numbered],
        delimiter: str | None = None,
        null: Sequence[str] = (),
        incremental: Incremental | None = None,
        exact: Iterable[str] = (),
    ) -> None:
        """A query has types and its own filter, so it gives only `exact`, as its rows are read."""
        self._header = tuple(header)
        tables = match_tables(self._star, header, self.options, self._settings)
        self._note_gaps(tables)
        kinds: dict[int, TypeName] = {}
        cleaners: dict[int, Callable[[str], str] | None] = {}
        for each in [source for table in tables for source in table.sources()]:
            for _, number, kind, cleaned in each.previews:
                if kinds.get(number, "text") == "text":
                    kinds[number], cleaners[number] = kind, cleaned
        marked = incremental.column_in(header) if incremental else None
        if marked is not None:
            kinds.setdefault(marked, "timestamptz")
        survey = Survey(kinds, cleaners)
        for chunk in _chunks(rows):
            whole = [row for _, row in chunk if len(row) == len(header)]
            if delimiter:
                _clear_nulls(whole, kinds, null)
            survey.add(whole)
            self._scratch.spool(chunk)
            self._on_read(self._scratch.rows)
        formats = survey.formats()
        ambiguities = survey.ambiguities(delimiter, bool(null)) if delimiter else {}
        self.options = self.options.model_copy(
            update={
                "formats": {header[number]: each for number, each in formats.items()},
                "ambiguities": {header[number]: each for number, each in ambiguities.items()},
                "exact": tuple(sorted(exact)),
            }
        )
        self._counts: Literal["line", "row"] = "line" if delimiter else "row"
        self._tables = match_tables(self._star, header, self.options, self._settings)
        if incremental and marked is not None:
            self._filter(marked, formats.get(marked), incremental)

    def _note_gaps(self, tables: Sequence[TableColumns]) -> None:
        read = {number for t in tables for each in t.sources() for number in each.columns.values()}
        if unread := [name for n, name in enumerate(self._header) if name and n not in read]:
            self.notes.append(f"Columns that the model doesn't read: {', '.join(unread)}.")
        for each in tables:
            if absent := [
                name
                for name in each.table.all_fields
                if name in each.table.slots and name not in each.given
            ]:
                self.notes.append(f"Not in the source, for {each.table.name}: {', '.join(absent)}.")

    def _filter(self, marked: int, format: str | None, incremental: Incremental) -> None:
        def value(row: Sequence[str]) -> Any:
            text = row[marked] if len(row) == len(self._header) else ""
            kind: TypeName = "numeric" if text.isdigit() else "timestamptz"
            try:
                found = read_value(
                    text, kind, format if kind != "numeric" else None, self._star.zone
                )
                return found if kind == "numeric" else finite(found)
            except ValueError:
                return None  # The row is read, so that it loads or is rejected on its merits.

        watermark, start, older, readable = incremental.watermark, incremental.start(), 0, False
        try:
            for _, row in self._scratch.spooled():
                if (found := value(row)) is not None:
                    older += start is not None and found < start
                    watermark, readable = advanced(watermark, found), True
        except TypeError:
            raise StarfeedError("the --incremental column mixes numbers and times") from None
        if not readable and self._scratch.rows:
            raise ConfigError("--incremental needs a column of whole numbers or times")
        self.watermark = stored_watermark(watermark)
        if older:
            self.notes.append(f"Rows from before the watermark and its look-back: {older:,}.")
            self._is_new = lambda row: (found := value(row)) is None or found >= start

    def envelopes(self, progress: Callable[[float], None]) -> Iterator[tuple[Envelope, int]]:
        """Dimensions first, a row at a time; then each fact table, a record at a time."""
        dimensions = [each for each in self._tables if not each.table.as_of]
        passes = [dimensions] if dimensions else []
        passes += [[each] for each in self._tables if each not in dimensions]
        numbers, total, done = count(1), self._scratch.rows * len(passes), 0
        for fed in passes:
            names = tuple(each.table.table for each in fed)
            origin = LoadOrigin(self._name, "csv", self._counts, self.options, names)
            for group, stray in self._groups(fed):
                body = Rows(self._header, [row for _, row in group], stray is not None)
                envelope = Envelope(origin, body, may_repeat=True)
                envelope.line, envelope.load_row = stray or group[0][0], next(numbers)
                done += len(group)
                if done % 1024 < len(group):
                    progress(done / total)
                yield envelope, len(group) * sum(map(len, group[0][1]))

    def _groups(self, fed: Sequence[TableColumns]) -> Iterator[tuple[list[Numbered], int | None]]:
        """A record is new if any of its lines is."""
        groups: Iterable[tuple[list[Numbered], int | None]]
        if fed[0].table.as_of:
            groups = Grouping(fed[0], self._scratch, len(self._header))
        else:
            groups = (([row], None) for row in self._scratch.spooled())
        if (is_new := self._is_new) is None:
            return iter(groups)
        return (each for each in groups if any(is_new(row) for _, row in each[0]))

    def fact_keys(self, header: list[str]) -> list[str]:
        """The headers of the keys of those facts that have lines."""
        tables = match_tables(self._star, header, self.options, self._settings)
        return [header[n] for each in tables if each.table.lines for n in each.key_columns]


def _chunks(rows: Iterable[Numbered]) -> Iterator[list[Numbered]]:
    chunk, size = [], 0
    for row in rows:
        chunk.append(row)
        size += sum(map(len, row[1]))
        if len(chunk) >= _CHUNK_ROWS or size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    yield chunk


def _clear_nulls(rows: list[list[str]], kinds: dict[int, TypeName], null: Sequence[str]) -> None:
    """Databases export NULL as a word. In a text column, only the user can say that it is one."""
    words = {*null} - {""} if null else {"NULL", "\\N"}
    for row in rows:
        if not words.isdisjoint(row):
            for number, kind in kinds.items():
                is_text = not null and kind == "text" and row[number] == "NULL"
                if row[number] in words and not is_text:
                    row[number] = ""
