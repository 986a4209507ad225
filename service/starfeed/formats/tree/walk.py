"""A table's paths as one tree, so that a single pass over a record finds all its values."""

from collections import Counter
from collections.abc import Iterable

from lxml import etree

from starfeed.formats.tree.node import NIL, XSI, Element
from starfeed.formats.values import Faults, Raw, quoted
from starfeed.model.field import Slot
from starfeed.model.paths import Path, Step, loose

# What each ancestor gave to each path that climbs to it.
Above = dict[object, tuple[Raw, Faults]]

_MAX_TAGS = 1000
_FEW_ATTRIBUTES = 50
_ATTRIBUTE_VALUES = etree.XPath("@*", smart_strings=False)


def _attributes(element: Element) -> Iterable[tuple[str, str]]:
    """lxml's `items` searches for each value by its name, which takes quadratic time."""
    names = element.keys()
    if len(names) <= _FEW_ATTRIBUTES or not etree.iselement(element):
        return element.items()
    return zip(names, _ATTRIBUTE_VALUES(element), strict=True)


def passes(element: Element, step: Step) -> bool:
    if step.test is None:
        return True
    probe, wanted = step.test
    texts = [value for name, value in _attributes(element) if loose(name) == probe.name]
    if not probe.attribute:
        texts += [child.text or "" for child in element if loose(str(child.tag)) == probe.name]
    return any(text.strip().casefold() == wanted for text in texts)


def matches(element: Element, path: Path) -> bool:
    """Whether the element and its ancestors end as the path does."""
    found: Element | None = element
    for step in reversed(path.steps):
        if found is None or loose(str(found.tag)) != step.name or not passes(found, step):
            return False
        found = found.getparent()
    return True


def outermost(element: Element, path: Path) -> Iterable[Element]:
    steps = path.steps
    last = steps[-1]
    is_plain = last.test is None and len(steps) == 1
    if loose(element.tag) == last.name and (is_plain or matches(element, path)):
        return (element,)
    found: list[Element] = []
    _search(element, last, Path(path.text, 0, steps[:-1]) if len(steps) > 1 else None, found)
    return found


def _search(parent: Element, last: Step, before: Path | None, found: list[Element]) -> None:
    # Asked once, not for each child: a test on the parent may look at all its children.
    name = last.name if before is None or matches(parent, before) else None
    for child in parent[:]:
        if loose(child.tag) == name and (not last.test or passes(child, last)):
            found.append(child)
        elif len(child):
            _search(child, last, before, found)


class Pass:
    """What the walks over one message share."""

    __slots__ = ("above", "faults", "lines", "missed", "visited")

    def __init__(self, above: Above) -> None:
        self.above = above  # what ancestors gave, since all their records ask the same
        # Most elements are read, so it is the others that are noted, for each visit.
        self.visited: list[Element] = []
        self.missed: list[Element] = []
        # Of the record in hand.
        self.faults: Faults = []
        self.lines: list[Element] = []

    def seen(self) -> set[Element]:
        """The elements that some walk has read."""
        visits, misses = Counter(self.visited), Counter(self.missed)
        children = (c for parent, n in visits.items() for c in parent if misses.get(c, 0) < n)
        return {*visits, *children}

    def covers(self, root: Element) -> bool:
        """A quick test that all was read, which the usual message passes."""
        if self.missed:
            return False
        return self.visited[0] is root or set(self.visited).issuperset(root)


