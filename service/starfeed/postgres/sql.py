"""Pieces of SQL text. Names are always quoted, and values always travel as parameters."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from starfeed.model.star import Star, Table


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """For statements that take no parameters. The text comes from the model, never a message."""
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def star_table(star: Star, name: str) -> str:
    return f"{quote(star.schema)}.{quote(name)}"


def etl_table(star: Star, name: str) -> str:
    return f"{quote(star.etl_schema)}.{quote(name)}"


def listed(names: Iterable[str], alias: str = "") -> str:
    return ", ".join(f"{alias}.{quote(name)}" if alias else quote(name) for name in names)


def same(names: Iterable[str], left: str, right: str) -> str:
    return " AND ".join(f"{left}.{quote(name)} = {right}.{quote(name)}" for name in names)


def assigned(names: Iterable[str], alias: str) -> str:
    return ", ".join(f"{quote(name)} = {alias}.{quote(name)}" for name in names)


def unnest(types: Mapping[str, str], first: int = 1) -> str:
    """Array parameters as the table `given`, a column for each of `types`."""
    return f"unnest({_arrays(types.values(), first)}) AS given({listed(types)})"


def unnest_keys(table: Table, **more: str) -> str:
    """The table `given`: business keys, the `more` columns by type, and each row's `number`.

    The key's parts are numbered, since the model's own names could be any of these.
    """
    types = dict(zip(given_key(table, ""), table.key_types.values(), strict=True)) | more
    arrays = _arrays(types.values(), 1)
    return f"unnest({arrays}) WITH ORDINALITY AS given({listed(types)}, number)"


def given_key(table: Table, prefix: str = "given.") -> list[str]:
    return [f"{prefix}key_{number}" for number, _ in enumerate(table.key, 1)]


def has_key(table: Table, alias: str, parts: Sequence[str] = ()) -> str:
    """Whether the row `alias` has this business key; by default, the one from `unnest_keys`."""
    pairs = zip(table.key, parts or given_key(table), strict=True)
    return " AND ".join(f"{alias}.{quote(name)} = {part}" for name, part in pairs)


def _arrays(kinds: Iterable[str], first: int) -> str:
    return ", ".join(f"${number}::{kind}[]" for number, kind in enumerate(kinds, first))


def affected(status: str) -> int:
    """The count of rows in a statement's status, such as `UPDATE 3`."""
    return int(status.rpartition(" ")[2])


def columns(rows: Iterable[Sequence[Any]]) -> list[tuple[Any, ...]]:
    """Rows as the arrays that `unnest` takes."""
    return list(zip(*rows, strict=True))
