"""Reads a reject's body again, as the queue or the load that rejected it did."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from starfeed.errors import ConfigError, RejectionError
from starfeed.formats.load_options import Extract, LoadBuilder, load_fields, with_ends
from starfeed.formats.rows.reader import Row, RowReader, from_csv
from starfeed.formats.xml.reader import Reader
from starfeed.model.file import QueueSpec
from starfeed.model.records import Record
from starfeed.model.star import Fact, Star
from starfeed.settings import Settings

_CACHED = 100


def xml_reader(star: Star, extract: Extract, settings: Settings) -> Reader:
    tables = [star.tables[name] for name in extract.tables]
    builders = [LoadBuilder(star, t, load_fields(t, extract), extract, settings) for t in tables]
    return Reader(builders, QueueSpec(), settings)


def load_properties(
    source: str, place: str, line: int, format: str, extract: Extract, tables: tuple[str, ...]
) -> dict[str, Any]:
    """What a load stores with a reject. `tables` are those that this body was read for."""
    stored = extract.model_dump(mode="json", exclude_defaults=True)
    return {"source": source, place: line, "format": format, "tables": tables, "extract": stored}


class Rereader:
    def __init__(self, star: Star, settings: Settings) -> None:
        self._star, self._settings = star, settings
        self._readers: dict[object, Reader | RowReader] = {}

    def reader(
        self, queue: str | None, properties: Mapping[str, Any], header: Row = ()
    ) -> Reader | RowReader:
        """A load's rows need their header."""
        name = queue or (repr(properties["extract"]), properties["format"], *header)
        if name not in self._readers:
            if len(self._readers) >= _CACHED:
                self._readers.clear()
            try:
                self._readers[name] = self._make(queue, properties, header)
            except ConfigError as error:
                raise RejectionError("unreadable", str(error)) from None
        return self._readers[name]

    def _make(
        self, queue: str | None, properties: Mapping[str, Any], header: Row
    ) -> Reader | RowReader:
        if queue is not None:
            return Reader.of_queue(self._star, queue, self._settings)
        extract = Extract.model_validate(properties["extract"])
        if gone := [name for name in extract.tables if name not in self._star.tables]:
            raise ConfigError(f"the model has no table {gone[0]} now")
        if not header:
            return xml_reader(self._star, extract, self._settings)
        reader = RowReader(self._star, header, extract, self._settings)
        reader.require_columns()
        return reader

    def records(
        self, queue: str | None, properties: Mapping[str, Any], body: bytes, now: datetime
    ) -> list[Record]:
        header, *rows = from_csv(body) if is_rows(queue, properties) else [()]
        reader = self.reader(queue, properties, header)
        if isinstance(reader, Reader):
            return with_ends(reader.read(body, now).records)
        tables = [each for each in reader.tables if each.table.table in properties["tables"]]
        # Rows with one fact key and time are one record; any other row stands alone.
        fact = next((each for each in tables if isinstance(each.table, Fact)), None)
        groups: dict[object, list[Row]] = {}
        for number, row in enumerate(rows):
            identity = fact.identity(row) if fact and len(row) == len(header) else None
            groups.setdefault(identity or number, []).append(row)
        readings = [reader.read(group, tables, now) for group in groups.values()]
        return [record for reading in readings for record in reading.records]


def is_rows(queue: str | None, properties: Mapping[str, Any]) -> bool:
    return queue is None and properties["format"] == "csv"
