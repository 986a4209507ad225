"""Finds the texts of a record or a line: by the quick pass, and by the search where it must."""

from collections.abc import Collection, Container

from starfeed.formats.raw import Found, Matches, Raw
from starfeed.formats.texts import Texts
from starfeed.formats.tree.elements import has_members
from starfeed.formats.tree.node import Element
from starfeed.formats.tree.quick import Node, Place
from starfeed.formats.tree.search import Search, route_of
from starfeed.formats.tree.visit import Pass
from starfeed.model.field import Slot, slot_of
from starfeed.model.paths import ElementPath, Step
from starfeed.model.star import Table


class Walk:
    def __init__(
        self, table: Table, slots: Collection[Slot], lines: ElementPath | None = None
    ) -> None:
        """The elements of `lines` are left in the pass."""
        self._texts = Texts(table, slots)
        self._paths = {place: p for place, p in table.paths.items() if slot_of(place) in slots}
        self._routes = {place: route_of(path.steps) for place, path in self._paths.items()}
        self._many = {place for place in self._paths if table.sought[slot_of(place)].many}
        # What the quick pass can't do. None stands for the lines.
        self._searched: set[Place | None] = set()
        self._with_at: list[Place | None] = []
        levels: dict[int, Node] = {0: Node(Step(""))}
        for place, path in self._paths.items():
            if path.outside or path.is_deep or table.sought[slot_of(place)].many == "count":
                self._searched.add(place)
            else:
                levels.setdefault(path.up, Node(Step(""))).add(path.steps, place)
                self._with_at += [place] * any(step.attribute for step in path.steps)
        self._own, self._climbs = levels.pop(0), levels
        line_paths = lines.paths if lines else ()
        self._line_routes = [route for path in line_paths if (route := route_of(path.steps))]
        if len(line_paths) == 1 and not line_paths[0].is_deep:
            self._own.add_lines(line_paths[0].steps)
        elif lines:
            self._searched.add(None)
        self.makes_text = bool(self._texts.unfinished or self._searched)
        self._has_more = bool(self.makes_text or self._climbs or self._with_at)

    def read(self, element: Element, shared: Pass) -> Raw:
        found: Found = {}
        self._own.read(element, found, shared)
        if self._has_more or shared.unsure:
            if self._climbs:
                self._climb(element, found, shared)
            if self._with_at and has_members(element):
                shared.doubt(*self._with_at)
            if self.makes_text or shared.unsure:
                return self._finish(element, found, shared)
        return found  # type: ignore[return-value]  # It has no pieces and no matches.

    def search(self, element: Element, shared: Pass, but: Container[Slot] = ()) -> set[Slot]:
        """The slots that match anything. It leaves in the pass just what their paths read."""
        search = Search(shared.thorough)
        if self._line_routes:
            shared.lines = search.lines(element, self._line_routes)
        return {
            slot_of(place)
            for place in self._paths
            if slot_of(place) not in but and self._matches(search, place, element, shared).texts
        }

    def _climb(self, element: Element, found: Found, shared: Pass) -> None:
        for up, node in self._climbs.items():
            if (ancestor := ancestor_of(element, up)) is None:
                continue
            if (known := shared.above.get((node, ancestor))) is None:
                given: Found = {}
                own, shared.unsure = shared.unsure, None
                node.read(ancestor, given, shared)
                known = shared.above[node, ancestor] = given, shared.unsure
                shared.unsure = own
            found |= known[0]
            if known[1]:
                shared.doubt(*known[1])

    def _finish(self, element: Element, found: Found, shared: Pass) -> Raw:
        if not (self._searched or shared.unsure):
            return self._texts.finish(found, shared.thorough.meter)
        places, shared.unsure = self._searched.union(shared.unsure or ()), None
        search, others = Search(shared.thorough), []
        for place in places:
            if place is None:
                shared.lines = search.lines(element, self._line_routes)
                continue
            matches = self._matches(search, place, element, shared)
            if len(matches.texts) > 1 or place in self._many:
                found[place] = matches
                others.append(slot_of(place))
            elif matches.texts:
                found[place] = None if matches.texts[0] == "" else matches.texts[0]
            else:
                found.pop(place, None)
        return self._texts.finish(found, shared.thorough.meter, others)

    def _matches(self, search: Search, place: Place, element: Element, shared: Pass) -> Matches:
        path = self._paths[place]
        if not (path.up or path.outside):
            return Matches(search.texts(element, self._routes[place]))
        start = ancestor_of(element, path.up) if path.up else None
        known: Matches | None = shared.above.get((self, place, start))
        if known is None:
            if path.outside:
                texts = search.outside(element, path)
            else:
                texts = [] if start is None else search.texts(start, self._routes[place])
            known = shared.above[self, place, start] = Matches(texts)
        return known


def ancestor_of(element: Element, up: int) -> Element | None:
    ancestor: Element | None = element
    for _ in range(up):
        ancestor = None if ancestor is None else ancestor.getparent()
    return ancestor
