"""What all the samples have at one path."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from starfeed.drafting.names import is_list_of, is_step
from starfeed.formats.json.nodes import Node
from starfeed.formats.tree.elements import attributes, is_null, text_of
from starfeed.formats.tree.finder import RecordFinder
from starfeed.formats.tree.node import XSI, Element, local_name
from starfeed.model.paths import loose, parse_record

T = TypeVar("T")
Roots = Mapping[str, Sequence[Element]]  # of each queue's samples

_MAX_NAMES = 500  # An object may be a map, with a name for each of its entries.


def path_of(steps: Sequence[str]) -> str:
    path = "/".join(steps) or "."
    return f"./{path}" if path.lstrip().startswith("$") else path


@dataclass(frozen=True, eq=False)
class Leaf:
    """A value."""

    steps: tuple[str, ...]  # its path from a record
    words: tuple[str, ...]  # the names on that path, from which a column's is made
    texts: list[list[str]]  # for each record, those that are there; an empty one is ""

    @property
    def name(self) -> str:
        return self.words[-1]

    @property
    def path(self) -> str:
        return path_of(self.steps)

    @cached_property
    def values(self) -> list[str]:
        return [text for texts in self.texts for text in texts if text]

    @property
    def repeats(self) -> bool:
        return any(len(texts) > 1 for texts in self.texts)

    @property
    def is_always_there(self) -> bool:
        return all(len(texts) == 1 and texts[0] for texts in self.texts)


@dataclass(frozen=True, eq=False)
class Shape:
    """An element."""

    name: str
    groups: list[list[Element]]  # for each record, the elements at this path
    steps: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    is_listed: bool = False  # its parent's name says so, as <orders> does of <order>

    @classmethod
    def of(cls, name: str, elements: Iterable[Element]) -> "Shape":
        """Each of the elements as a record."""
        return cls(name, [[each] for each in elements if not is_null(each)])

    @cached_property
    def elements(self) -> list[Element]:
        return [element for group in self.groups for element in group]

    @cached_property
    def as_records(self) -> "Shape":
        return Shape.of(self.name, self.elements)

    @cached_property
    def repeats(self) -> bool:
        is_array = any(isinstance(each, Node) and each.is_item for each in self.elements)
        return is_array or self.is_listed or any(len(group) > 1 for group in self.groups)

    @cached_property
    def holds_elements(self) -> bool:
        return any(len(each) and not isinstance(text_of(each), str) for each in self.elements)

    @cached_property
    def children(self) -> list["Shape"]:
        found = self._by_name(lambda parent: ((local_name(each), each) for each in parent))
        return [
            Shape(
                name, groups, (*self.steps, name), (*self.words, name), is_list_of(self.name, name)
            )
            for name, groups in (found if self.holds_elements else ())
        ]

    @cached_property
    def branches(self) -> list["Shape"]:
        """The children that are more than a value, or that may be records."""
        return [
            child
            for child in self.children
            if child.holds_elements
            or (child.attributes and not child.text.values)
            or (child.attributes and child.repeats)
        ]

    @cached_property
    def text(self) -> Leaf:
        texts = [[text_of(each) for each in group] for group in self.groups]
        plain = [[text if isinstance(text, str) else "" for text in each] for each in texts]
        return Leaf(self.steps, self.words or (self.name,), plain)

    @cached_property
    def attributes(self) -> list[Leaf]:
        def own(element: Element) -> Iterable[tuple[str, str]]:
            pairs = (pair for pair in attributes(element) if not pair[0].startswith(XSI))
            return ((name.rpartition("}")[2], text.strip()) for name, text in pairs)

        return [
            Leaf((*self.steps, f"@{name}"), (*self.words, name), texts)
            for name, texts in self._by_name(own)
        ]

    @cached_property
    def leaves(self) -> list[Leaf]:
        """Its attributes, its text, and the children that are values, with their attributes."""
        has_text = self.text.values and not self.holds_elements
        leaves = [*self.attributes, *([self.text] if has_text else [])]
        for child in self.children:
            if child not in self.branches:
                leaves += [child.text, *child.attributes]
        return leaves

    @cached_property
    def parent(self) -> "Shape | None":
        parents = [[each.getparent() for each in group] for group in self.groups]
        above = Shape(
            "", [[p for p in each if p is not None] for each in parents], (*self.steps, "..")
        )
        return above if above.elements else None

    def _by_name(
        self, named: Callable[[Element], Iterable[tuple[str, T]]]
    ) -> list[tuple[str, list[list[T]]]]:
        """What each record has under each name that a path can give, as it is first spelled."""
        found: dict[str, tuple[str, list[list[T]]]] = {}
        for number, group in enumerate(self.groups):
            for key, name, item in (each for e in group for each in _keyed(e, named(e))):
                if key not in found and len(found) < _MAX_NAMES and is_step(name):
                    found[key] = name, [[] for _ in self.groups]
                if key in found:
                    found[key][1][number].append(item)
        return list(found.values())


def _keyed(parent: Element, pairs: Iterable[tuple[str, T]]) -> list[tuple[str, str, T]]:
    """Each with what its namesakes share. In JSON, a path can tell `id` from an `_id` beside it."""
    pairs = list(pairs)
    spellings = Counter(map(loose, {name for name, _ in pairs} if isinstance(parent, Node) else ()))
    return [
        (name if spellings[loose(name)] > 1 else loose(name), name, item) for name, item in pairs
    ]


def is_unique_in_each(key: Leaf, items: Shape) -> bool:
    """Whether a value that all the items have tells those of each record apart."""
    keys = dict(zip(items.as_records.elements, key.values, strict=True))
    groups = ([keys[each] for each in group if each in keys] for group in items.groups)
    return all(len({text.casefold() for text in group}) == len(group) for group in groups)


def record_path(shape: Shape, roots: Sequence[Element]) -> tuple[str, bool]:
    """The shortest ending of its path that finds only these elements, and whether any does."""
    names: list[str] = []
    element: Element | None = shape.elements[0]
    while element is not None and local_name(element):
        names.insert(0, local_name(element))
        finder = RecordFinder(parse_record(path_of(names)).paths)
        if {each for root in roots for each in finder.outermost(root)} == set(shape.elements):
            return path_of(names), True
        element = element.getparent()
    return (path_of(names), False) if names else ("/", True)
