"""Paths to a value in a message: `a/b`, `../id`, `a/@x`, `Address[@Type='Shipping']/City`."""

import re
from dataclasses import dataclass
from functools import lru_cache

_NAME = r"[^/\[\]@='\"*]+?"
_STEP = re.compile(
    rf"\s*(@?)({_NAME})\s*(?:\[\s*(@?)({_NAME})\s*=\s*(?:'([^']*)'|\"([^\"]*)\")\s*\])?\s*(/|$)"
)
_IGNORED = re.compile(r"^(\{.*\}|[^:]*:(?=\w))|[\s_-]")


@lru_cache(maxsize=4096)
def loose(name: str) -> str:
    """A name without its namespace, letter case, spaces, `_` and `-`."""
    return _IGNORED.sub("", name).casefold()


@dataclass(frozen=True)
class Step:
    name: str
    attribute: bool = False
    test: "tuple[Step, str] | None" = None


@dataclass(frozen=True)
class Path:
    """Climbs `up` parents, then descends `steps`. With no steps, it is that element's own text."""

    text: str
    up: int
    steps: tuple[Step, ...]


def named(name: str) -> Path:
    """The default path of a column: its name, whatever characters that has."""
    return Path(name, 0, (Step(loose(name)),))


def parse_path(text: str) -> Path:
    up, position, more = 0, 0, True
    steps: list[Step] = []
    while more:
        match = _STEP.match(text, position)
        if not match or (steps and (steps[-1].attribute or match[2] == "..")):
            raise ValueError(
                f"{text!r} is not a path; write it like a/b, ../id, a/@x or a[@type='x']/b"
            )
        at, name, test_at, test_name, single, double, slash = match.groups()
        position, more = match.end(), bool(slash)
        is_relative = name in ("..", ".", "text()")
        if (at and is_relative) or (test_name and (at or is_relative)):
            raise ValueError(f"{text!r} is not a path; a [test] follows an element, and @ a name")
        if name == "..":
            up += 1
        elif not is_relative:
            wanted = (single or double or "").strip().casefold()
            test = (Step(loose(test_name), bool(test_at)), wanted) if test_name else None
            steps.append(Step(loose(name), bool(at), test))
    return Path(text, up, tuple(steps))
