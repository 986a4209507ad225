"""JSON's values as elements for the tree walker.

| JSON                   | Elements                      |
|------------------------|-------------------------------|
| {"a": {"b": 1}}        | <a><b>1</b></a>               |
| {"a": [1, [2, 3]]}     | <a>1</a><a>2</a><a>3</a>      |
| {"a": null}, {"a": []} | <a xsi:nil="true"/>           |
| {"a": {"@b": 1}}       | <a b="1"/>                    |
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType

from starfeed.formats.tree.node import NIL, Element

NO_ATTRIBUTES: Mapping[str, str] = MappingProxyType({})


class Word(str):
    """`true`, `false`, or the `NaN` and `Infinity` that some writers add."""

    __slots__ = ()


class Node(list["Node"]):
    """A list of its children, so that the walker's `len` and loops run at native speed."""

    __slots__ = ("getparent", "is_item", "tag", "text")
    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__
    __ne__ = object.__ne__

    tag: str
    text: str | None
    is_item: bool  # of an array
    getparent: "Callable[[], Node | None]"  # a weak reference, so that a tree has no cycle
    tail: str | None = None
    prefix: str | None = None
    attrib = NO_ATTRIBUTES

    def keys(self) -> Sequence[str]:
        return list(self.attrib) if self.attrib else ()

    def items(self) -> Iterable[tuple[str, str]]:
        return self.attrib.items()

    def get(self, key: str, /) -> str | None:
        return self.attrib.get(key)

    def iter(self) -> Iterator["Node"]:
        yield self
        for child in self:
            yield from child.iter()

    def itertext(self) -> Iterator[str]:
        return (node.text for node in self.iter() if node.text)


class Object(Node):
    __slots__ = ("__weakref__", "attrib")


class Null(Node):
    """It is no record and no line."""

    __slots__ = ()
    attrib = MappingProxyType({NIL: "true"})


class Roots(Node):
    """Holds the roots of a body that is an array. It is not their parent."""

    __slots__ = ()


def roots_of(top: Element) -> Sequence[Element]:
    return top if type(top) is Roots else (top,)
