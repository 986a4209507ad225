"""Finds a point in the middle of a log from which the fold can go on, and its state there.

The version that was in force at that point shows most of the state. Some columns show values
from later entries, and for these the entries before the point must say what held then:

    column                         the version shows         the entries before must give
    scd 2                          the value at that point   nothing
    scd 1; `current`               the latest value          nothing: the fold sets it again
    scd 1 with `scope = "version"` the last one of its span  a value
    scd 1 with `previous`          the last two values       a value; two, if it changes later
    scd 0                          the earliest value        a value, to show that it came before
    scd 0 with `default`           that, or the default      a value, if any entry after has one
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from typing import Any

from starfeed.history.entry import Entry
from starfeed.model.field import Field
from starfeed.model.records import Values
from starfeed.model.star import Table
from starfeed.model.times import TICK

_effective_at = attrgetter("effective_at")


@dataclass(frozen=True, slots=True)
class Start:
    """The fold goes on from the version that is in force at `at`, with `values` laid over it."""

    at: datetime | None = None  # None for just before the first entry that is folded
    values: Values | None = None


def resume(
    table: Table, log: Sequence[Entry], added: Sequence[Entry], changed_from: datetime
) -> tuple[int, Start] | None:
    """How many of the entries the fold may pass over, and its start. None if they tell too little.

    `log` is the end of a key's log, with `added` in it, and is unchanged before `changed_from`.
    """
    cut = bisect_left(log, changed_from, key=_effective_at)
    # A closed version may not hold all that the fold knew, so the member must be alive there.
    while cut and log[cut - 1].record.deleted:
        cut = bisect_left(log, log[cut - 1].effective_at, key=_effective_at)
    if not cut:
        return None
    new = set(added)
    before, after = log[:cut], [entry for entry in log[cut:] if entry not in new]
    values: Values = {}
    for field in table.attributes:
        name = field.name
        if field.scd == 0:
            rivals = after if field.default is None else log[cut:]
            if _has_value(rivals, name) and not _has_value(before, name):
                return None
        elif field.scd == 1 and (field.per_version or field.previous):
            if not (later := [_shown(e, field) for e in after if name in e.record.values]):
                continue
            if not (held := _results(before, field)):
                return None
            values[name] = held[-1]
            if field.previous and any(value != held[-1] for value in later):
                if not (others := [value for value in held if value != held[-1]]):
                    return None
                values[f"previous_{name}"] = others[-1]
    first = min([changed_from, *map(_effective_at, log[cut : cut + 1])])
    return cut, Start(first - TICK, values)


def _has_value(entries: Sequence[Entry], name: str) -> bool:
    return any(entry.record.values.get(name) is not None for entry in entries)


def _results(entries: Sequence[Entry], field: Field) -> list[Any]:
    """The column's values in turn. Of a tie, only its result was ever shown."""
    carrying = (entry for entry in entries if field.name in entry.record.values)
    return list({entry.effective_at: _shown(entry, field) for entry in carrying}.values())


def _shown(entry: Entry, field: Field) -> Any:
    value = entry.record.values[field.name]
    return field.default if value is None else value
