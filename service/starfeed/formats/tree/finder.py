"""Finds the elements that a `record` names: at any depth, and not inside one another."""

from collections.abc import Sequence

from starfeed.formats.json.nodes import Roots
from starfeed.formats.tree.elements import is_null, passes
from starfeed.formats.tree.node import Element
from starfeed.formats.tree.search import Route, route_of
from starfeed.model.paths import Path, loose


class RecordFinder:
    def __init__(self, paths: Sequence[Path]) -> None:
        self._takes_root = not all(path.steps for path in paths)
        routes = [route for path in paths if (route := route_of(path.steps))]
        self._plain = {each.step.name for each in routes if not (each.rest or each.step.tests)}
        self._starts = [each for each in routes if each.rest or each.step.tests]
        self._first_names = {each.step.name for each in self._starts}
        self._last_names = {path.steps[-1].name for path in paths if path.steps}

    def outermost(self, root: Element) -> Sequence[Element]:
        """`root` may be a part of a larger document."""
        if type(root) is Roots:
            return [record for each in root for record in self.outermost(each)]
        if self._takes_root or loose(root.tag) in self._plain:
            return (root,) if len(root) or not is_null(root) else ()
        found: list[Element] = []
        self._search((root,), self._pending(root), found)
        return found

    def matches(self, element: Element) -> bool:
        name = loose(element.tag)
        if name in self._plain or (self._takes_root and element.getparent() is None):
            return True
        return name in self._last_names and None in self._onward(element, self._pending(element))

    def _pending(self, element: Element) -> Sequence[Route | None]:
        """The routes that its ancestors have begun."""
        parent = element.getparent() if self._starts else None
        return () if parent is None else self._onward(parent, self._pending(parent))

    def _onward(self, element: Element, pending: Sequence[Route | None]) -> Sequence[Route | None]:
        """The routes for the element's children. None says that one ends at the element."""
        name = loose(element.tag)
        onward: list[Route | None] = []
        for route in (*pending, *self._starts):
            if route is not None and route.step.name == name and passes(element, route.step):
                onward.append(route.rest)
        onward += [route for route in pending if route and route.step.is_deep]
        return onward if len(onward) < 2 else list(dict.fromkeys(onward))

    def _search(
        self, elements: Sequence[Element], pending: Sequence[Route | None], found: list[Element]
    ) -> None:
        for element in elements:
            name = loose(element.tag)
            onward: Sequence[Route | None] = ()
            if name in self._last_names or len(element):
                if name not in self._plain and (pending or name in self._first_names):
                    onward = self._onward(element, pending)
                if name not in self._plain and None not in onward:
                    self._search(element[:], onward, found)
                elif len(element) or not is_null(element):
                    found.append(element)
