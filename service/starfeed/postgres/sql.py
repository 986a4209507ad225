"""Pieces of SQL text. Names are always quoted, and values always travel as parameters."""

from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any

from starfeed.model.star import Star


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


def unnest(types: Mapping[str, str], first: int = 1, numbered: bool = False) -> str:
    """Array parameters as the table `given`, a column for each of `types`.

    Columns that aren't the model's are named after PostgreSQL's system columns, which the model
    refuses, so that they can't collide. `numbered` adds the row's number from 1, as `ctid`.
    """
    arrays = ", ".join(f"${n}::{kind}[]" for n, kind in enumerate(types.values(), first))
    if numbered:
        return f"unnest({arrays}) WITH ORDINALITY AS given({listed(types)}, ctid)"
    return f"unnest({arrays}) AS given({listed(types)})"


def affected(status: str) -> int:
    """The count of rows in a statement's status, such as `UPDATE 3`."""
    return int(status.rpartition(" ")[2])


def picked(rows: Iterable[Mapping[str, Any]], names: Sequence[str]) -> list[tuple[Any, ...]]:
    values = map(itemgetter(*names), rows)
    return list(values if len(names) > 1 else zip(values))


def columns(rows: Iterable[Sequence[Any]]) -> list[tuple[Any, ...]]:
    """Rows as the arrays that `unnest` takes."""
    return list(zip(*rows, strict=True))
