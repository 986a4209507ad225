"""Brings each fact record's rows together, so that none is loaded or rejected in part."""

from collections.abc import Iterator
from itertools import groupby

from starfeed.errors import StarfeedError
from starfeed.formats.rows.table import TableColumns
from starfeed.operations.backfill.scratch import Numbered, Scratch

_MAX_STRAYS = 100_000


class Grouping:
    """A stray is a line whose key is not sure. It is rejected with each record that it could be of.

    the row                           could be of
    has no readable key               those whose other cells, but for the lines', it shares
    and shares them with no record    the records before and after it
    has too few or too many cells     the keys that it shows, counted from either end
    """

    def __init__(self, fact: TableColumns, scratch: Scratch, width: int) -> None:
        self._fact, self._scratch, self._width = fact, scratch, width
        # Each gives the line of the first stray that it goes with.
        self._keys: dict[str, int] = {}
        self._cells: dict[object, int] = {}
        self._strays: dict[int, int] = {}

    def __iter__(self) -> Iterator[tuple[list[Numbered], int | None]]:
        """A record's rows; or those of several, with the line of their stray."""
        # Most exports keep a key's rows together, and need no sorting.
        is_scattered = self._scratch.any_twice(hash(self._survey(run)) for run in self._runs())
        if self._cells:
            self._find_owners()
        groups = self._runs()
        if is_scattered or self._strays:
            groups = self._scratch.grouped((self._name(run), run) for run in groups)
        for group in groups:
            if self._strays and (stray := self._stray_of(group[0])):
                yield group, stray
            elif len(group) == 1:
                yield group, None
            else:
                for places in self._fact.revisions([row for _, row in group], self._width):
                    yield [group[place] for place in places], None

    def _find_owners(self) -> None:
        """Of the strays that have no key."""
        owned: set[int] = set()
        neighbours: list[tuple[str, int]] = []
        last_key, waiting = None, []
        for run in self._runs():
            if stray := self._strays.get(run[0][0]):
                waiting.append(stray)
                continue
            key = self._fact.key(run[0][1])
            neighbours += [(each, n) for n in waiting for each in (last_key, key) if each]
            last_key, waiting = key, []
            for _, row in run:
                if key and (stray := self._cells.get(self._fact.other_cells(row))):
                    self._keys.setdefault(key, stray)
                    owned.add(stray)
        neighbours += [(last_key, stray) for stray in waiting if last_key]
        unowned = set(self._cells.values()) - owned
        for key, stray in neighbours:
            if stray in unowned:
                self._keys.setdefault(key, stray)

    def _runs(self) -> Iterator[list[Numbered]]:
        columns, width = self._fact.key_columns, self._width

        def cells(numbered: Numbered) -> object:
            line, row = numbered
            own = [row[number] for number in columns] if len(row) == width else None
            return own if own and own[0] else line

        return (list(run) for _, run in groupby(self._scratch.spooled(), cells))

    def _survey(self, run: list[Numbered]) -> object:
        """Notes a stray, and gives what must not turn up again if a key's rows are together."""
        fact, (line, row) = self._fact, run[0]
        key = fact.key(row)
        if not fact.table.lines or (key and len(row) == self._width):
            return key or line
        if len(self._strays) >= _MAX_STRAYS:
            raise StarfeedError(
                f"over {_MAX_STRAYS:,} rows have no readable key or the wrong count of cells, the "
                f"first on line {min(self._strays)}; correct the source"
            )
        if len(row) == self._width:
            first = self._strays[line] = self._cells.setdefault(fact.other_cells(row), line)
            for _, other in run:
                self._cells.setdefault(fact.other_cells(other), first)
            return line
        from_the_end = [*[""] * self._width, *row][-self._width :]
        keys = [key] if fact.key_columns == [0] else [key, fact.key(from_the_end)]
        first = next((self._keys[each] for each in keys if each in self._keys), line)
        self._strays[line] = first
        self._keys |= {each: first for each in keys if each and each not in self._keys}
        return line

    def _stray_of(self, numbered: Numbered) -> int | None:
        line, row = numbered
        return self._strays.get(line) or self._keys.get(self._fact.key(row) or "")

    def _name(self, run: list[Numbered]) -> str:
        if stray := self._stray_of(run[0]):
            return f"?{stray}"
        key = self._fact.key(run[0][1])
        return f"={key}" if key else f"?{run[0][0]}"
