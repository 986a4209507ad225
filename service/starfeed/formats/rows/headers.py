"""Which column of a table of rows feeds each of the model's fields."""

import re
from collections.abc import Iterable, Mapping, Sequence

from starfeed.errors import ConfigError
from starfeed.model.field import Slot
from starfeed.model.paths import Path


def bare(name: str) -> str:
    """A header without its letter case and punctuation."""
    return re.sub(r"[\W_]", "", name).casefold() or name.strip()


def _is_plain(path: Path) -> bool:
    return not path.up and len(path.steps) == 1


def match_headers(
    header: Sequence[str], tables: Iterable[Mapping[Slot, Path]]
) -> list[dict[Slot, int]]:
    """For each table's paths by slot, the column that each slot reads.

    A row is flat, so a field takes the header that spells its path or, failing that, its column's
    name or the last step of its path. A header that some path spells is never taken that way:
    in a product's row, `Name` is not the name of its model.
    """
    columns: dict[str, list[int]] = {}
    for number, name in enumerate(header):
        columns.setdefault(bare(name), []).append(number)
    tables = list(tables)

    def spelled(path: Path) -> str | None:
        return None if path.up else bare(path.text)

    claimed = {spelled(path) for paths in tables for path in paths.values()}
    matched = []
    for paths in tables:
        lasts = [bare(path.steps[-1].name) for path in paths.values() if path.steps]
        found = {}
        for slot, path in paths.items():
            others = [bare(slot)] if isinstance(slot, str) else []
            if path.steps and not _is_plain(path):
                last = bare(path.steps[-1].name)
                others += [last] if lasts.count(last) == 1 else []
            names = [spelled(path), *(name for name in others if name not in claimed)]
            if name := next((name for name in names if name in columns), ""):
                if len(columns[name]) > 1:
                    twins = " and ".join(repr(header[number]) for number in columns[name])
                    raise ConfigError(f"the columns {twins} both match {path.text}; rename one")
                found[slot] = columns[name][0]
        matched.append(found)
    return matched
