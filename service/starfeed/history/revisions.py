"""Which revision of a fact record stands. Only the winner is kept, so this works from a head."""

from datetime import datetime
from typing import NamedTuple

from starfeed.history.order import tie_order
from starfeed.model.records import Record
from starfeed.model.times import TICK


class Head(NamedTuple):
    """What is remembered of a fact key."""

    at: datetime  # the standing revision's place
    newest: datetime | None  # the newest own time of any revision
    is_newest: bool  # whether that time is the standing revision's
    last_untimed: int | None  # the stamp of the last revision that had no time
    sequence: int | None
    arrival: int
    batch_id: int
    rows: int  # 0 once deleted


def revise(head: Head | None, record: Record) -> tuple[Head, bool]:
    """The head after this record, and whether the record now stands."""
    time = record.time
    at, newest, untimed = time or record.stamp, time, None if time else record.arrival
    if head is not None:
        is_newer = time is not None and (head.newest is None or time > head.newest)
        newest = time if is_newer else head.newest
        untimed = max(untimed or 0, head.last_untimed or 0) or None
        if not _supersedes(head, record, is_newer):
            is_newest = head.is_newest and not is_newer
            return head._replace(newest=newest, is_newest=is_newest, last_untimed=untimed), False
        at = max(at, head.at + TICK if time is None or is_newer else head.at)
    rows = 0 if record.deleted else len(record.lines) or 1
    tie = record.sequence, record.arrival, record.batch_id
    return Head(at, newest, time is not None, untimed, *tie, rows), True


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
    if record.arrival < 0 and head.is_newest:
        return True
    # Against an untimed revision a load is exact, and so is a replay against a load.
    if record.arrival < 0 or head.arrival < 0:
        return (record.time or record.stamp) > head.at
    # A replay from before the standing revision: own times decide, unless one without came since.
    return is_newer and (head.last_untimed is None or head.last_untimed < record.arrival)
