"""The ends and returns that follow from loads. They are worked out again whenever a log changes.

a load says                        where the key is     so it gets
`--full` lacks it                  alive                an end
`--full` lists it                  ended                a return
its row lasts `--until` a time     anything             an end, unless another row has begun
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from starfeed.history.entry import Entry
from starfeed.history.facts import merged_fact
from starfeed.history.ties import in_history_order
from starfeed.model.envelope import Arrival, ArrivalKind
from starfeed.model.records import Record
from starfeed.model.star import Fact, Table
from starfeed.model.times import TICK
from starfeed.model.zones import LAST


class Statement(NamedTuple):
    """What a full extract says of one key."""

    at: datetime
    is_listed: bool
    batch_id: int
    load_id: int


def with_implied(
    table: Table,
    log: Sequence[Entry],
    statements: Sequence[Statement],
    since: datetime,
    retracted: Sequence[Entry] = (),
) -> list[Entry]:
    """A whole log, with those that it should have from `since` on.

    One that was retracted isn't made again, and an extract whose row was says nothing.
    """
    withdrawn = {(each.arrival.load_id, each.record.time) for each in retracted if each.is_derived}
    silent = {each.arrival.load_id for each in retracted if not each.is_derived}
    old = {_identity(each): each for each in log if each.is_derived and each.wanted_at >= since}
    waiting = [each for each in log if not each.is_derived or each.wanted_at < since]
    ends = [each for each in _ends(waiting) if each.effective_at >= since]
    ends = [each for each in ends if (each.arrival.load_id, each.record.time) not in withdrawn]
    waiting = in_history_order([*waiting, *ends])[::-1]
    result: list[Entry] = []
    # Of two extracts at one time, the one that lists the key counts.
    said = (s for s in statements if s.load_id not in silent and (s.load_id, s.at) not in withdrawn)
    by_time = {each.at: each for each in sorted(said, key=lambda s: (s.at, s.is_listed))}
    for at, is_listed, batch_id, load_id in by_time.values():
        while waiting and waiting[-1].effective_at < at:
            result.append(waiting.pop())
        if not result or result[-1].record.deleted != is_listed:
            continue
        if is_listed and waiting and waiting[-1].effective_at == at:
            continue  # A record at that very time decides.
        if record := _return(table, result) if is_listed else _end(result[-1].record):
            result.append(_implied(record, at, batch_id, load_id))
    entries = [*result, *waiting]
    return in_history_order(old.get(_identity(e), e) if e.is_derived else e for e in entries)


def _identity(entry: Entry) -> object:
    """Less a pinned key, which `erase` may have added."""
    record = entry.record
    said = record.deleted, [sorted(row.items()) for row in (record.values, *record.lines)]
    return entry.effective_at, record.time, entry.arrival, repr(said)


def _ends(log: Sequence[Entry]) -> Iterator[Entry]:
    rows = [entry for entry in log if entry.record.until]
    for row, following in pairwise([*rows, None]):
        assert row and row.record.until and row.arrival.load_id
        until = row.record.until
        if until < (following.wanted_at if following else LAST):
            at = max(until, row.effective_at + TICK)
            yield _implied(_end(row.record), at, row.arrival.batch_id, row.arrival.load_id)


def _end(of: Record) -> Record:
    return Record(of.table, of.business_key, of.key, {}, deleted=True)


def _return(table: Table, log: Sequence[Entry]) -> Record | None:
    """A member's values outlast a delete, but a fact's must be said again."""
    lived = max((n for n, entry in enumerate(log, 1) if not entry.record.deleted), default=0)
    if not lived:
        return None
    if isinstance(table, Fact):
        return merged_fact(table, log[:lived])
    return replace(_end(log[0].record), deleted=False)


def _implied(record: Record, at: datetime, batch_id: int, load_id: int) -> Entry:
    arrival = Arrival(ArrivalKind.IMPLIED, batch_id, load_id=load_id)
    return Entry(replace(record, time=at, sequence=None), arrival, 0, None, at)
