"""One value of a record: where it is read from, and the column that stores it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any, Literal, NamedTuple

from starfeed.model.cleaning import Edit
from starfeed.model.templates import From
from starfeed.model.values import TypeName

Many = Literal["sum", "count", "first", "last", "join"]


class Control(IntEnum):
    """What a record says about itself, beside its columns. Only a load reads the last two."""

    TIME = auto()
    SEQUENCE = auto()
    DELETED = auto()
    LINE_DELETED = auto()
    UNTIL = auto()
    KEPT_KEY = auto()


@dataclass(frozen=True, eq=False)
class Condition:
    """One entry of `where`."""

    path: From
    accepted: frozenset[str]  # in folded case


# Where a text that is read from a record goes: a column, by its name, or one of the above.
Slot = str | Control | Condition


class Piece(NamedTuple):
    """Where one of a template's paths puts its text, on the way to the slot."""

    slot: Slot
    number: int


def slot_of(place: Slot | Piece) -> Slot:
    return place.slot if isinstance(place, Piece) else place


@dataclass(frozen=True)
class Field:
    """One value of a record, and the column that stores it."""

    name: str
    type: TypeName
    path: From
    required: bool = False
    max_length: int | None = None
    format: str | None = None
    map: Mapping[str, Any] | None = None
    # The texts that mean NULL and absent. None leaves it to the queue.
    null: frozenset[str] | None = None
    keep: frozenset[str] | None = None
    edits: tuple[Edit, ...] = ()
    many: Many | None = None
    separator: str = ", "
    min: Any = None
    max: Any = None
    pattern: re.Pattern[str] | None = None
    scd: int = 2
    per_version: bool = False
    rejects_change: bool = False
    previous: bool = False
    current: bool = False
    inferred: Any = None
    default: Any = None  # shown in place of NULL, and never logged
    personal: str | None = None  # the reference, by its column, whose erased members blank it
    is_read: bool = True  # False if this source leaves the column as it is

    @property
    def has_rules(self) -> bool:
        return not (self.min is None and self.max is None and self.pattern is None)
