"""An entry of the log: a record, how it arrived, and when it takes effect."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from hashlib import blake2b
from typing import Any

from starfeed.model.envelope import Arrival, ArrivalKind
from starfeed.model.records import Reading, Record
from starfeed.model.times import EPOCH
from starfeed.model.values import canonical

_LAST_RANK = 2**48 - 1
_SHARED_QUEUE = ArrivalKind.SHARED_QUEUE


@dataclass(slots=True, eq=False)
class Entry:
    record: Record
    arrival: Arrival
    position: int  # among the records of its envelope
    rank: int | None  # on a shared queue, where content takes the place of arrival
    effective_at: datetime  # `wanted_at`, until `order.py` has placed it among its key's entries

    @property
    def wanted_at(self) -> datetime:
        return _wanted_at(self.record, self.arrival)

    @property
    def is_implied(self) -> bool:
        return self.arrival.kind is ArrivalKind.IMPLIED

    @property
    def is_derived(self) -> bool:
        """Whether `implied.py` made it, and may take it away again."""
        return self.is_implied and bool(self.arrival.load_id) and self.arrival.load_row is None

    def is_frozen(self, frozen_before: datetime | None) -> bool:
        return frozen_before is not None and self.wanted_at < frozen_before


def entries_of(readings: Iterable[tuple[Reading, Arrival]]) -> defaultdict[str, list[Entry]]:
    """For each table's name, in the order of arrival."""
    entries: defaultdict[str, list[Entry]] = defaultdict(list)
    for reading, arrival in readings:
        is_ranked = arrival.kind is _SHARED_QUEUE
        for position, record in enumerate(reading.records):
            rank, at = (
                content_rank(record) if is_ranked else None,
                record.time or _wanted_at(record, arrival),
            )
            entries[record.table].append(Entry(record, arrival, position, rank, at))
    return entries


def _wanted_at(record: Record, arrival: Arrival) -> datetime:
    time = record.time or arrival.message_time
    assert time is not None, "a load gives each record a time"
    return time


def content_rank(record: Record) -> int:
    """An order among ties that is the same whoever loads them, and whenever."""
    if record.deleted:
        return _LAST_RANK  # Of an order and its cancellation, the second came later.
    removed = ({}, *record.removed_lines) if record.removed_lines else ()
    rows = [
        sorted((name, None if value is None else canonical(value)) for name, value in row.items())
        for row in (record.values, *record.lines, *removed)
    ]
    digest = blake2b(json.dumps(rows).encode(), digest_size=8).digest()
    return int.from_bytes(digest) % _LAST_RANK


def arrival_order(entry: Entry) -> tuple[Any, ...]:
    arrival = entry.arrival
    number = arrival.message_number or arrival.load_row or 0
    # Release 0.1 numbered no messages, but made their times rise.
    return arrival.batch_id, number, arrival.message_time or EPOCH, entry.position


def history_order(entry: Entry) -> tuple[Any, ...]:
    record = entry.record
    return (
        entry.effective_at,
        record.time or entry.effective_at,
        record.sequence is not None,
        record.sequence,
        entry.arrival.corrected_by or 0,
        entry.arrival.kind,
        entry.rank,
        arrival_order(entry),
    )
