"""Which source takes each record element of one message. The first that accepts it does."""

from starfeed.formats.tree.node import Element
from starfeed.model.records import Record, Sighting
from starfeed.model.star import Table


class Choices:
    def __init__(self) -> None:
        self._is_taken: dict[tuple[str, Element], bool] = {}  # by table and element
        self._takers: list[tuple[Table, Element]] = []  # one for each record, in their order
        self._passed: list[tuple[tuple[str, Element], Sighting]] = []

    def is_taken(self, source: Table, element: Element) -> bool:
        return self._is_taken.get((source.table, element), False)

    def take(self, source: Table, element: Element) -> None:
        self._is_taken[source.table, element] = True
        self._takers.append((source, element))

    def pass_over(self, source: Table, element: Element, sighting: Sighting) -> None:
        self._is_taken[source.table, element] = False
        self._passed.append(((source.table, element), sighting))

    def passed_over(self) -> list[Sighting]:
        """As each source of its table sees a skipped record."""
        return [sighting for offer, sighting in self._passed if not self._is_taken[offer]]

    @property
    def skipped(self) -> int:
        """The records that every source of their table passed over."""
        return len(self._is_taken) - len(self._takers)

    def by_element(self) -> dict[Element, bool]:
        """Whether any table took each."""
        offered = dict.fromkeys((element for _, element in self._is_taken), False)
        return offered | dict.fromkeys((element for _, element in self._takers), True)

    def in_document_order(self, root: Element, records: list[Record]) -> list[Record]:
        """Sources find their records one after the other, but a key's must keep their order."""
        sources = {source for source, _ in self._takers}
        if len(sources) == len({source.table for source in sources}):
            return records
        places = dict.fromkeys((element for _, element in self._takers), 0)
        for number, element in enumerate(root.iter()):
            if element in places:
                places[element] = number
        order = sorted(range(len(records)), key=lambda n: places[self._takers[n][1]])
        return [records[number] for number in order]
