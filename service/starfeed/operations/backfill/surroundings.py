"""What a file's records read of the elements around them, which a load must therefore keep."""

from collections.abc import Iterable

from starfeed.formats.tree.elements import has_members
from starfeed.formats.tree.node import Element
from starfeed.model.field import slot_of
from starfeed.model.paths import Path, loose
from starfeed.model.star import Table


class Surroundings:
    def __init__(self, tables: Iterable[Table]) -> None:
        self.names: set[str] = set()  # of ancestors' children
        self._attributes: set[str] = set()
        # Paths such as `..//x`, which may lead into any child, and how far they climb.
        self.deep: dict[Path, int] = {}
        for table in tables:
            above = [step for path in table.record.paths for step in path.steps[:-1]]
            steps = [probe for step in above for probe, _ in step.tests]
            lines = min(len(each.steps) for each in table.lines.paths) if table.lines else 0
            for place, path in table.paths.items():
                height = path.up - (lines if slot_of(place) in table.line_slots else 0)
                if height > 0 and path.steps:
                    steps.append(path.steps[0])
                    self.deep |= {path: height} if path.steps[0].is_deep else {}
            for step in steps:
                (self._attributes if step.attribute else self.names).add(step.name)

    def __bool__(self) -> bool:
        return bool(self.names or self.deep)

    def holds(self, child: Element) -> bool:
        """Whether a record may read something in this child of its ancestor."""
        name = loose(child.tag)
        is_named = name in self.names or (name in self._attributes and has_members(child))
        return is_named or any(leads_into(path, child) for path in self.deep)


def leads_into(deep: Path, child: Element) -> bool:
    name = deep.steps[0].name
    return any(name in map(loose, (each.tag, *each.keys())) for each in child.iter())
