"""Rows as a source. All go to disk first, so that a column's cells can settle its spelling."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from starfeed.errors import ConfigError, RejectionError, StarfeedError
from starfeed.formats.load_options import Extract
from starfeed.formats.rows.reader import RowReader, TableColumns, as_csv
from starfeed.formats.rows.survey import Survey
from starfeed.model.records import member_text
from starfeed.model.star import Dimension, Star
from starfeed.model.values import TypeName, read_value
from starfeed.operations.backfill.scratch import Numbered, Scratch
from starfeed.operations.backfill.source import Entry
from starfeed.operations.backfill.watermark import advanced, mark_column, stored_mark
from starfeed.settings import Settings

_CHUNK_ROWS = 2000
_CHUNK_BYTES = 2**20


class TableSource:
    format = "csv"

    def __init__(self, star: Star, extract: Extract, settings: Settings, scratch: Scratch) -> None:
        self._star, self._settings, self._scratch = star, settings, scratch
        self.extract = extract
        self.place = "row"
        self.notes: list[str] = []
        self.mark: dict[str, str] | None = None
        self._is_new: Callable[[Sequence[str]], bool] | None = None

    def take(
        self,
        header: list[str],
        rows: Iterable[Numbered],
        delimiter: str | None = None,
        null: str | None = None,
        incremental: str | None = None,
        mark: Any = None,
    ) -> None:
        """The arguments after `rows` are for a file; a query has types and its own filter."""
        reader = RowReader(self._star, header, self.extract, self._settings)
        reader.require_columns()
        self._note_gaps(reader)
        kinds: dict[int, TypeName] = {}
        for table in reader.tables:
            for slot, number in table.columns.items():
                field = table.fields.get(slot)
                if field and kinds.get(number, "text") == "text":
                    kinds[number] = "text" if field.map else field.type
        marked = mark_column(header, incremental) if incremental else None
        if marked is not None:
            kinds.setdefault(marked, "timestamptz")
        survey = Survey(kinds)
        for chunk in _chunks(rows):
            whole = [row for _, row in chunk if len(row) == len(header)]
            if delimiter:
                _clear_nulls(whole, kinds, null)
            survey.add(whole)
            self._scratch.spool(chunk)
        formats = survey.formats()
        doubts = survey.doubts(delimiter, null is not None) if delimiter else {}
        self.extract = self.extract.model_copy(
            update={
                "formats": {header[number]: each for number, each in formats.items()},
                "doubts": {header[number]: each for number, each in doubts.items()},
            }
        )
        self.place = "line" if delimiter else "row"
        self._reader = RowReader(self._star, header, self.extract, self._settings)
        if marked is not None:
            self._filter(marked, formats.get(marked), mark)

    def _note_gaps(self, reader: RowReader) -> None:
        read = {number for table in reader.tables for number in table.columns.values()}
        if unread := [name for n, name in enumerate(reader.header) if name and n not in read]:
            self.notes.append(f"Columns that the model doesn't read: {', '.join(unread)}.")
        for each in reader.tables:
            if absent := [n for n in each.fields if n not in each.columns and n[0] != "\0"]:
                self.notes.append(f"Not in the source, for {each.table.name}: {', '.join(absent)}.")

    def _filter(self, marked: int, format: str | None, old_mark: Any) -> None:
        def value(row: Sequence[str]) -> Any:
            text = row[marked] if len(row) == len(self._reader.header) else ""
            kind: TypeName = "numeric" if text.isdigit() else "timestamptz"
            try:
                return read_value(
                    text, kind, format if kind != "numeric" else None, self._star.zone
                )
            except ValueError:
                return None  # The row is read, so that it loads or is rejected on its merits.

        mark, older, readable = old_mark, 0, False
        try:
            for _, row in self._scratch.spooled():
                if (found := value(row)) is not None:
                    older += old_mark is not None and found < old_mark
                    mark, readable = advanced(mark, found), True
        except TypeError:
            raise StarfeedError("the --incremental column mixes numbers and times") from None
        if not readable and self._scratch.rows:
            raise ConfigError("--incremental needs a column of whole numbers or times")
        self.mark = stored_mark(mark)
        if older:
            self.notes.append(f"Rows from before the high-water mark, passed over: {older:,}.")
            self._is_new = lambda row: (found := value(row)) is None or found >= old_mark

    def entries(self, progress: Callable[[float], None]) -> Iterator[Entry]:
        """Dimensions first, a row at a time; then each fact table, a record at a time."""
        tables = self._reader.tables
        dimensions = [each for each in tables if isinstance(each.table, Dimension)]
        passes = ([dimensions] if dimensions else []) + [[t] for t in tables if t not in dimensions]
        now, total, done = datetime.now(UTC), self._scratch.rows * len(passes), 0
        for fed in passes:
            names = tuple(each.table.table for each in fed)
            groups = ([row] for row in self._rows()) if fed is dimensions else self._records(fed[0])
            for group in groups:
                rows = [row for _, row in group]
                entry = Entry(group[0][0], len(rows) * sum(map(len, rows[0])), names, rows, [])
                try:
                    reading = self._reader.read(rows, fed, now)
                    entry.records, entry.skipped = reading.records, reading.skipped
                except RejectionError as error:
                    entry.rejection = error.with_traceback(None)
                done += len(rows)
                if done % 1024 < len(rows):
                    progress(done / total)
                yield entry

    def _rows(self) -> Iterator[Numbered]:
        rows, is_new = self._scratch.spooled(), self._is_new
        return rows if is_new is None else (each for each in rows if is_new(each[1]))

    def _records(self, fact: TableColumns) -> Iterator[list[Numbered]]:
        """The rows of each record. Most exports keep them together, and need no sorting."""

        def runs() -> Iterator[list[Numbered]]:
            run: list[Numbered] = []
            last = None
            for each in self._rows():
                spelled = fact.spelled_identity(each[1])
                if run and (spelled != last or not spelled[0]):
                    yield run
                    run = []
                run.append(each)
                last = spelled
            if run:
                yield run

        # Rows whose key or time can't be read belong to no record, and are rejected apart.
        if not self._scratch.any_twice(hash(fact.identity(r[0][1]) or r[0][0]) for r in runs()):
            return runs()

        def name(line: int, row: list[str]) -> str:
            identity = fact.identity(row)
            return f"={member_text(identity)}" if identity else f"?{line}"

        return self._scratch.grouped((name(*run[0]), run) for run in runs())

    def body(self, entry: Entry) -> bytes:
        return as_csv([self._reader.header, *entry.original])


def _chunks(rows: Iterable[Numbered]) -> Iterator[list[Numbered]]:
    chunk, size = [], 0
    for row in rows:
        chunk.append(row)
        size += sum(map(len, row[1]))
        if len(chunk) >= _CHUNK_ROWS or size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    yield chunk


def _clear_nulls(rows: list[list[str]], kinds: dict[int, TypeName], null: str | None) -> None:
    """Databases export NULL as a word. In a text column, only the user can say that it is one."""
    words = {null} - {""} if null is not None else {"NULL", "\\N"}
    for row in rows:
        if not words.isdisjoint(row):
            for number, kind in kinds.items():
                is_text = null is None and kind == "text" and row[number] == "NULL"
                if row[number] in words and not is_text:
                    row[number] = ""
