"""Which revision of a fact record stands. Only the winner is kept, so this works from a head."""

from dataclasses import dataclass
from datetime import datetime

from starfeed.model.records import Record
from starfeed.model.times import TICK
from starfeed.scd.placing import tie_order


@dataclass(slots=True)
class Head:
    """What is remembered of a fact key."""

    at: datetime  # the standing revision's place
    newest: datetime | None  # the newest own time of any revision
    is_newest: bool  # whether that time is the standing revision's
    sequence: int | None
    arrival: int
    batch_id: int
    rows: int  # 0 once deleted


def revise(head: Head | None, record: Record) -> tuple[Head, bool]:
    """The head after this record, and whether the record now stands."""
    time = record.time
    at, newest = time or record.stamp, time
    if head is not None:
        is_newer = time is not None and (head.newest is None or time > head.newest)
        newest = time if is_newer else head.newest
        if not _supersedes(head, record, is_newer):
            if is_newer:
                head = Head(
                    head.at, time, False, head.sequence, head.arrival, head.batch_id, head.rows
                )
            return head, False
        at = max(at, head.at + TICK if time is None or is_newer else head.at)
    rows = 0 if record.deleted else len(record.lines) or 1
    return Head(
        at, newest, time is not None, record.sequence, record.arrival, record.batch_id, rows
    ), True


def _supersedes(head: Head, record: Record, is_newer: bool) -> bool:
    if record.time is not None and not is_newer:
        return (
            record.time == head.newest
            and head.is_newest
            and tie_order(record.sequence, record.arrival, record.batch_id)
            >= tie_order(head.sequence, head.arrival, head.batch_id)
        )
    if record.arrival >= 0 and (record.batch_id, record.arrival) >= (head.batch_id, head.arrival):
        return True
    # A load is exact, and so is a replay against one. Else the replay came first, and it
    # stands only where own times say so.
    if record.arrival < 0 or head.arrival < 0:
        return (record.time or record.stamp) > head.at
    return is_newer and head.is_newest
