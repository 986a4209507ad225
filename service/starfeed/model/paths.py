"""Paths to a value: `a/b`, `../id`, `a//@x`, `Address[@Type='Shipping']/City`, `$headers/name`."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from unicodedata import normalize

# What `$NAME` reads, and pamqp's name for those that are AMQP properties.
PROPERTIES = {
    "routing_key": "routing_key",
    "message_id": "message_id",
    "correlation_id": "correlation_id",
    "app_id": "app_id",
    "type": "message_type",
    "timestamp": "timestamp",
    "headers": "headers",
}
_OUTSIDE = (*PROPERTIES, "queue", "root")

_NAME = r"[^/\[\]@='\"*|{}]+?"
_TEST = re.compile(rf"\[\s*(@?)({_NAME})(?<![!<>])\s*=\s*(?:'([^']*)'|\"([^\"]*)\")\s*\]\s*")
_STEP = re.compile(
    rf"\s*(?P<at>@?)(?P<name>{_NAME})\s*(?P<tests>(?:{_TEST.pattern})*)(?P<end>//|/|$)"
)
# A header may be `Price (EUR)`, so only the spellings that XPath has are taken for XPath.
_XPATH = re.compile(
    r"::|^(?:count|sum|concat|string|number|substring|normalize-space|name|local-name|node)\("
)
_PREFIX = r"([^:]*):(?=\w)"
_IGNORED = re.compile(rf"^(\{{.*\}}|{_PREFIX})|[\s_-]")


@lru_cache(maxsize=4096)
def loose(name: str) -> str:
    """A name without its namespace, letter case, spaces, `_` and `-`."""
    return normalize("NFC", _IGNORED.sub("", name).casefold())


@dataclass(frozen=True)
class Step:
    name: str
    attribute: bool = False
    tests: "tuple[tuple[Step, str], ...]" = ()
    is_deep: bool = False  # it follows `//`
    prefix: str | None = None  # only chooses among namesakes
    spelling: str = field(default="", compare=False)  # likewise, among those of JSON


@dataclass(frozen=True)
class Path:
    """Climbs `up` parents, then descends `steps`. With no steps, it is that element's own text."""

    text: str
    up: int
    steps: tuple[Step, ...]
    outside: tuple[str, ...] = ()  # instead, the names after `$`, which lead into the envelope

    @property
    def paths(self) -> tuple["Path", ...]:
        return (self,)

    @property
    def is_deep(self) -> bool:
        return any(step.is_deep for step in self.steps)


@dataclass(frozen=True)
class ElementPath:
    """A `record`: the elements that any of `paths` leads to. One without steps is the root."""

    text: str
    paths: tuple[Path, ...]


def named(name: str) -> Path:
    """The default path of a column: its name, whatever characters that has."""
    return Path(name, 0, (Step(loose(name), spelling=name),))


def parse_path(text: str) -> Path:
    if text.lstrip().startswith("$"):
        return _outside(text)
    up, position, end, is_deep = 0, 0, "/", False
    steps: list[Step] = []
    while end:
        match = _STEP.match(text, position)
        name = match["name"].strip() if match else ""
        is_astray = bool(steps and steps[-1].attribute) or (name == ".." and (steps or is_deep))
        if not match or not name or is_astray or _XPATH.search(name):
            raise ValueError(
                f"{text!r} is not a path; write it like a/b, .//b, ../id, a/@x or a[@type='x']/b"
            )
        is_relative = name in ("..", ".", "text()")
        if (match["at"] and is_relative) or (match["tests"] and (match["at"] or is_relative)):
            raise ValueError(f"{text!r} is not a path; a [test] follows an element, and @ a name")
        if not is_relative:
            steps.append(_step(match, is_deep))
        elif is_deep:
            raise ValueError(f"{text!r} is not a path; a name follows //")
        up += name == ".."
        position, end = match.end(), match["end"]
        is_deep = end == "//"
    return Path(text, up, tuple(steps))


def _step(match: re.Match[str], is_deep: bool) -> Step:
    tests = tuple(
        (Step(loose(name), bool(at)), (single or double).strip().casefold())
        for at, name, single, double in _TEST.findall(match["tests"])
    )
    prefix = re.match(_PREFIX, match["name"])
    name = match["name"].strip()
    return Step(loose(name), bool(match["at"]), tests, is_deep, prefix and prefix[1], name)


def _outside(text: str) -> Path:
    first, *rest = names = tuple(text.strip()[1:].split("/"))
    if first not in _OUTSIDE or bool(rest) != (first == "headers") or not all(rest):
        known = ", ".join(f"${each}" for each in _OUTSIDE).replace("headers", "headers/NAME")
        raise ValueError(
            f"{text!r} is not in the envelope, which has {known}; "
            f"for a name in the body, write ./{text.strip()}"
        )
    return Path(text, 0, (), names)


def parse_alternatives(text: str) -> tuple[Path, ...]:
    """The paths of `a | b`. A bar within a test divides nothing."""
    bars = [each.start() for each in re.finditer(rf"{_TEST.pattern}|\|", text) if each[0] == "|"]
    if not bars:
        return (parse_path(text),)
    spans = zip([-1, *bars], [*bars, len(text)], strict=True)
    texts = [text[start + 1 : end].strip() for start, end in spans]
    if not all(texts):
        raise ValueError(f"{text!r} is not a path; put one on each side of the |")
    return tuple(map(parse_path, texts))


def parse_record(text: str, is_lines: bool = False) -> ElementPath:
    if text.strip() == "/" and not is_lines:
        return ElementPath(text, (Path(text, 0, ()),))
    paths = parse_alternatives(text)
    if any(path.up or not path.steps or path.steps[-1].attribute for path in paths):
        raise ValueError(f"{text!r} must name an element, as in order or orders/order")
    return ElementPath(text, paths)
