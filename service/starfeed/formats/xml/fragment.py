"""A load's share of an XML file, as an envelope's body."""

from copy import deepcopy
from dataclasses import dataclass

from lxml import etree

from starfeed.formats.tree.walk import Above
from starfeed.formats.xml.document import Element


@dataclass(slots=True)
class Fragment:
    """One record element of a file that is too large to be parsed whole."""

    element: Element
    shell: list[Element]  # copies of its ancestors, innermost first, with what it may read of them
    above: Above
    size: int  # about how many bytes it has

    def __bytes__(self) -> bytes:
        whole = deepcopy(self.element)
        whole.tail = None
        for ancestor in map(deepcopy, self.shell):
            ancestor.append(whole)
            whole = ancestor
        body: bytes = etree.tostring(whole, encoding="utf-8")
        return body
