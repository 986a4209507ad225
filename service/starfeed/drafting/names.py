"""Names in samples, and the names of tables and columns that are made from them."""

import re
from collections.abc import Container

from starfeed.model.paths import Path, Step, loose
from starfeed.model.templates import parse_from

_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# Of PostgreSQL's 63, with room for a prefix, a suffix and a number.
_MAX_BYTES = 44


def is_step(name: str) -> bool:
    """Whether a path can give this name."""
    try:
        path = parse_from(f"./{name}")
    except ValueError:
        return False
    steps = path.steps if isinstance(path, Path) and not path.up else ()
    is_plain = [Step(each.name, each.attribute, each.tests) for each in steps] == [
        Step(loose(name))
    ]
    return is_plain and name.isprintable() and bool(loose(name))


def snake(*names: str) -> str:
    """`ShipTo`, `postal-code` give `ship_to_postal_code`. A long one loses its start."""
    text = "_".join(re.findall(r"[^\W_]+", _WORD_START.sub(" ", " ".join(names)))).lower()
    while len(text.encode()) > _MAX_BYTES:
        text = text.partition("_")[2] or text[:-1]
    return text or "value"


def singular(name: str) -> str:
    return re.sub(r"(?<=ss)es$|(?<![sui])s$|_list$", "", re.sub(r"ies$", "y", name)) or name


def is_list_of(parent: str, child: str) -> bool:
    """`<OrderLines>` is a list of `<Line>`, even in a sample that has one."""
    plural = snake(parent)
    return singular(plural) != plural and loose(singular(plural)).endswith(loose(child))


def unused(name: str, taken: Container[str]) -> str:
    """Numbered, if need be."""
    number, result = 1, name
    while result in taken:
        number += 1
        result = f"{name}_{number}"
    return result
