"""Questions about one element: its attributes, its text, and whether it passes a step's tests."""

from collections.abc import Iterable

from lxml import etree

from starfeed.formats.raw import Fault, Text
from starfeed.formats.tree.node import NIL, Element
from starfeed.model.paths import Step, loose

_FEW_ATTRIBUTES = 50
_ATTRIBUTE_VALUES = etree.XPath("@*", smart_strings=False)
_HOLDS_ELEMENTS = Fault("holds elements, not a value; give the path to one of them")


def attributes(element: Element) -> Iterable[tuple[str, str]]:
    """lxml's `items` searches for each value by its name, which takes quadratic time."""
    names = element.keys()
    if len(names) <= _FEW_ATTRIBUTES or not etree.iselement(element):
        return element.items()
    return zip(names, _ATTRIBUTE_VALUES(element), strict=True)


def has_members(element: Element) -> bool:
    """Whether it is of JSON, where a member may stand for an attribute."""
    return not isinstance(element, etree._Element)


def namespace(name: str) -> str:
    return name[1 : name.index("}")] if name.startswith("{") and "}" in name else ""


def is_nil(element: Element) -> bool:
    return not len(element) and (element.get(NIL) or "").strip() in ("true", "1")


def is_null(element: Element) -> bool:
    """Whether it says nothing but that it is nil, so that it is no record and no line."""
    return is_nil(element) and len(element.keys()) == 1


def text_of(element: Element) -> Text:
    """Trimmed. An empty element gives "", and a nil one None."""
    own = (element.text or "").strip()
    if not len(element):
        return None if not own and is_nil(element) else own
    if own or any((child.tail or "").strip() for child in element):
        return "".join(element.itertext()).strip()
    return _HOLDS_ELEMENTS


def probed(element: Element, probe: Step) -> list[Element]:
    """The children that a test looks at."""
    if probe.attribute and not has_members(element):
        return []
    return [child for child in element if loose(child.tag) == probe.name]


def passes(element: Element, step: Step) -> bool:
    for probe, wanted in step.tests:
        texts = [value for name, value in attributes(element) if loose(name) == probe.name]
        texts += [text_of(child) or "" for child in probed(element, probe)]
        if not any(text.strip().casefold() == wanted for text in texts):
            return False
    return True
