"""Decodes an envelope, with the reader for its format and its origin."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from starfeed.errors import ConfigError, RejectionError
from starfeed.formats.body.opener import Opener
from starfeed.formats.interface import Inspection, Reader
from starfeed.formats.load_records import LoadBuilder
from starfeed.formats.records import Builder
from starfeed.formats.rows.reader import RowsReader
from starfeed.formats.tree.reader import TreeReader
from starfeed.model.envelope import Envelope, Origin
from starfeed.model.file import QueueSpec
from starfeed.model.personal import Erased
from starfeed.model.records import Decoded, Sighting
from starfeed.model.star import Star
from starfeed.model.weight import LIGHT, LIGHT_BYTES, WeightError, heaviest
from starfeed.settings import Settings

_CACHED = 100


class Readers:
    def __init__(self, star: Star, settings: Settings) -> None:
        self.star, self._settings = star, settings
        self.max_weight = heaviest(settings)
        self._readers: dict[Origin, Reader] = {}

    def copy(self) -> "Readers":
        return Readers(self.star, self._settings)

    def decode(self, envelope: Envelope, now: datetime) -> Decoded:
        try:
            reader = self._readers.get(envelope.origin) or self._add(envelope.origin)
            return reader.read(envelope, now, self.max_weight)
        except RejectionError as error:
            return _detached(error)

    def decode_if_light(self, envelope: Envelope, now: datetime) -> Decoded | None:
        if type(envelope.body) is bytes and len(envelope.body) > LIGHT_BYTES:
            return None
        try:
            reader = self._readers.get(envelope.origin) or self._add(envelope.origin)
            return reader.read(envelope, now, LIGHT)
        except WeightError:
            return None
        except RejectionError as error:
            return _detached(error)

    def inspect(self, envelope: Envelope) -> Inspection:
        try:
            reader = self._readers.get(envelope.origin) or self._add(envelope.origin)
        except RejectionError:
            # Its queue or table is no longer in the model, so only its text can be searched.
            opener = Opener(QueueSpec(), None, self._settings)
            return _Unreadable(opener.salvage(bytes(envelope.body), envelope.label).text)
        return reader.inspect(envelope)

    def _add(self, origin: Origin) -> Reader:
        if len(self._readers) >= _CACHED:
            self._readers.clear()
        try:
            reader = self._make(origin)
        except ConfigError as error:
            raise RejectionError("unreadable", str(error)) from None
        self._readers[origin] = reader
        return reader

    def _make(self, origin: Origin) -> Reader:
        star, settings = self.star, self._settings
        if origin.queue is not None:
            tables, spec = star.fed_by(origin.queue), star.queues[origin.queue]
            needs_time = spec.ordering == "event_time"
            builders = [Builder(table, settings, needs_time) for table in tables]
            return TreeReader(builders, spec, Opener(spec, star.hooks.get(origin.queue), settings))
        options = origin.options
        if gone := [name for name in options.tables if name not in star.tables]:
            raise ConfigError(f"the model has no table {gone[0]} now")
        if origin.format == "csv":
            return RowsReader(star, origin, settings)
        tables = [options.applied_to(table) for table in origin.tables(star)]
        builders = [
            LoadBuilder(each, settings, options) for table in tables for each in table.sources
        ]
        spec = QueueSpec(format=origin.format)
        return TreeReader(builders, spec, Opener(spec, None, settings))


def _detached(error: RejectionError) -> RejectionError:
    """Its traceback would keep the parsed body alive."""
    error.__context__ = None
    return error.with_traceback(None)


class _Unreadable:
    is_sound = has_sure_keys = False

    def __init__(self, text: str) -> None:
        self.text = text

    def sightings(self) -> Iterator[Sighting]:
        return iter(())

    def redacted(self, erased: Erased) -> bytes:
        return b""

    def properties(self, erased: Erased) -> dict[str, Any]:
        return {}
