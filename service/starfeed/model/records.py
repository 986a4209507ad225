"""Records: what one message says about one member or one fact."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Any

from starfeed.errors import ConfigError
from starfeed.model.star import Star, Table
from starfeed.model.times import EPOCH, TICK
from starfeed.model.values import canonical, read_value

Key = tuple[Any, ...]
Values = dict[str, Any]

# A record's `arrival` orders it among those of equal time. From first to last:
IMPLIED = -2  # an end or a return that a load infers, which yields to a record of that time
LOADED = -1  # a row of a load, which is as if it had come before every message
FIRST_STAMP = 2**48  # below this, the rank of a record's content; from here on, a stamp

# What a batch counts for each table.
ACTIONS = (
    "inserted",  # a new member's first version, or a fact row
    "versioned",  # any other new version
    "overwritten",  # rows whose values changed, an inferred row that is filled among them
    "closed",  # open versions that ended
    "moved",  # other versions whose span changed
    "deleted",  # rows removed
    "inferred",  # members made for a reference
    "repointed",  # rows whose key into a dimension changed
    "unchanged",  # records that changed no row
    "late",  # records that arrived after a newer one
    "ignored",  # values that differed from a type 0 column's
)


@dataclass(slots=True)
class Record:
    table: str
    member: str  # the key as canonical text
    key: Key
    values: Values  # an attribute that is missing here was absent
    time: datetime | None = None  # its own time
    sequence: int | None = None
    deleted: bool = False
    lines: Sequence[Values] = ()
    pinned_key: int | None = None  # starts a version under this surrogate key

    # Set as it is loaded.
    arrival: int = LOADED
    batch_id: int = 0
    position: int = 0
    at: datetime = EPOCH  # its place in history

    @property
    def stamp(self) -> datetime:
        return EPOCH + self.arrival * TICK

    def content(self) -> tuple[Any, ...]:
        return self.deleted, self.values, self.lines, self.pinned_key

    def rank(self) -> int:
        """An order among ties that is the same whoever loads them, and whenever."""
        if self.deleted:
            return FIRST_STAMP - 1  # Of an order and its cancellation, the second came later.
        rows = [
            sorted(
                (name, None if value is None else canonical(value)) for name, value in row.items()
            )
            for row in (self.values, *self.lines)
        ]
        digest = blake2b(json.dumps(rows).encode(), digest_size=8).digest()
        return int.from_bytes(digest) % (FIRST_STAMP - 1)


def member_text(key: Key) -> str:
    if len(key) == 1:
        value = key[0]
        return str(value) if type(value) in (str, int) else canonical(value)
    return json.dumps([canonical(value) for value in key], ensure_ascii=False)


def member_key(table: Table, member: str) -> Key:
    parts = [member] if len(table.key) == 1 else json.loads(member)
    kinds = table.key_types.values()
    return tuple(read_value(p, kind, None, UTC) for p, kind in zip(parts, kinds, strict=True))


@dataclass(slots=True)
class Reading:
    """What one message, or one row of a load, gave."""

    records: list[Record]
    skipped: int = 0  # records that `where` passed over
    unread: Sequence[str] = ()  # paths of elements that the model doesn't read


def typed_key(star: Star, table: Table, parts: Sequence[str]) -> Key:
    """A key as a person gives it."""
    if len(parts) != len(table.key):
        raise ConfigError(f"give one value for each of: {', '.join(table.key)}")
    key = []
    for name, part in zip(table.key, parts, strict=True):
        field = table.fields[name]
        try:
            key.append(read_value(part.strip(), field.type, field.format, star.zone))
        except ValueError as error:
            raise ConfigError(f"{name} {part!r} {error}") from None
    return tuple(key)
