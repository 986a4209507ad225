"""What every source gives a load."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from starfeed.errors import RejectionError
from starfeed.formats.load_options import Extract
from starfeed.model.records import Record


@dataclass(slots=True)
class Entry:
    """A row, the rows of one fact record, or an XML record: loaded whole or rejected whole."""

    line: int
    size: int  # about how many bytes it takes
    tables: tuple[str, ...]  # those that it was read for
    original: Any  # from which the source makes its body, should it be rejected
    records: list[Record]
    skipped: int = 0
    rejection: RejectionError | None = None


class Source(Protocol):
    extract: Extract
    format: str  # of its bodies: xml or csv
    place: str  # what `Entry.line` counts
    notes: list[str]  # for the closing summary
    mark: dict[str, str] | None  # the new high-water mark

    def entries(self, progress: Callable[[float], None]) -> Iterator[Entry]:
        """May be called again, for another pass."""

    def body(self, entry: Entry) -> bytes: ...