class _Node:
    def __init__(self, step: Step) -> None:
        self.step = step
        self.slots: list[Slot] = []  # take this element's text
        self.is_line = False
        self.below: list[Slot] = []  # every slot under it
        self.attributes: dict[str, list[Slot]] = {}
        # Only those written with `@`: a column named `type` doesn't mean `xsi:type`.
        self.marked: dict[str, list[Slot]] = {}
        self.children: dict[Step, _Node] = {}
        # By tag as it is written: the slot, if that is all that the tag is read for, or its nodes.
        self._leaves: dict[object, Slot] = {}
        self._branches: dict[object, list[_Node]] = {}

    def add(self, steps: tuple[Step, ...], slot: Slot | None) -> None:
        slots = [] if slot is None else [slot]
        self.below += slots
        if not steps:
            self.slots += slots
            return
        step = steps[0]
        if len(steps) == 1 and step.test is None:
            self.attributes.setdefault(step.name, []).extend(slots)
        if step.attribute:
            self.marked.setdefault(step.name, []).extend(slots)
        else:
            child = self.children.setdefault(step, _Node(step))
            child.add(steps[1:], slot)
            if step.test:
                child.add((step.test[0],), None)

    def add_lines(self, steps: tuple[Step, ...]) -> None:
        self.add(steps, None)
        node = self
        for step in steps:
            node = node.children[step]
        node.is_line = True

    def _route(self, tag: object) -> "list[_Node]":
        nodes = [node for step, node in self.children.items() if step.name == loose(str(tag))]
        if len(self._leaves) + len(self._branches) < _MAX_TAGS:
            if len(nodes) == 1 and nodes[0]._is_leaf():
                self._leaves[tag] = nodes[0].slots[0]
            else:
                self._branches[tag] = nodes
        return nodes

    def _is_leaf(self) -> bool:
        has_more = self.children or self.attributes or self.step.test or self.is_line
        return len(self.slots) == 1 and not has_more

    def _read_attributes(self, element: Element, raw: Raw, faults: Faults) -> None:
        is_nil = False
        for name, value in _attributes(element):
            if name == NIL:
                is_nil = value.strip() in ("true", "1") and not len(element)
                continue
            slots = self.marked if name.startswith(XSI) else self.attributes
            for slot in slots.get(loose(name), ()):
                _put(raw, faults, slot, value)
        # Last, since a nil element may still have attributes.
        for slot in self.below if is_nil else ():
            raw.setdefault(slot, None)

    def read(self, element: Element, raw: Raw, shared: Pass) -> None:
        if element.keys():
            self._read_attributes(element, raw, shared.faults)
        for slot in self.slots:
            _put_text(raw, shared.faults, slot, element)
        shared.visited.append(element)
        leaves = self._leaves
        for child in element[:]:  # Quicker than lxml's iterator.
            leaf = leaves.get(child.tag)
            if leaf is None:
                self._read_branch(child, raw, shared)
            elif leaf in raw or len(child):
                _put_text(raw, shared.faults, leaf, child)
            else:
                text = child.text
                raw[leaf] = (text.strip() or None) if text else None

    def _read_branch(self, child: Element, raw: Raw, shared: Pass) -> None:
        nodes = self._branches.get(child.tag)
        if nodes is None:
            nodes = self._route(child.tag)
            if (slot := self._leaves.get(child.tag)) is not None:
                # As it will be read from now on, so that the first message fares like the rest.
                _put_text(raw, shared.faults, slot, child)
                return
        is_read = False
        for node in nodes:
            if node.step.test is None or passes(child, node.step):
                is_read = True
                if node.is_line:
                    shared.lines.append(child)
                    if not (node.below or node.children):
                        continue
                node.read(child, raw, shared)
        if not is_read:
            shared.missed.append(child)


def _put_text(raw: Raw, faults: Faults, slot: Slot, element: Element) -> None:
    if len(element):
        faults.append((slot, "holds elements, not a value; give the path to one of them"))
    else:
        _put(raw, faults, slot, element.text or "")


def _put(raw: Raw, faults: Faults, slot: Slot, text: str) -> None:
    value = text.strip() or None
    if (first := raw.setdefault(slot, value)) != value:
        faults.append((slot, f"matches both {quoted(first)} and {quoted(value)}; narrow its path"))


class Walk:
    def __init__(self, paths: Iterable[tuple[Slot, Path]], lines: Path | None = None) -> None:
        levels: dict[int, _Node] = {0: _Node(Step(""))}
        for slot, path in paths:
            levels.setdefault(path.up, _Node(Step(""))).add(path.steps, slot)
        self._own = levels.pop(0)
        self._climbs = levels
        if lines:
            self._own.add_lines(lines.steps)

    def read(self, element: Element, shared: Pass) -> Raw:
        raw: Raw = {}
        self._own.read(element, raw, shared)
        if self._climbs:
            self._climb(element, raw, shared)
        return raw

    def _climb(self, element: Element, raw: Raw, shared: Pass) -> None:
        above, faults = shared.above, shared.faults
        for up, node in self._climbs.items():
            ancestor: Element | None = element
            for _ in range(up):
                ancestor = None if ancestor is None else ancestor.getparent()
            if ancestor is None:
                continue
            if (known := above.get((node, ancestor))) is None:
                given: Raw = {}
                shared.faults = []
                node.read(ancestor, given, shared)
                # Only each slot's first fault, since all the records below get a copy.
                known = above[node, ancestor] = given, list(dict(reversed(shared.faults)).items())
                shared.faults = faults
            raw |= known[0]
            faults += known[1]
