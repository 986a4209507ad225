"""What a format finds for a record, before it is typed."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from starfeed.model.field import Piece, Slot
from starfeed.model.weight import TEXT_BYTES, WeightError


@dataclass(frozen=True, slots=True)
class Fault:
    """In place of a text that couldn't be had. It rejects only a record that needs the value."""

    complaint: str

    def __bool__(self) -> Literal[False]:
        return False


class Absent(Enum):
    ABSENT = auto()


ABSENT = Absent.ABSENT
Text = str | Fault | None  # None is NULL
Outcome = Text | Absent
# A record's texts. A slot that is missing here was absent.
Raw = dict[Slot, Text]


class Matches:
    """All that one path matched. Among them, an empty element is "" and a nil one is None."""

    __slots__ = ("has_value", "outcome", "texts")

    def __init__(self, texts: list[Text]) -> None:
        self.texts = texts
        self.has_value = any(text or isinstance(text, Fault) for text in texts)
        # Worked out once, since the records below an ancestor all get the same matches.
        self.outcome: tuple[Outcome] | None = None


# On the way to `Raw`: a template is still in pieces, and a path may have several matches.
Found = dict[Slot | Piece, Text | Matches]


class Meter:
    """Bounds the text that is made from one message, which may be far more than it holds."""

    def __init__(self, max_weight: float) -> None:
        self._left = max_weight * TEXT_BYTES

    def spend(self, text: str) -> None:
        self._left -= len(text) if text.isascii() else 2 * len(text)
        if self._left < 0:
            raise WeightError(
                "the message gives too much text once its values are repeated, joined or "
                "replaced; split it"
            )


def quoted(text: str | None) -> str:
    text = text or ""
    return repr(text) if len(text) <= 80 else f"{text[:80]!r}..."
