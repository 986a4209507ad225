"""One value of a record: where it is read from, and the column that stores it."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any

from starfeed.model.paths import Path
from starfeed.model.values import TypeName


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

    path: Path
    accepted: frozenset[str]  # in folded case


# Where a text that is read from a record goes: a column, by its name, or one of the above.
Slot = str | Control | Condition


@dataclass(frozen=True)
class Field:
    """One value of a record, and the column that stores it."""

    name: str
    type: TypeName
    path: Path
    required: bool = False
    max_length: int | None = None
    format: str | None = None
    map: Mapping[str, Any] | None = None
    scd: int = 2
    per_version: bool = False
    rejects_change: bool = False
    previous: bool = False
    current: bool = False
    inferred: Any = None
    default: Any = None  # shown in place of NULL, and never logged
    is_read: bool = True  # False if this source leaves the column as it is
