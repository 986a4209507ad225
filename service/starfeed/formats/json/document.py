"""UTF-8 to a tree of JSON's elements, within the limits."""

import json
import re
from typing import Any
from weakref import ref

from starfeed.errors import RejectionError
from starfeed.formats.json.nodes import NO_ATTRIBUTES, Node, Null, Object, Roots, Word
from starfeed.formats.tree.limits import MAX_NAME, Limits
from starfeed.model.text import storable_text
from starfeed.model.values import ExactNumber

# An object is a tuple of its members, which keeps a name that comes twice, and an array is a list.
Value = Any
DECODER = json.JSONDecoder(
    object_pairs_hook=tuple,
    parse_int=ExactNumber,
    parse_float=ExactNumber,
    parse_constant=Word,
    strict=False,  # A bare tab or line break in a string has one reading.
)
STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NEXT_MARK = re.compile(rf'(?:[^",[{{]++|{STRING.pattern})*+[,[{{]', re.DOTALL)  # outside strings
_SPACE = re.compile(r"[ \t\r\n]*")
_WORDS = {True: Word("true"), False: Word("false")}


class JsonParser:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits

    def parse(self, text: str) -> Node:
        if len(text) > self._limits.nodes and _has_more(text, self._limits.nodes):
            raise self._limits.too_many()
        try:
            return self.tree(_decoded(text))
        except RecursionError:
            raise self._limits.too_deep() from None
        except json.JSONDecodeError as error:
            cause = f"{error.msg.removesuffix(' at')}, line {error.lineno}, column {error.colno}"
            raise RejectionError("malformed", f"the message is not valid JSON: {cause}") from None

    def tree(self, value: Value) -> Node:
        roots = Roots()
        roots.tag, roots.text, roots.getparent = "", None, _no_parent
        self._add(roots, _no_parent, (("", value),), self._limits.depth, is_item=False)
        return roots if type(value) is list else roots[0]

    def _add(self, parent: Node, link: Any, members: Value, room: int, is_item: bool) -> None:
        """`room` is how many levels may still follow, these members' own among them."""
        if not room:
            raise self._limits.too_deep()
        node: Node
        for name, value in members:
            if len(name) > MAX_NAME:
                raise self._limits.long_name()
            if not name.isprintable():
                name = storable_text(name)
            kind = type(value)
            if kind is tuple:
                node = Object()
                node.text, node.attrib = None, NO_ATTRIBUTES
                if value:
                    self._add(node, ref(node), value, room - 1, False)
            elif kind is list and value:
                # Only an array in an array is a level of its own.
                self._add(parent, link, [(name, item) for item in value], room - is_item, True)
                continue
            else:
                text = _WORDS[value] if kind is bool else value or None
                if name[:1] == "@" and not is_item:
                    _set_attribute(parent, name[1:], text)
                    continue
                node = Null() if value is None or kind is list else Node()
                node.text = text
            node.tag, node.getparent, node.is_item = name, link, is_item
            parent.append(node)


def _no_parent() -> None:
    return None


def _set_attribute(node: Node, name: str, text: str | None) -> None:
    if node.attrib is NO_ATTRIBUTES:
        node.attrib = {}
    assert isinstance(node.attrib, dict)
    if name in node.attrib:
        raise RejectionError("malformed", f"an object has {'@' + name[:80]!r} twice; remove one")
    node.attrib[name] = text or ""


def _decoded(text: str) -> Value:
    """One value. Further objects or arrays, each on a new line, make it an array of them."""
    values, position = [], after_space(text, 0)
    while True:
        value, end = DECODER.raw_decode(text, position)
        values.append(value)
        if end == len(text) or (position := after_space(text, end)) == len(text):
            return values if len(values) > 1 else value
        if "\n" not in text[end:position] or text[position] not in "{[":
            raise json.JSONDecodeError("Extra data", text, position)


def after_space(text: str, position: int) -> int:
    match = _SPACE.match(text, position)
    assert match
    return match.end()


def _has_more(text: str, most: int) -> bool:
    """Whether it has about more than `most` values, without making them."""
    if text.count(",") + text.count("[") + text.count("{") <= most:
        return False
    position = 0
    for _ in range(most + 1):
        if not (mark := _NEXT_MARK.match(text, position)):
            return False
        position = mark.end()
    return True
