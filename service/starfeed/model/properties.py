"""AMQP properties as they are stored, which is also how a `$` path reads them."""

from collections.abc import Mapping
from typing import Any

from starfeed.model.paths import PROPERTIES, Path, loose
from starfeed.model.text import storable_text
from starfeed.model.values import as_text


def as_stored(value: Any) -> Any:
    """PostgreSQL stores no NUL in text or JSON, and AMQP properties may hold anything."""
    if isinstance(value, dict):
        return {as_stored(key): as_stored(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [as_stored(each) for each in value]
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, bytes | bytearray):
        value = value.decode(errors="backslashreplace")
    return storable_text(str(value))


def names_of(path: Path) -> tuple[str, ...]:
    """The keys that lead to a `$` path's value among the properties, if that is where it is."""
    first, *rest = path.outside or ("",)
    return (PROPERTIES[first], *rest) if first in PROPERTIES else ()


def _keys(table: Mapping[str, Any], name: str) -> list[str]:
    return [name] if name in table else [key for key in table if loose(key) == loose(name)]


def values_at(value: Any, names: tuple[str, ...]) -> list[str | dict[str, Any] | None]:
    """The texts, tables and nulls that `names` lead to. An array is a repeated value."""
    if isinstance(value, list):
        return [found for each in value for found in values_at(each, names)]
    if not names:
        return [value if value is None or isinstance(value, dict) else as_text(value)]
    keys = _keys(value, names[0]) if isinstance(value, dict) else []
    return [found for key in keys for found in values_at(value[key], names[1:])]


def only(value: Any, wanted: list[tuple[str, ...]]) -> Any:
    """Stored properties, less all that none of the `wanted` names lead to."""
    if isinstance(value, list):
        return [only(each, wanted) for each in value]
    if () in wanted or not isinstance(value, dict):
        return value
    below: dict[str, list[tuple[str, ...]]] = {}
    for first, *rest in wanted:
        for key in _keys(value, first):
            below.setdefault(key, []).append(tuple(rest))
    return {key: only(value[key], names) for key, names in below.items()}
