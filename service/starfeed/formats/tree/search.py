"""The thorough search: all that a path matches, in document order. It defines what paths mean."""

from collections.abc import Sequence
from dataclasses import dataclass

from lxml import etree

from starfeed.formats.raw import Fault, Text
from starfeed.formats.tree.elements import (
    attributes,
    has_members,
    is_nil,
    is_null,
    namespace,
    passes,
    probed,
    text_of,
)
from starfeed.formats.tree.node import NIL, XSI, Element, local_name
from starfeed.formats.tree.visit import Thorough
from starfeed.model.paths import Path, Step, loose
from starfeed.model.properties import names_of, values_at

_HOLDS_TABLE = Fault("holds a table, not a value; give the path to one of its entries")


@dataclass(frozen=True, eq=False)
class Route:
    """The steps that a path has left. Several at once are followed in one descent."""

    step: Step
    rest: "Route | None"


def route_of(steps: Sequence[Step]) -> Route | None:
    return Route(steps[0], route_of(steps[1:])) if steps else None


class Search:
    """For one record or line."""

    def __init__(self, shared: Thorough) -> None:
        self._shared = shared
        self._children: dict[Element, dict[str, list[Element]]] = {}
        self._found: list[Element | str] = []  # a str is an attribute's value
        self._met_nil = False

    def texts(self, element: Element, route: Route | None) -> list[Text]:
        self._found, self._met_nil = [] if route else [element], False
        if route:
            self._met_nil = is_nil(element)
            self._descend(element, [route])
        texts = [self._text(each) for each in self._found]
        # All that would be inside a nil element is NULL.
        return texts or ([None] if self._met_nil else [])

    def lines(self, element: Element, routes: Sequence[Route]) -> list[Element]:
        self._found = []
        self._descend(element, routes)
        return [each for each in self._found if not isinstance(each, str) and not is_null(each)]

    def outside(self, element: Element, path: Path) -> list[Text]:
        """A load has no envelope to speak of."""
        if self._shared.queue is None:
            return []
        if names := names_of(path):
            values = values_at(self._shared.properties, names)
            return [_HOLDS_TABLE if isinstance(v, dict) else v and v.strip() for v in values]
        if path.outside == ("queue",):
            return [self._shared.queue]
        while (parent := element.getparent()) is not None:
            element = parent
        return [name] if (name := local_name(element)) else []

    def _text(self, match: Element | str) -> Text:
        text = match.strip() if isinstance(match, str) else text_of(match)
        if text:
            self._shared.meter.spend(text)
        if not isinstance(match, str) and not isinstance(text, Fault):
            self._shared.read.update(match.iter() if len(match) else (match,))
        return text

    def _descend(self, parent: Element, routes: Sequence[Route]) -> None:
        onward: dict[Element, list[Route | None]] = {}
        for route in routes:
            for child in self._matching(parent, route):
                onward.setdefault(child, []).append(route.rest)
        deep = [route for route in routes if route.step.is_deep]
        for child in parent[:] if deep or len(routes) > 1 else onward:
            rests = onward.get(child, ())
            if None in rests:
                self._found.append(child)
            if any(rests) and is_nil(child):
                self._met_nil = True
            following = list(dict.fromkeys([*filter(None, rests), *deep])) if rests else deep
            if following and (len(child) or child.keys()):
                self._descend(child, following)

    def _matching(self, parent: Element, route: Route) -> list[Element]:
        """The children that the route's next step takes. Attributes go straight to the result."""
        step = route.step
        if step.attribute:
            is_found = self._take_attributes(parent, step)
            return self._named(parent, step) if not is_found and has_members(parent) else []
        children = self._named(parent, step)
        if step.tests:
            children = [child for child in children if passes(child, step)]
            for probe, _ in step.tests:
                self._shared.read.update(*[probed(child, probe) for child in children])
        elif not children and route.rest is None:
            self._take_attributes(parent, step)
        return children

    def _named(self, parent: Element, step: Step) -> list[Element]:
        if step.is_deep:  # Each element is asked once, so an index would only take room.
            children = [child for child in parent[:] if loose(child.tag) == step.name]
        else:
            if (index := self._children.get(parent)) is None:
                index = self._children[parent] = {}
                for child in parent[:]:
                    index.setdefault(loose(child.tag), []).append(child)
            children = index.get(step.name, [])
        if len(children) < 2 or len({child.tag for child in children}) < 2:
            return children
        if has_members(parent):  # as with `id` and `_id`
            chosen = [child for child in children if child.tag == step.spelling] or children
        else:
            home = namespace(parent.tag)
            chosen = [child for child in children if step.prefix and child.prefix == step.prefix]
            chosen = (
                chosen or [each for each in children if namespace(each.tag) == home] or children
            )
        for loser in set(children).difference(chosen):
            self._shared.outranked.update(loser.iter())
        return chosen

    def _take_attributes(self, element: Element, step: Step) -> bool:
        # Only with `@`: a column named `type` doesn't mean `xsi:type`.
        found = [
            (namespace(name), value)
            for name, value in attributes(element)
            if loose(name) == step.name
            and name != NIL
            and (step.attribute or not name.startswith(XSI))
        ]
        if len(found) > 1 and etree.iselement(element):
            wanted = element.nsmap.get(step.prefix) if step.prefix else None
            given = [each for each in found if each[0] == wanted]
            found = given or [each for each in found if not each[0]] or found
        if found:
            self._shared.touched.add(element)
            self._found += [value for _, value in found]
        return bool(found)
