"""The envelope: one body on its way in, from a queue, a load or the rejects."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum
from functools import partial
from typing import Any, Literal, NamedTuple, SupportsBytes

from starfeed.model.load_options import LoadOptions
from starfeed.model.records import Decoded
from starfeed.model.star import Star, Table

Format = Literal["xml", "json", "csv"]
# A load hands over a part of its source as it has parsed it. Only a reject needs the bytes.
Body = bytes | SupportsBytes


class ArrivalKind(IntEnum):
    """How a record came. Records of equal time and sequence apply in this order. It is stored."""

    IMPLIED = 1  # an end or a return that follows from a load, or a version that `erase` pins
    LOAD = 2
    SHARED_QUEUE = 3  # ordering = "event_time", where the order of arrival means nothing
    QUEUE = 4


# Message 1200017 is the 17th of batch 12. So numbers rise as the batches do, with no counter.
MESSAGES_A_BATCH = 100_000


class Arrival(NamedTuple):
    """An envelope's place in the order of arrival. A replay keeps it."""

    kind: ArrivalKind
    batch_id: int
    message_number: int | None = None  # None for a load, and for what release 0.1 stored
    message_time: datetime | None = None  # the time of its records that have none of their own
    load_id: int | None = None
    load_row: int | None = None  # counts the envelopes of a load, so a second run gives the same
    queue: str | None = None  # None for a load, and for what release 0.1 logged
    corrected_by: int | None = None  # the batch that made it win its ties

    @property
    def place(self) -> int | None:
        """With `batch_id`, it names the envelope. Release 0.1 named few."""
        return self.message_number or self.load_row


# From a tuple of all its fields. Twice as quick as `Arrival` itself, and each envelope needs one.
new_arrival: Callable[[tuple[Any, ...]], Arrival] = partial(tuple.__new__, Arrival)


class QueueOrigin(NamedTuple):
    queue: str

    def kind(self, star: Star) -> ArrivalKind:
        is_shared = star.queues[self.queue].ordering == "event_time"
        return ArrivalKind.SHARED_QUEUE if is_shared else ArrivalKind.QUEUE

    def tables(self, star: Star) -> list[Table]:
        return [
            table
            for table in star.tables.values()
            if any(each.queue == self.queue for each in table.sources)
        ]


@dataclass(frozen=True, eq=False)
class LoadOrigin:
    source: str  # a file's name, or "query"
    format: Format
    counts: Literal["line", "row"]  # what `Envelope.line` counts
    options: LoadOptions
    read_for: tuple[str, ...]  # those of the load's tables that these envelopes feed
    queue = None

    def tables(self, star: Star) -> list[Table]:
        return [table for table in star.tables.values() if table.table in self.read_for]


Origin = QueueOrigin | LoadOrigin


@dataclass(frozen=True)
class Span:
    """Which messages, by their queue and their time of receipt. `until` is not a part of it."""

    queue: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    def has(self, moment: datetime) -> bool:
        return (self.since or moment) <= moment and (self.until is None or moment < self.until)


class MessageId(NamedTuple):
    """Digests, by which a publisher's retry is known."""

    id: bytes
    body: bytes


REDACTED = "redacted"  # a property that only starfeed sets


class Label(NamedTuple):
    """What is said of how a message's body is written."""

    content_type: str | None = None
    content_encoding: str | None = None
    is_redacted: bool = False  # starfeed wrote it, as plain UTF-8, in place of the sender's

    @classmethod
    def of(cls, properties: Mapping[str, Any]) -> "Label":
        said = properties.get
        return cls(said("content_type"), said("content_encoding"), REDACTED in properties)


UNLABELLED = Label()


@dataclass(slots=True)
class Envelope:
    """What is applied whole or rejected whole: a message, a row, or the rows of one fact."""

    origin: Origin
    body: Body
    headers: Callable[[], Mapping[str, Any]] = dict  # on demand, since few are ever asked for
    label: Label = UNLABELLED

    # From a queue.
    received_at: datetime | None = None
    message_time: datetime | None = None  # its AMQP timestamp if that is usable, else `received_at`
    fingerprint: bytes | None = None
    message_id: MessageId | None = None
    # What `headers` reads, as it came, which is far quicker to keep. A reject has only `headers`.
    routing_key: str = ""
    header_frame: bytes = b""

    decoded: Decoded | None = None  # if its supplier has read it ahead of its batch
    may_repeat: bool = False  # it may have been rejected before, and is then not stored again
    is_displaced: bool = False  # the broker may have delivered later messages ahead of it

    # From a load.
    line: int | None = None
    load_row: int | None = None

    # From the rejects. Any other envelope gets its arrival in its batch.
    arrival: Arrival | None = None
    reject_id: int | None = None

    def placed(self, reason: str) -> str:
        """A reason, after the envelope's place in its source if it has one."""
        origin = self.origin
        return f"{origin.counts} {self.line}: {reason}" if origin.queue is None else reason
