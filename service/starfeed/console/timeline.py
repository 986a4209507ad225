"""One page of a member's history, laid out along time from 0 to 100."""

from bisect import bisect
from collections import defaultdict
from datetime import UTC, timedelta
from typing import Any

from starfeed.console.display import moment
from starfeed.model.star import INFERRED_FROM, Dimension
from starfeed.model.times import instant

VERSIONS = 20
CHANGES = 100

Row = dict[str, Any]


def lay_out(dimension: Dimension, history: Row, skip: int, skip_changes: int) -> Row:
    """The newest versions after `skip` of them, with the changes and facts of their time."""
    every = history["versions"]
    stop = max(len(every) - skip, min(1, len(every)))
    first = max(stop - VERSIONS, 0)
    since = every[first]["valid_from"] if first else None
    until = every[stop]["valid_from"] if stop < len(every) else None
    changes = [
        change
        for change in reversed(history["changes"])
        if (since is None or change["at"] >= since) and (until is None or change["at"] < until)
    ]
    facts = defaultdict(list)
    for fact in history["facts"]:
        facts[fact["version"]].append(fact)
    versions = [
        {
            "number": index + 1,
            "row": every[index],
            "differs": _differences(dimension, every[index - 1] if index else {}, every[index]),
            "facts": facts[every[index][dimension.surrogate]],
        }
        for index in reversed(range(first, stop))
    ]
    starts = [version["valid_from"] for version in every]
    shown = [
        change | {"version": bisect(starts, change["at"])}
        for change in changes[skip_changes : skip_changes + CHANGES]
    ]
    return {
        "versions": versions,
        "changes": shown,
        "more_versions": first > 0,
        "more_changes": len(changes) > skip_changes + CHANGES,
        "axis": Axis(versions, shown) if versions else None,
    }


def _differences(dimension: Dimension, before: Row, version: Row) -> list[str]:
    tracked = [field.name for field in dimension.attributes if field.scd == 2]
    return [name for name in tracked if version[name] != before.get(name)]


class Axis:
    def __init__(self, versions: list[Row], changes: list[Row]) -> None:
        spans = [each["row"][end] for each in versions for end in ("valid_from", "valid_to")]
        facts = [fact for each in versions for fact in each["facts"]]
        # A start in 1900 stands for "always", and would squeeze the rest into a corner.
        times = [at for at in spans if at and at > INFERRED_FROM]
        times += [change["at"] for change in changes]
        times += [instant(fact[end], UTC) for fact in facts for end in ("first", "last")]
        self.start = min(times, default=INFERRED_FROM)
        self.end = max(times, default=INFERRED_FROM)
        self.length = self.end - self.start or timedelta(days=1)

    def x(self, at: Any) -> float:
        """With a margin on each side, for "always" and for the open end."""
        if at is None:
            return 100
        return round(max(0, 3 + 87 * ((instant(at, UTC) - self.start) / self.length)), 2)

    def marks(self) -> list[tuple[float, str]]:
        times = sorted({self.start + (self.end - self.start) / 3 * n for n in range(4)})
        width = 10 if self.length > timedelta(days=6) else 19
        return [(self.x(at), moment(at)[:width]) for at in times]
