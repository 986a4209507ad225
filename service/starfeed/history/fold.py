"""A member's versions are a fold over its log. Every path uses this one."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from operator import itemgetter

from starfeed.history.entry import Entry
from starfeed.history.ties import fixed_values
from starfeed.model.records import Values, with_defaults
from starfeed.model.star import INFERRED_FROM, Dimension


@dataclass(slots=True)
class Version:
    key: int | None  # the surrogate key, once it has one
    valid_from: datetime
    valid_to: datetime | None
    values: Values  # never changed in place: versions share them
    inferred: bool = False


class Rules:
    """A dimension's columns, by what a change does to them."""

    def __init__(self, dimension: Dimension) -> None:
        fields = dimension.attributes
        tracked = [field.name for field in fields if field.scd == 2]
        self.tracked = itemgetter(*tracked) if tracked else _nothing
        self.fixed = [field.name for field in fields if field.scd == 0]
        # The fold must know whether a type 0 column has had a value, so its default comes last.
        self.defaults: Values = {}
        self.last_defaults: Values = {}
        for name, field in dimension.shown.items():
            if field.default is not None and name != f"previous_{field.name}":
                (self.defaults if field.scd else self.last_defaults)[name] = field.default
        self.previous = [(f.name, f"previous_{f.name}") for f in fields if f.previous]
        self.current = [(f.name, f"current_{f.name}") for f in fields if f.current]
        # Columns that show one value on all of a member's versions.
        self.shared = [
            name
            for name, field in dimension.shown.items()
            if name == f"current_{field.name}" or (field.scd < 2 and not field.per_version)
        ]
        self.shared_values = itemgetter(*self.shared) if self.shared else _nothing
        self.blank: Values = dict.fromkeys(dimension.shown)
        self.placeholder: Values = {
            name: None if name == f"previous_{field.name}" else field.inferred
            for name, field in dimension.shown.items()
        }
        self.first_valid_from = dimension.first_valid_from

    def inferred(self, key: int | None) -> Version:
        return Version(key, INFERRED_FROM, None, self.placeholder, inferred=True)


@cache
def rules_of(dimension: Dimension) -> Rules:
    return Rules(dimension)


def _nothing(_: Values) -> None:
    return None


def fold(
    rules: Rules,
    log: Sequence[Entry],
    start: Version | None = None,
    splits: Sequence[datetime] = (),
) -> list[Version]:
    """The versions that the entries give, in the order of history.

    `start` is the version that they continue from, if any. It comes back as the first version.
    `splits` are where a parent opens a version, in order, each inside a span that the entries give.
    """
    current = start and Version(start.key, start.valid_from, None, start.values)
    versions = [current] if current else []
    values = before = start.values if start else rules.blank
    pinned_key, tied_from = None, 0
    last = len(log) - 1
    waiting = [*reversed(splits)] if splits else None
    for index, entry in enumerate(log):
        while waiting and current and waiting[-1] <= entry.effective_at:
            current = _split(versions, waiting.pop())
        change = entry.record
        if not change.deleted:
            values = _apply(rules, values, change.values)
            if change.pinned_key is not None:
                pinned_key = change.pinned_key
        at = entry.effective_at
        if index < last and log[index + 1].effective_at == at:
            continue  # only the result of a tie makes a version
        if tied_from < index and rules.fixed:
            unset = [name for name in rules.fixed if before[name] is None]
            values = values | fixed_values(log[tied_from : index + 1], unset)
        for name, previous in rules.previous:
            if values[name] != before[name]:
                values[previous] = before[name]
        if change.deleted:
            if current:
                current.valid_to, current = at, None
        elif (
            current
            and pinned_key is None
            and rules.tracked(values) == rules.tracked(current.values)
        ):
            current.values = values
        else:
            if current:
                current.valid_to = at
            if not versions and rules.first_valid_from:
                at = min(at, rules.first_valid_from)
            current = Version(pinned_key, at, None, values)
            versions.append(current)
        before, pinned_key, tied_from = values, None, index + 1
    while waiting:
        _split(versions, waiting.pop())
    if rules.last_defaults:
        values = with_defaults(values, rules.last_defaults)
    latest = rules.shared_values(values)
    for version in versions:
        if version.values is not values and rules.shared_values(version.values) != latest:
            version.values = version.values | {name: values[name] for name in rules.shared}
    return versions


def _split(versions: list[Version], at: datetime) -> Version:
    versions[-1].valid_to = at
    versions.append(Version(None, at, None, versions[-1].values))
    return versions[-1]


def _apply(rules: Rules, in_force: Values, given: Values) -> Values:
    values = in_force | given
    for name in rules.fixed:
        if in_force[name] is not None:
            values[name] = in_force[name]
    for name, current in rules.current:
        if name in given:
            values[current] = given[name]
    return with_defaults(values, rules.defaults) if rules.defaults else values
