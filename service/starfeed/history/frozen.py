"""History that `prune` has frozen: how its entries are merged, and what may still arrive for it.

    a member's entries              its versions    frozen, they are
    1 A Old, 2 A New, 3 B, 4 B      A[1,3) B[3,)    1 A New, 3 B

A version keeps its first entry, with the values of all its entries. A fact keeps its last.
"""

from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import groupby, pairwise
from operator import attrgetter

from starfeed.history.entry import Entry
from starfeed.history.facts import merged_fact
from starfeed.history.fold import Rules, rules_of
from starfeed.history.ties import fixed_values
from starfeed.model.records import Record, Values, with_defaults
from starfeed.model.star import Dimension, Fact, Table
from starfeed.model.zones import LAST


def compacted(
    table: Table,
    log: Sequence[Entry],
    before: datetime,
    starts: Sequence[datetime],
    twins: Container[Entry] = (),
) -> list[Entry]:
    """A log that folds to the same, now and after later records. `starts` are its versions'.

    `twins` stay as they are, since later loads restate them.
    """
    old = [entry for entry in log if entry.effective_at < before]
    if len(old) < 2:
        return list(log)
    if isinstance(table, Fact):
        return [*_fact(table, old, twins), *log[len(old) :]]
    assert isinstance(table, Dimension)
    rules = rules_of(table)
    # So do the rows from which an end that isn't frozen may follow.
    rows = [entry for entry in old if entry.record.until]
    if any(before <= row.record.until < LAST for row in rows if row.record.until):
        twins = {*rows, *(entry for entry in old if entry in twins)}
    merged = [
        entry
        for run in _runs(rules, old, starts, twins)
        for entry in (run if any(each in twins for each in run) else _member(rules, run))
    ]
    return [*merged, *log[len(old) :]]


def _fact(fact: Fact, old: Sequence[Entry], twins: Container[Entry]) -> list[Entry]:
    end = max((number for number, entry in enumerate(old, 1) if entry not in twins), default=1)
    last = replace(old[end - 1], record=merged_fact(fact, old[:end]))
    # A partial fact that was once deleted doesn't count as waiting.
    deletes = [entry for entry in old[:end] if entry.record.deleted and entry.arrival.batch_id]
    needed = deletes[-1:] if fact.is_partial and not last.record.deleted else []
    return [*(e for e in old[: end - 1] if e in twins or e in needed), last, *old[end:]]


def _runs(
    rules: Rules, old: Sequence[Entry], starts: Sequence[datetime], twins: Container[Entry]
) -> Iterator[list[Entry]]:
    """The entries of each version, and of each gap between two."""

    def span(tie: list[Entry]) -> tuple[int, bool, bool]:
        version = bisect_right(starts, tie[0].effective_at)
        # Under `first_valid_from`, a parent may open versions that show the first tie alone.
        return version, tie[-1].record.deleted, version > 1 and tie is first

    ties = [list(tie) for _, tie in groupby(old, attrgetter("effective_at"))]
    first = next((tie for tie in ties if not tie[-1].record.deleted), None)
    for _, same in groupby(ties, span):
        own = list(same)
        cuts = sorted(
            {0, len(own), *(_last_change(rules, own, name) for name, _ in rules.previous)}
        )
        alone = [n for n, tie in enumerate(own) if any(entry in twins for entry in tie)]
        for start, end in pairwise(sorted({*cuts, *alone, *(n + 1 for n in alone)})):
            yield [entry for tie in own[start:end] for entry in tie]


def _last_change(rules: Rules, ties: Sequence[list[Entry]], name: str) -> int:
    """A column with `previous` shows two values, so its last change keeps an entry of its own."""
    held: list[object] = []
    last = 0
    for number, tie in enumerate(ties):
        values = with_defaults(_merged_values(rules, tie), rules.defaults)
        if name in values and [values[name]] != held:
            held, last = [values[name]], number
    return last


def _member(rules: Rules, run: Sequence[Entry]) -> list[Entry]:
    """One entry, unless it takes more at the same time to say all."""
    kept = [entry for entry in run if entry.effective_at == run[0].effective_at][-1]
    pinned = next((e.record.pinned_key for e in run if e.record.pinned_key is not None), None)
    values = _merged_values(rules, run)
    records = [replace(kept.record, values=values, deleted=False, pinned_key=pinned)]
    # A type 0 column with `current` shows its first value and its last.
    given = {name: value for entry in run for name, value in entry.record.values.items()}
    if last := {n: given[n] for n, _ in rules.current if given.get(n) != values.get(n)}:
        records.append(replace(records[0], values=last))
    if kept.record.deleted:  # A record that it overruled passes its values to the next version.
        records = [*(records if values else ()), kept.record]
    earlier = enumerate(records[:-1], -len(records))
    return [
        *(replace(kept, record=record, position=position) for position, record in earlier),
        replace(kept, record=records[-1]),
    ]


def _merged_values(rules: Rules, entries: Iterable[Entry]) -> Values:
    values: Values = {}
    fixed: Values = {}
    for _, group in groupby(entries, attrgetter("effective_at")):
        fixed = fixed_values(tie := list(group), rules.fixed) | fixed
        for entry in tie:
            values |= entry.record.values
    return values | fixed


def repeats_what_stands(table: Table, log: Sequence[Entry], before: datetime, new: Entry) -> bool:
    """Whether an entry that is timed before `before` says only what the frozen ones do."""
    if isinstance(table, Fact):
        old = [entry for entry in log if entry.is_frozen(before)]
        if not old:
            return new.record.deleted
        return _said(merged_fact(table, old)) == _said(merged_fact(table, [*old, new]))
    assert isinstance(table, Dimension)
    old = [entry for entry in log if entry.wanted_at <= new.wanted_at]
    if new.record.deleted != (not old or old[-1].record.deleted):
        return False
    if until := new.record.until:
        later = [entry for entry in log if entry.wanted_at > new.wanted_at]
        ends = [entry.wanted_at for entry in later[:1] if entry.is_derived]
        if ends != [until] and (ends or until < (later[0].wanted_at if later else LAST)):
            return False
    rules = rules_of(table)
    stands = rules.blank | _merged_values(rules, old)
    return stands == rules.blank | _merged_values(rules, [*old, new])


def _said(record: Record) -> object:
    return record.deleted, record.values, record.lines
