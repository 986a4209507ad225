"""What XML and JSON files have in common as sources."""

from collections.abc import Iterable

from starfeed.errors import RejectionError, StarfeedError
from starfeed.formats.readers import Readers
from starfeed.formats.tree.finder import RecordFinder
from starfeed.model.envelope import Envelope, LoadOrigin
from starfeed.model.field import Control
from starfeed.model.load_options import no_time
from starfeed.model.star import Star
from starfeed.operations.backfill.surroundings import Surroundings
from starfeed.settings import Settings


class TreeSource:
    watermark: dict[str, str] | None = None
    groups_facts = False

    def __init__(self, star: Star, origin: LoadOrigin, settings: Settings) -> None:
        self._settings, self._readers = settings, Readers(star, settings)
        self.notes: list[str] = []
        self._read_as(origin)

    def _read_as(self, origin: LoadOrigin) -> None:
        self.options, self._origin = origin.options, origin
        tables = map(self.options.applied_to, origin.tables(self._readers.star))
        self._tables = [source for table in tables for source in table.sources]
        self._finder = RecordFinder([path for each in self._tables for path in each.record.paths])
        self._surroundings = Surroundings(self._tables)
        for table in self._tables:
            if Control.TIME not in table.controls and not self.options.default_time(table):
                raise no_time(table)

    def _require_time(self, first: Iterable[Envelope]) -> None:
        """A file has no header to say that it lacks times, so its first records say it."""
        decoded = (self._readers.decode(each, self.options.started_at) for each in first)
        if all(isinstance(each, RejectionError) and each.kind == "no_time" for each in decoded):
            raise no_time(next(t for t in self._tables if not self.options.default_time(t)))

    def _no_record(self) -> StarfeedError:
        wanted = " or ".join(dict.fromkeys(f"<{each.record.text}>" for each in self._tables))
        return StarfeedError(f"the file has no {wanted} element; check it, and the model's record")
