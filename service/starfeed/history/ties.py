"""Records of one key, time and sequence. Each party's come in order, but the parties have none.

party                            among the parties
all loads together               first, so it loses to any message
each record of a shared queue    by its content
each ordered queue               by the content of its last record
each correction                  last, so it wins
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from starfeed.history.entry import Entry, content_rank, history_order
from starfeed.model.envelope import ArrivalKind
from starfeed.model.records import Record, Values
from starfeed.model.star import Table

_Said = dict[tuple[object, ...], object]  # Each path ends in the name of what the value is.
_DELETED, _LINES = ("deleted",), ("lines",)  # beside the columns, whose names may be anything


class Conflict(NamedTuple):
    loser: Entry
    winner: Entry
    names: list[str]  # of what they disagree on


def in_history_order(entries: Iterable[Entry]) -> list[Entry]:
    log = sorted(entries, key=history_order)
    if len(log) < 2 or len({entry.arrival.queue for entry in log} - {None}) < 2:
        return log
    # All that `history_order` has before the order of arrival.
    runs = groupby(log, lambda entry: history_order(entry)[:-1])
    return [entry for _, run in runs for entry in _by_queue(list(run))]


def _by_queue(run: list[Entry]) -> list[Entry]:
    last = {entry.arrival.queue: entry for entry in run}
    if len(last) < 2:
        return run
    ranks = {queue: content_rank(each.record) if queue else -1 for queue, each in last.items()}
    return sorted(run, key=lambda each: (ranks[each.arrival.queue], each.arrival.queue or ""))


def _parties(tie: Sequence[Entry]) -> list[list[Entry]]:
    # An entry of release 0.1 names no queue, and is taken to be from the one that the others are.
    has_several = len({entry.arrival.queue for entry in tie} - {None}) > 1

    def party(entry: Entry) -> object:
        arrival = entry.arrival
        if arrival.corrected_by:
            return "correction", arrival.corrected_by if arrival.queue else arrival.load_id
        return arrival.kind, has_several and arrival.queue, entry.rank

    return [list(own) for _, own in groupby(tie, party)]


def party_of(log: Sequence[Entry], is_member: Callable[[Entry], bool]) -> list[Entry]:
    parties = (party for tie in _ties(log) for party in _parties(tie))
    return next((party for party in parties if any(map(is_member, party))), [])


def _ties(log: Sequence[Entry]) -> Iterator[list[Entry]]:
    timed = (entry for entry in log if entry.record.time and not entry.is_implied)
    groups = groupby(timed, lambda entry: (entry.record.time, entry.record.sequence))
    return (tie for _, group in groups if len(tie := list(group)) > 1)


def fixed_values(tie: Sequence[Entry], names: Iterable[str]) -> Values:
    """What a tie gives type 0 columns: the first value of the last party that has one."""
    # Among the entries of release 0.1 the first party won, and their rows must stay as they are.
    is_new = any(entry.arrival.queue or entry.arrival.corrected_by for entry in tie)
    sequences = groupby(tie, lambda entry: (entry.record.time, entry.record.sequence))
    ordered = [
        entry.record.values
        for _, own in sequences
        for party in _parties(list(own))[:: -1 if is_new else 1]
        for entry in party
    ]
    given = {name: [each[name] for each in ordered if each.get(name) is not None] for name in names}
    return {name: values[0] for name, values in given.items() if values}


def conflicts(table: Table, log: Sequence[Entry]) -> Iterator[Conflict]:
    """One for each party that has lost a value to another."""
    for tie in _ties(log):
        *losing, winning = _parties(tie)
        result = _said(table, tie)
        for party in losing:
            if not _is_excused(party[-1], winning[-1]):
                said = _said(table, party).items()
                lost = [what[-1] for what, value in said if _is_lost(table, value, result[what])]
                if lost:
                    yield Conflict(party[-1], winning[-1], sorted(set(map(str, lost))))


def _is_excused(loser: Entry, winner: Entry) -> bool:
    kind = loser.arrival.kind
    if kind is not winner.arrival.kind or winner.arrival.corrected_by:
        return False
    if kind is ArrivalKind.SHARED_QUEUE:  # An order and its cancellation may share their as_of.
        return winner.record.deleted
    return loser.arrival.queue is None  # Release 0.1 didn't say which queue it was.


def _is_lost(table: Table, value: object, final: object) -> bool:
    """Where absent means NULL, a NULL may only be a column that the source doesn't have."""
    return final != value and not (value is None and table.absent_is_null)


def _said(table: Table, entries: Iterable[Entry]) -> _Said:
    said: _Said = {}
    for entry in entries:
        said |= _statements(table, entry.record)
    return said


def _statements(table: Table, record: Record) -> _Said:
    said: _Said = {_DELETED: record.deleted}
    for name, value in record.values.items():
        if value is not None or table.all_fields[name].scd:
            said["record", name] = value
    lines = {table.key_of_line(line) or number: line for number, line in enumerate(record.lines)}
    if lines and record.removed_lines is None:
        said[_LINES] = set(lines)
    said |= {(table.key_of_line(line), "lines"): False for line in record.removed_lines or ()}
    for own, line in lines.items():
        said |= {(own, "lines"): True} | {(own, "line", n): value for n, value in line.items()}
    return said
