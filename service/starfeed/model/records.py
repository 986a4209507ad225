"""Records: what one message says about one member or one fact."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from starfeed.errors import RejectionError
from starfeed.model.star import Reference, Star, Table
from starfeed.model.values import canonical, read_value

Key = tuple[Any, ...]
Values = dict[str, Any]
Subject = tuple[str, str | None]  # a member or a fact: its table, and its key if that can be read
Mention = tuple[int, Subject]  # with the number of a message that is about it

# What a batch counts for each table.
ACTIONS = {
    "inserted": "new members' first versions, and new fact rows",
    "versioned": "new versions of members that had one",
    "overwritten": "rows whose values changed, such as an inferred member that arrived",
    "closed": "current versions that ended",
    "moved": "other versions whose start or end changed",
    "deleted": "rows that were removed",
    "inferred": "placeholders for members that are referred to and have not arrived",
    "repointed": "rows that now point at another version of a member",
    "unchanged": "records that changed no row",
    "late": "records that arrived after a newer one",
    "ignored": "values that differed from a type 0 column's",
}
CONFLICTS = "conflicts"  # Counted beside those, but not audited: each has its reject.


@dataclass(slots=True)
class Record:
    """Never changed once it is made. It isn't frozen only because that is slow."""

    table: str
    business_key: str  # `key` as canonical text
    key: Key
    values: Values  # an attribute that is missing here was absent
    time: datetime | None = None  # its own time
    sequence: int | None = None
    deleted: bool = False
    lines: tuple[Values, ...] = ()
    pinned_key: int | None = None  # starts a version under this surrogate key
    # Where lines have a key and are merged by it: the keys of those to remove. Otherwise None,
    # and `lines`, if there are any, are all that the fact has.
    removed_lines: tuple[Values, ...] | None = None
    until: datetime | None = None  # from `load --until`: when it ends, which is infinity if never

    def content(self) -> tuple[Any, ...]:
        return (
            self.deleted,
            self.values,
            self.lines,
            self.pinned_key,
            self.removed_lines,
            self.until,
        )


def with_defaults(values: Values, defaults: Mapping[str, object]) -> Values:
    """Those of its columns that are NULL show their default."""
    return values | {
        n: default for n, default in defaults.items() if n in values and values[n] is None
    }


def key_text(key: Key) -> str:
    if len(key) == 1:
        value = key[0]
        return str(value) if type(value) in (str, int) else canonical(value)
    return json.dumps([canonical(value) for value in key], ensure_ascii=False)


def key_of(table: Table, business_key: str) -> Key:
    if len(table.key) == 1:
        return (read_value(business_key, table.key_types[table.key[0]], None, UTC),)
    parts = zip(json.loads(business_key), table.key_types.values(), strict=True)
    return tuple(read_value(part, kind, None, UTC) for part, kind in parts)


class Pointer(NamedTuple):
    """From a fact that has personal columns to the member that they are about."""

    reference: Reference
    member: str  # its business key

    def target(self, star: Star) -> tuple[str, str]:
        return star.dimensions[self.reference.dimension].table, self.member


class Sighting(NamedTuple):
    """Whom a skipped or rejected record is about, even if nothing else of it can be read."""

    subject: Subject
    pointers: Sequence[Pointer]


@dataclass(slots=True)
class Reading:
    """What one envelope's body gave."""

    records: list[Record]
    skipped: int = 0  # records that `where` passed over
    unread: Sequence[str] = ()  # paths of elements that the model doesn't read
    weight: int = field(default=0, compare=False)  # see `weight.py`
    passed_over: Sequence[Sighting] = field(default=(), compare=False)  # for `erase` to find


Decoded = Reading | RejectionError


class RefusedKeysError(RejectionError):
    """The records of some business keys can't be applied. Each has its reason."""

    def __init__(self, table: str, refusals: Mapping[str, RejectionError]) -> None:
        first = next(iter(refusals.values()))
        super().__init__(first.kind, first.reason)
        self.table, self.refusals = table, refusals
