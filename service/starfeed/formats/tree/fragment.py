"""A load's share of a file, as an envelope's body."""

from collections.abc import Callable
from dataclasses import dataclass

from starfeed.formats.tree.node import Element
from starfeed.formats.tree.visit import Above


@dataclass(slots=True)
class Fragment:
    """One element of a file that is too large to be one message."""

    element: Element
    above: Above
    size: int  # about how many bytes it has
    written: Callable[[], bytes]  # as a document of its own, with what it reads of its ancestors

    def __bytes__(self) -> bytes:
        return self.written()
