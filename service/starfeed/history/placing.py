"""Puts a batch's entries into one key's log, reading no more of that log than it must.

the entries                 what is read                  the fold starts from
each follow the last        the last effective time       the open version
are late, tied or replayed  the log from just before them the version in force there
precede all the others      the whole log                 nothing
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from starfeed.history.entry import Entry, arrival_order
from starfeed.history.order import Merged, append, merge
from starfeed.history.repeats import Repeat
from starfeed.history.resume import Start, resume
from starfeed.model.records import Key
from starfeed.model.star import Table
from starfeed.model.times import TICK

_GROWTH = 16  # of the look-back, each time that it was too short
_AS_IT_STANDS = Start()

# The effective time of a key's last entries, and whether one of them is a delete.
Latest = tuple[datetime, bool]


class Need(NamedTuple):
    """The end of a log: from `since` on, and the `look_back` entries before, with their ties."""

    since: datetime
    look_back: int
    # For a replay: `since` goes back to the earliest time that this batch or a later one wanted.
    batch_id: int | None


class Window(NamedTuple):
    """The answer to a `Need`."""

    need: Need
    entries: list[Entry]  # in the order of history
    is_whole: bool  # the log has no earlier entry


@dataclass(slots=True)
class Placed:
    """What to write to a key's log, and what to fold."""

    key: Key
    added: Sequence[Entry]
    log: Sequence[Entry]  # to fold, up to the key's last entry
    start: Start | None  # None if `log` is the whole log
    is_first: bool  # the key had no entry before
    is_in_order: bool = True  # `log` is `added`, so only the open version matters
    # If logged entries have moved: all the entries that take the place of those from a time on.
    rewrite: tuple[datetime, Sequence[Entry]] | None = None
    repeats: Sequence[Repeat] = ()
    late: int = 0

    @property
    def since(self) -> datetime | None:
        """The fold starts from the version in force then. None if it starts from nothing."""
        return (self.start.at or self.log[0].effective_at - TICK) if self.start else None


def place(
    table: Table,
    arrived: Sequence[Entry],
    batch_id: int,
    latest: Latest | None,
    window: Window | None = None,
    frozen_before: datetime | None = None,
) -> Placed | Need:
    """Is called without a window first, and then again with the answer to each `Need`."""
    if window:
        return _among(table, arrived, window, frozen_before)
    first = arrived[0]
    key, is_replay = first.record.key, first.arrival.batch_id != batch_id
    if latest is None:
        if not is_replay and (len(arrived) == 1 or append(arrived, None)):
            return Placed(key, arrived, arrived, None, True)
        return _placed(arrived, merge([], arrived), 0, None, None)
    last, is_delete = latest
    if is_replay:
        since = min(entry.wanted_at for entry in arrived)
        return Need(since, 1, min(entry.arrival.batch_id for entry in arrived))
    if (
        not is_delete
        and not (table.defaults and _may_fix(table, arrived))
        and append(arrived, last)
    ):
        return Placed(key, arrived, arrived, _AS_IT_STANDS, False)
    return Need(min(entry.record.time or last for entry in arrived), 1, None)


def _may_fix(table: Table, arrived: Sequence[Entry]) -> bool:
    """A version that shows a type 0 column's default doesn't tell whether a record gave it."""
    fixed = [name for name in table.defaults if table.all_fields[name].scd == 0]
    return any(entry.record.values.get(name) is not None for entry in arrived for name in fixed)


def revisit(
    table: Table, key: Key, since: datetime, latest: Latest, window: Window | None = None
) -> Placed | Need:
    """What to fold again when the log is as it was, but a parent has changed from `since` on."""
    last, is_delete = latest
    if not window:
        if last < since and not is_delete:
            return Placed(key, (), (), Start(since - TICK), False, False)
        return Need(since, 1, None)
    found = resume(table, window.entries, (), since)
    if found is None and not window.is_whole:
        return _further_back(window)
    cut, start = found or (0, None)
    return Placed(key, (), window.entries[cut:], start, False, False)


def whole(key: Key, log: Sequence[Entry]) -> Placed:
    """To fold a key's log from its start."""
    return Placed(key, (), log, None, False, False)


def place_again(log: Sequence[Entry], frozen_before: datetime | None) -> Merged:
    """For a whole log that was edited, places each entry as it would have been on arrival."""
    frozen: list[Entry] = []
    free: list[Entry] = []
    for entry in log:
        if frozen_before and entry.is_frozen(frozen_before):
            frozen.append(entry)
        else:
            entry.effective_at = entry.record.time or entry.wanted_at
            free.append(entry)
    if len(free) > 1:
        free.sort(key=arrival_order)
    if not free or (not frozen and append(free, None)):
        return Merged(frozen or free, free, None, [])
    return merge(frozen, free, frozen_before)


def _further_back(window: Window) -> Need:
    return window.need._replace(look_back=window.need.look_back * _GROWTH)


def _among(
    table: Table, arrived: Sequence[Entry], window: Window, frozen_before: datetime | None
) -> Placed | Need:
    old = window.entries
    first, last = old[0].effective_at, old[-1].effective_at
    merged = merge(old, arrived, frozen_before)
    if not merged.added:
        return Placed(arrived[0].record.key, (), (), None, False, False, repeats=merged.repeats)
    changed_from = min(entry.effective_at for entry in merged.added)
    changed_from = min(changed_from, merged.moved_from or changed_from)
    found = resume(table, merged.log, merged.added, changed_from)
    if found is None and not window.is_whole:
        return _further_back(window)
    cut, start = found or (0, None)
    return _placed(arrived, merged, cut, start, (first, last))


def _placed(
    arrived: Sequence[Entry],
    merged: Merged,
    cut: int,
    start: Start | None,
    span: tuple[datetime, datetime] | None,
) -> Placed:
    """`span` is from the first to the last of the logged entries that were read, if any."""
    latest, late = span and span[1], 0
    for entry in merged.added:
        if latest is not None and entry.effective_at < latest:
            late += 1
        else:
            latest = entry.effective_at
    return Placed(
        arrived[0].record.key,
        merged.added,
        merged.log[cut:],
        start,
        is_first=span is None,
        is_in_order=False,
        rewrite=(span[0], merged.log) if span and merged.moved_from else None,
        repeats=merged.repeats,
        late=late,
    )
