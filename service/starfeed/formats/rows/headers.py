"""Which column of a table of rows feeds each of the model's fields."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product

from starfeed.errors import ConfigError
from starfeed.model.field import Piece, Slot, slot_of
from starfeed.model.paths import Path, named
from starfeed.model.star import Table
from starfeed.model.templates import From

Columns = dict[Slot | Piece, int]


def bare(name: str) -> str:
    """A header without its letter case and punctuation."""
    return re.sub(r"[\W_]", "", name).casefold() or name.strip()


def _spelled(source: From) -> str | None:
    is_inside = isinstance(source, Path) and not (source.up or source.outside)
    return bare(source.text) if is_inside else None


def _last_steps(sources: Iterable[From]) -> Mapping[Path, str]:
    """Of the longer paths, where no other path ends in the same way."""
    lasts = {
        each: bare(each.steps[-1].name) for each in sources if isinstance(each, Path) and each.steps
    }
    counts = Counter(lasts.values())
    return {
        path: last
        for path, last in lasts.items()
        if counts[last] == 1 and (path.up or len(path.steps) > 1 or path.is_deep)
    }


def match_headers(
    header: Sequence[str], tables: Iterable[Mapping[Slot | Piece, From]]
) -> list[Columns]:
    """For each table's paths by slot, the column that each slot reads.

    A row is flat, so a field takes the header that spells its path or, failing that, its column's
    name or the last step of its path. A header that some path spells is never taken that way:
    in a product's row, `Name` is not the name of its model.
    """
    columns: dict[str, list[int]] = {}
    for number, name in enumerate(header):
        columns.setdefault(bare(name), []).append(number)
    tables = list(tables)
    claimed = {_spelled(path) for paths in tables for path in paths.values()}
    matched = []
    for paths in tables:
        lasts = _last_steps(paths.values())
        found = {}
        for slot, path in paths.items():
            others = [
                bare(slot) if isinstance(slot, str) else None,
                lasts.get(path) if isinstance(path, Path) else None,
            ]
            names = [_spelled(path), *(name for name in others if name not in claimed)]
            if name := next((name for name in names if name and name in columns), ""):
                if len(columns[name]) > 1:
                    twins = " and ".join(repr(header[number]) for number in columns[name])
                    raise ConfigError(f"the columns {twins} both match {path.text}; rename one")
                found[slot] = columns[name][0]
        matched.append(found)
    return matched


def row_paths(table: Table) -> dict[Slot | Piece, From]:
    """With its templates, since a row may have one's result under its column's name."""
    whole = {name: field.path for name, field in table.slots.items() if field.path.paths}
    return dict([*table.paths.items(), *whole.items(), *_told_apart(table)])


def _told_apart(table: Table) -> Iterator[tuple[str, Path]]:
    """An order's `Id` and its line's `@id` spell one header, so one goes by its column's name."""
    for own, line in product(table.fields.values(), table.line_fields.values()):
        if (header := _spelled(own.path)) and header == _spelled(line.path):
            other = own if bare(line.name) == header else line
            if other.is_read:
                yield other.name, named(other.name)


def given_slots(table: Table, columns: Columns) -> set[Slot]:
    """Those that the header has something for, and the constants."""
    constants = {slot for slot, field in table.sought.items() if not field.path.paths}
    return constants.union(map(slot_of, columns))
