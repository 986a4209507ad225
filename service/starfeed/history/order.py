"""Where a change goes in its member's history."""

from bisect import bisect
from collections.abc import Iterable, Sequence
from datetime import datetime
from operator import attrgetter
from typing import Any, NamedTuple

from starfeed.model.records import FIRST_STAMP, LOADED, Record
from starfeed.model.times import TICK

_NO_SEQUENCE = -(2**64)


def tie_order(sequence: int | None, arrival: int, batch_id: int) -> tuple[int, int, int]:
    return _NO_SEQUENCE if sequence is None else sequence, arrival, batch_id


def history_order(change: Record) -> tuple[Any, ...]:
    tie = tie_order(change.sequence, change.arrival, change.batch_id)
    return change.at, change.time or change.at, tie, change.position


def _arrival_order(change: Record) -> tuple[int, int, int]:
    return change.batch_id, max(change.arrival, LOADED), change.position


def append(changes: Iterable[Record], latest: datetime | None) -> bool:
    """Places changes that each follow the last, which needs no history. False if one doesn't."""
    for change in changes:
        if change.time is None:
            change.at = change.stamp if latest is None else max(change.stamp, latest + TICK)
        elif latest is None or change.time > latest:
            change.at = change.time
        else:
            return False
        latest = change.at
    return True


class Merged(NamedTuple):
    log: list[Record]  # every change, in the order of history
    added: list[Record]  # the new ones that aren't repeats
    moved: bool  # whether a logged change has a new place


def merge(log: Sequence[Record], changes: Sequence[Record]) -> Merged:
    """Places changes among a member's logged ones.

    A replayed change belongs to the batch that rejected it, so whatever arrived after it
    is placed again, as it would have been.
    """
    first_batch = min(change.batch_id for change in changes)
    timeline = _Timeline()
    pending = [(change, True) for change in changes]
    for change in log:
        if change.batch_id < first_batch:
            timeline.keep(change)
        else:
            pending.append((change, False))
    added, moved = [], False
    for change, is_new in sorted(pending, key=lambda each: (_arrival_order(each[0]), each[1])):
        if not is_new:
            place = timeline.place(change)
            moved |= place != change.at
            change.at = place
        elif timeline.has(change):
            continue
        else:
            change.at = timeline.place(change)
            added.append(change)
        timeline.keep(change)
    return Merged(sorted(timeline.changes, key=history_order), added, moved)


class _Timeline:
    def __init__(self) -> None:
        self.changes: list[Record] = []
        self._latest: datetime | None = None
        self._newest: datetime | None = None  # of the changes' own times
        self._displaced: list[tuple[datetime, datetime]] = []  # own time, and place
        self._ties: dict[object, list[Record]] = {}  # each in the order of history

    def keep(self, change: Record) -> None:
        self.changes.append(change)
        if self._latest is None or change.at > self._latest:
            self._latest = change.at
        if (time := change.time) is None:
            return
        if self._newest is None or time > self._newest:
            self._newest = time
        if change.at != time:
            self._displaced.append((time, change.at))
        tie = self._ties.setdefault(_tie(change), [])
        if change.arrival == LOADED:
            # Kept in the order of position, each the last to arrive up to there.
            while tie and tie[-1].position >= change.position:
                tie.pop()
        tie.append(change)

    def place(self, change: Record) -> datetime:
        time = change.time
        is_queued = change.arrival >= 0
        if time is None or (is_queued and (self._newest is None or time > self._newest)):
            wanted = time or change.stamp
            return wanted if self._latest is None else max(wanted, self._latest + TICK)
        # A late or loaded change is exact, but never lands before an older one that was moved on.
        return max([time, *(at for own, at in self._displaced if own <= time)])

    def has(self, change: Record) -> bool:
        """A, B, A at one time ends as A, so only the last of a tie can be repeated.

        A load that is run again meets its own rows, each at its old position in the source.
        """
        tie = self._ties.get(_tie(change))
        if not tie:
            return False
        rivals = tie[-1:]
        if change.arrival == LOADED:
            after = bisect(tie, change.position, key=attrgetter("position"))
            rivals += tie[after - 1 : after]
        return any(rival.content() == change.content() for rival in rivals)


def _tie(change: Record) -> tuple[datetime | None, int | None, int]:
    """Stamps follow each other in one tie. Loads, and each rank of content, have their own."""
    return change.time, change.sequence, min(change.arrival, FIRST_STAMP)
