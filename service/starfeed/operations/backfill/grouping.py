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
        # Strays go by their lines. Those that share a record are joined to the first of them.
        self._strays: dict[int, int] = {}
        self._keys: dict[str, int] = {}  # a stray for each key that has any
        self._cells: dict[object, int] = {}  # and for the other cells of each that has no key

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
            if run[0][0] in self._strays:
                waiting.append(self._cells.get(self._other_cells(run[0][1]), 0))
                continue
            key = self._fact.key(run[0][1])
            neighbours += [(each, n) for n in waiting for each in (last_key, key) if each]
            last_key, waiting = key, []
            for _, row in run:
                if key and (stray := self._cells.get(self._other_cells(row))):
                    self._claim(key, stray)
                    owned.add(stray)
        neighbours += [(last_key, stray) for stray in waiting if last_key]
        unowned = set(self._cells.values()) - owned
        for key, stray in neighbours:
            if stray in unowned:
                self._claim(key, stray)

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
        if all(fact.passes_over(each, self._width) for _, each in run):
            return line
        if len(self._strays) >= _MAX_STRAYS:
            raise StarfeedError(
                f"over {_MAX_STRAYS:,} rows have no readable key or the wrong count of cells, the "
                f"first on line {min(self._strays)}; correct the source"
            )
        self._strays[line] = line
        if len(row) == self._width:
            for _, each in run:
                self._join(line, self._cells.setdefault(self._other_cells(each), line))
            return line
        from_the_end = [*[""] * self._width, *row][-self._width :]
        for own in [key] if fact.key_columns == [0] else [key, fact.key(from_the_end)]:
            if own:
                self._claim(own, line)
        return line

    def _other_cells(self, row: list[str]) -> object:
        return self._fact.other_cells(row) if len(row) == self._width else None

    def _claim(self, key: str, stray: int) -> None:
        self._join(stray, self._keys.setdefault(key, stray))

    def _join(self, one: int, other: int) -> None:
        first, second = sorted([self._first(one), self._first(other)])
        self._strays[second] = first

    def _first(self, stray: int) -> int:
        while (earlier := self._strays[stray]) != stray:
            self._strays[stray], stray = self._strays[earlier], earlier
        return stray

    def _stray_of(self, numbered: Numbered) -> int | None:
        line, row = numbered
        stray = line if line in self._strays else self._keys.get(self._fact.key(row) or "")
        return stray and self._first(stray)

    def _name(self, run: list[Numbered]) -> str:
        if stray := self._stray_of(run[0]):
            return f"?{stray}"
        key = self._fact.key(run[0][1])
        return f"={key}" if key else f"?{run[0][0]}"
