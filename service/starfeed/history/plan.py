"""From a member's stored and wanted versions to the writes that turn one into the other."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from starfeed.errors import RejectionError
from starfeed.history.entry import Entry
from starfeed.history.fold import Rules, Version, fold, rules_of
from starfeed.history.placing import Placed
from starfeed.model.records import Key
from starfeed.model.star import Dimension
from starfeed.model.values import as_text


class Span(NamedTuple):
    """Facts that point at `old_key` with `as_of` in [start, end) belong to `version`."""

    old_key: int
    start: datetime | None
    end: datetime | None
    version: Version


@dataclass
class Plan:
    dimension: Dimension
    inserts: list[tuple[Key, Version]] = field(default_factory=list)
    updates: list[tuple[Key, Version]] = field(default_factory=list)
    # Versions of which only the end changes, which is most updates and cheaper to write.
    ends: list[Version] = field(default_factory=list)
    deletes: list[int] = field(default_factory=list)
    # The versions before each of these take its shared columns.
    overwrites: list[tuple[Key, Version]] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    # A member's latest version was the key and is now the version, for snowflake children.
    successors: list[tuple[int, Version]] = field(default_factory=list)
    # Rows that lost their history and became inferred. They stay only if they are pointed at.
    orphans: list[int] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    refusals: dict[str, RejectionError] = field(default_factory=dict)  # by business key
    # Each member's latest version, if the dimension refers to itself.
    latest: dict[Key, Version] = field(default_factory=dict)

    def __post_init__(self) -> None:
        dimension = self.dimension
        self._rules = rules_of(dimension)
        self._is_own_parent = any(r.dimension == dimension.name for r in dimension.references)

    def add(self, placed: Placed, stored: list[Version], splits: Sequence[datetime] = ()) -> None:
        """`stored` are the member's versions, from the one in force at `placed.start` on."""
        wanted = wanted_versions(self._rules, placed, stored, splits)
        shared = self._rules.shared_values
        if placed.start and shared(stored[0].values) != shared(wanted[0].values):
            self.overwrites.append((placed.key, wanted[0]))
        if self._rules.fixed:
            self._check_fixed(placed, stored)
        self._reconcile(placed.key, stored, wanted, placed.added)

    def _reconcile(
        self, key: Key, stored: list[Version], wanted: list[Version], added: Sequence[Entry]
    ) -> None:
        counts = self.counts
        if stored and not wanted:
            wanted = [self._rules.inferred(None)]
            if not stored[0].inferred:
                self.orphans.append(_key(stored[0]))
        remaining = _inherit_keys(stored, wanted) if stored else {}
        if self._is_own_parent and wanted:
            self.latest[key] = wanted[-1]
        touched = 0
        for version in wanted:
            old = remaining.pop(version.key, None)
            if old is None:
                self.inserts.append((key, version))
                counts["versioned" if stored or version is not wanted[0] else "inserted"] += 1
            elif old.values != version.values or old.inferred != version.inferred:
                self.updates.append((key, version))
                counts["overwritten"] += 1
            elif old.valid_to != version.valid_to or old.valid_from != version.valid_from:
                if old.valid_from != version.valid_from:
                    self.updates.append((key, version))  # Its keys may be as of its start.
                else:
                    self.ends.append(version)
                counts["closed" if old.valid_to is None else "moved"] += 1
            else:
                continue
            touched += 1
        if remaining:
            self.deletes += map(_key, remaining.values())
            counts["deleted"] += len(remaining)
        if len(added) > touched + len(remaining):
            counts["unchanged"] += max(0, len(added) - touched - len(remaining))
        if stored and (touched or remaining):
            self.spans += _spans(stored, wanted)
            if wanted[-1].key != stored[-1].key:
                self.successors.append((_key(stored[-1]), wanted[-1]))

    def _check_fixed(self, placed: Placed, stored: list[Version]) -> None:
        for name in self._rules.fixed:
            held = stored[0].values[name] if stored and not stored[0].inferred else None
            if name in self._rules.last_defaults and not placed.start:
                old = set(placed.log).difference(placed.added)
                if all(entry.record.values.get(name) is None for entry in old):
                    held = None  # It only shows the default.
            for entry in placed.added:
                value = entry.record.values.get(name)
                if held is None:
                    held = value
                elif value is not None and value != held:
                    self.counts["ignored"] += 1
                    if self.dimension.fields[name].rejects_change:
                        business_key = entry.record.business_key
                        self.refusals[business_key] = RejectionError(
                            "fixed_value",
                            f"{self.dimension.name} {business_key}: {name} is {as_text(value)!r}, "
                            f'but it has another value already and on_change = "reject"',
                        )


def wanted_versions(
    rules: Rules, placed: Placed, stored: list[Version], splits: Sequence[datetime] = ()
) -> list[Version]:
    start = None
    if placed.start:
        start = stored[0]
        if placed.start.values:
            start = replace(start, values=start.values | placed.start.values)
    return fold(rules, placed.log, start, splits)


def _key(stored: Version) -> int:
    assert stored.key is not None
    return stored.key


def _inherit_keys(stored: list[Version], wanted: list[Version]) -> dict[int | None, Version]:
    """Gives each wanted version that survives its old key. Returns the stored ones by key."""
    by_key = {version.key: version for version in stored}
    if stored[0].inferred or wanted[0].inferred:
        if wanted[0].key is None and all(version.key != stored[0].key for version in wanted):
            wanted[0].key = stored[0].key
        return by_key
    if len(stored) == 1 and wanted[0].key == stored[0].key:
        return by_key
    taken = {version.key for version in wanted}
    free = {version.valid_from: version for version in stored if version.key not in taken}
    for version in wanted:
        if version.key is None and version.valid_from in free:
            version.key = free.pop(version.valid_from).key
    # What is left has moved: to an earlier start, or failing that to a later one.
    keyless = [version for version in wanted if version.key is None]
    for version, old in list(_holding(keyless, list(free.values()))):
        version.key = free.pop(old.valid_from).key
    for old, version in _holding(list(free.values()), [v for v in keyless if v.key is None]):
        version.key = old.key
    return by_key


def _holding(spans: list[Version], starts: list[Version]) -> Iterator[tuple[Version, Version]]:
    """Each of `spans` with the first of `starts` that starts inside it, if any."""
    waiting = starts[::-1]
    for span in spans:
        while waiting and waiting[-1].valid_from < span.valid_from:
            waiting.pop()
        if waiting and (span.valid_to is None or waiting[-1].valid_from < span.valid_to):
            yield span, waiting.pop()


def _spans(stored: list[Version], wanted: list[Version]) -> Iterator[Span]:
    """Where the two disagree on a fact's version.

    A version has the facts from its start to the next one's; the first has all earlier ones too.
    """
    old, new, start = 0, 0, None
    while True:
        old_end = stored[old + 1].valid_from if old + 1 < len(stored) else None
        new_end = wanted[new + 1].valid_from if new + 1 < len(wanted) else None
        end = min(old_end, new_end) if old_end and new_end else old_end or new_end
        if wanted[new].key != stored[old].key:
            yield Span(_key(stored[old]), start, end, wanted[new])
        if end is None:
            return
        old, new, start = old + (old_end == end), new + (new_end == end), end
