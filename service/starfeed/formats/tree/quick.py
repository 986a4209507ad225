"""A table's plain paths as one tree, so that a single pass over a record finds all its values.

It settles the usual case, where a path has one match that holds only text. Whatever else it meets
it leaves to `search.py`, by `Pass.doubt`.
"""

from starfeed.formats.raw import Found
from starfeed.formats.tree.elements import attributes, is_nil, is_null, passes
from starfeed.formats.tree.node import NIL, XSI, Element
from starfeed.formats.tree.visit import Pass
from starfeed.model.field import Piece, Slot
from starfeed.model.paths import Step, loose

Place = Slot | Piece

_MAX_TAGS = 1000


class Node:
    def __init__(self, step: Step) -> None:
        self.step = step
        self.slots: list[Place] = []  # take this element's text
        self.is_line = self.leads_to_lines = False
        self.below: list[Place] = []  # every slot under it
        self.attributes: dict[str, list[Place]] = {}
        # Only those written with `@`: a column named `type` doesn't mean `xsi:type`.
        self.marked: dict[str, list[Place]] = {}
        self.children: dict[Step, Node] = {}
        # By tag as it is written: the slot, if that is all that the tag is read for, or its nodes.
        self._leaves: dict[object, Place] = {}
        self._branches: dict[object, list[Node]] = {}
        # Each name's first tag, and the names that have since come with another.
        self._tags: dict[str, str] = {}
        self._contested: set[str] = set()

    def add(self, steps: tuple[Step, ...], slot: Place | None) -> None:
        slots = [] if slot is None else [slot]
        self.below += slots
        if not steps:
            self.slots += slots
            return
        step = steps[0]
        if len(steps) == 1 and not step.tests:
            self.attributes.setdefault(step.name, []).extend(slots)
        if step.attribute:
            self.marked.setdefault(step.name, []).extend(slots)
        else:
            child = self.children.setdefault(step, Node(step))
            child.add(steps[1:], slot)
            for probe, _ in step.tests:
                child.add((probe,), None)

    def add_lines(self, steps: tuple[Step, ...]) -> None:
        self.add(steps, None)
        node = self
        for step in steps:
            node = node.children[step]
            node.leads_to_lines = True
        node.is_line = True

    def read(self, element: Element, found: Found, shared: Pass) -> None:
        for slot in self.slots:
            _put_text(found, shared, slot, element)
        if element.keys():
            self._read_attributes(element, found, shared)
        shared.visited.append(element)
        leaves = self._leaves
        for child in element[:]:  # Quicker than lxml's iterator.
            leaf = leaves.get(child.tag)
            if leaf is None:
                self._read_branch(child, found, shared)
            elif leaf in found or len(child):
                shared.doubt(leaf)
            else:
                text = child.text
                found[leaf] = (text.strip() or None) if text else None
        if self._contested:
            self._doubt_namesakes(element, shared)

    def _read_attributes(self, element: Element, found: Found, shared: Pass) -> None:
        says_nil = False
        for name, value in attributes(element):
            if name == NIL:
                says_nil = True
                continue
            slots = self.marked if name.startswith(XSI) else self.attributes
            for slot in slots.get(loose(name), ()):
                if slot in found:
                    shared.doubt(slot)
                found[slot] = value.strip() or None
        # Last, since a nil element may still have attributes.
        for slot in self.below if says_nil and is_nil(element) else ():
            found.setdefault(slot, None)

    def _read_branch(self, child: Element, found: Found, shared: Pass) -> None:
        nodes = self._branches.get(child.tag)
        if nodes is None:
            nodes = self._route(child.tag)
            if (slot := self._leaves.get(child.tag)) is not None:
                # As it will be read from now on, so that the first message fares like the rest.
                _put_text(found, shared, slot, child)
                return
        is_read = False
        for node in nodes:
            if not node.step.tests or passes(child, node.step):
                is_read = True
                if node.is_line:
                    if len(child) or not is_null(child):
                        shared.lines.append(child)
                    if not (node.below or node.children):
                        continue
                node.read(child, found, shared)
        if not is_read:
            shared.missed.append(child)

    def _route(self, tag: str) -> "list[Node]":
        name = loose(tag)
        nodes = self._named(name)
        if nodes and self._tags.setdefault(name, tag) != tag:
            self._contested.add(name)
        if len(self._leaves) + len(self._branches) < _MAX_TAGS:
            if len(nodes) == 1 and nodes[0]._is_leaf():
                self._leaves[tag] = nodes[0].slots[0]
            else:
                self._branches[tag] = nodes
        return nodes

    def _named(self, name: str) -> "list[Node]":
        return [node for step, node in self.children.items() if step.name == name]

    def _is_leaf(self) -> bool:
        has_more = self.children or self.attributes or self.step.tests or self.is_line
        return len(self.slots) == 1 and not has_more

    def _doubt_namesakes(self, element: Element, shared: Pass) -> None:
        first: dict[str, str] = {}
        for tag in {child.tag for child in element}:
            name = loose(tag)
            if name in self._contested and first.setdefault(name, tag) != tag:
                for node in self._named(name):
                    shared.doubt(*node.below, *[None] * node.leads_to_lines)


def _put_text(found: Found, shared: Pass, slot: Place, element: Element) -> None:
    if slot in found or len(element):
        shared.doubt(slot)
    else:
        found[slot] = (element.text or "").strip() or None
