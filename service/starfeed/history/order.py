"""When each record takes effect. The rules are the same for dimensions and facts.

arrives            own time   takes effect   because
1st, message at 9  none       9              it takes its message's time
2nd                3          just after 9   it is newer than every own time, so it follows
3rd                2          2              it is late, so it is exact
4th, in a load     4          just after 9   it must not land before the 2nd, which is older
"""

from bisect import bisect
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from starfeed.history.entry import Entry, arrival_order, history_order
from starfeed.history.repeats import Repeat
from starfeed.history.ties import in_history_order
from starfeed.model.envelope import ArrivalKind
from starfeed.model.times import TICK

_FROM_A_QUEUE = (ArrivalKind.QUEUE, ArrivalKind.SHARED_QUEUE)


def append(entries: Iterable[Entry], latest: datetime | None) -> bool:
    """Places entries that each follow the last, which needs no log. False if one doesn't."""
    for entry in entries:
        if latest is not None and entry.effective_at <= latest:
            if entry.record.time is not None:
                return False
            entry.effective_at = latest + TICK
        latest = entry.effective_at
    return True


class Merged(NamedTuple):
    log: list[Entry]  # the old entries and the added ones, in the order of history
    added: list[Entry]  # the new ones that aren't repeats, in the order of arrival
    moved_from: datetime | None  # the earliest time that a logged entry has left or taken
    repeats: list[Repeat]


def merge(
    log: Sequence[Entry], arrived: Sequence[Entry], frozen_before: datetime | None = None
) -> Merged:
    """Places entries among the logged ones of their key.

    A replayed entry keeps its first place in the order of arrival. So whatever arrived after it
    is placed again, as it would have been, unless `prune` has frozen it.
    """
    first = min(map(arrival_order, arrived))
    timeline = _Timeline()
    pending = [(entry, True) for entry in arrived]
    for entry in log:
        if entry.arrival.batch_id < first[0] or arrival_order(entry) < first:
            timeline.keep(entry)
        else:
            pending.append((entry, False))
    added, moves, repeats = [], [], []
    for entry, is_new in sorted(pending, key=lambda each: (arrival_order(each[0]), each[1])):
        if is_new and (twin := timeline.twin_of(entry)):
            repeats.append(Repeat(entry, twin))
            continue
        place = entry.effective_at if entry.is_frozen(frozen_before) else timeline.place(entry)
        if is_new:
            added.append(entry)
        elif place != entry.effective_at:
            moves.append(min(place, entry.effective_at))
        entry.effective_at = place
        timeline.keep(entry)
    merged = in_history_order(timeline.entries)
    return Merged(merged, added, min(moves, default=None), repeats)


class _Timeline:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._latest: datetime | None = None
        self._newest: datetime | None = None  # of the records' own times
        self._displaced: list[tuple[datetime, datetime]] = []  # own time, and effective time
        self._ties: dict[object, list[Entry]] = {}  # each in the order of history

    def keep(self, entry: Entry) -> None:
        self.entries.append(entry)
        if self._latest is None or entry.effective_at > self._latest:
            self._latest = entry.effective_at
        if (time := entry.record.time) is None:
            return
        if self._newest is None or time > self._newest:
            self._newest = time
        if entry.effective_at != time:
            self._displaced.append((time, entry.effective_at))
        tie = self._ties.setdefault(_tie(entry), [])
        if entry.arrival.kind is ArrivalKind.LOAD and not entry.arrival.corrected_by:
            # Kept in the order of the source, each the last to arrive up to there.
            while tie and _place_in_source(tie[-1]) >= _place_in_source(entry):
                tie.pop()
        tie.append(entry)

    def place(self, entry: Entry) -> datetime:
        time = entry.record.time
        is_queued = entry.arrival.kind in _FROM_A_QUEUE
        if time is None or (is_queued and (self._newest is None or time > self._newest)):
            wanted = entry.wanted_at
            return wanted if self._latest is None else max(wanted, self._latest + TICK)
        return max([time, *(effective for own, effective in self._displaced if own <= time)])

    def twin_of(self, entry: Entry) -> Entry | None:
        """A, B, A at one time ends as A, so only the last of a tie can be repeated.

        A load that is run again meets its own rows, each at its old place in the source.
        """
        tie = self._ties.get(_tie(entry))
        if not tie:
            return None
        rivals = tie[-1:]
        if entry.arrival.corrected_by:  # It must win, unless the same has won last.
            rivals = [max(tie, key=history_order)]
        elif entry.arrival.kind is ArrivalKind.LOAD:
            after = bisect(tie, _place_in_source(entry), key=_place_in_source)
            rivals += tie[after - 1 : after]
        content = entry.record.content()
        own = (rival for rival in rivals if rival.arrival.kind is entry.arrival.kind)
        return next((rival for rival in own if rival.record.content() == content), None)


def _tie(entry: Entry) -> object:
    """Equal for entries that only their order of arrival tells apart."""
    record, arrival = entry.record, entry.arrival
    party = None if arrival.corrected_by else (arrival.kind, entry.rank or arrival.queue)
    return record.time, record.sequence, party


def _place_in_source(entry: Entry) -> tuple[int, int]:
    return entry.arrival.load_row or 0, entry.position
