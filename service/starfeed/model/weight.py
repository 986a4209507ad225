"""Weight: about how much memory records take while they are applied, at 50 bytes a unit.

Bytes alone don't tell. `<c id="1"/>` is 11 bytes, and may become a row of 200 columns.
"""

import sys

from starfeed.errors import RejectionError
from starfeed.model.star import Table
from starfeed.settings import Settings

# Work is done in slices of this weight. A piece that can't be cut so small is heavy, and a worker
# takes on one heavy piece at a time.
LIGHT = 500_000
LIGHT_BYTES = 2**20  # A larger body is heavy while it is parsed, however little of it is read.
TEXT_BYTES = 32  # of stored text, for each unit
ANY_WEIGHT = sys.maxsize  # for commands that must get through all that is stored

_ROW = 10
_HEAVIEST = 5_000_000


class WeightError(RejectionError):
    """A piece of work that can't be cut is heavier than is allowed."""

    def __init__(self, reason: str) -> None:
        super().__init__("too_large", f"{reason}, or raise STARFEED_MAX_MESSAGE_BYTES")


class HeavyError(Exception):
    """A batch that was taken for light has a heavy piece. It is tried again, in its turn."""


def row_weight(table: Table) -> int:
    return _ROW + len(table.value_types)


def scaled(limit: int, settings: Settings) -> int:
    """A limit that is stated for the default size of a message, and grows with a larger one."""
    default: int = Settings.model_fields["max_message_bytes"].default
    return max(limit, limit * settings.max_message_bytes // default)


def heaviest(settings: Settings) -> int:
    return scaled(_HEAVIEST, settings)
