"""The addresses by which pages lead to each other. All are relative, for a proxy's sake."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from starfeed.model.records import key_text
from starfeed.model.star import Dimension, Table


def url(page: str, **query: object) -> str:
    return f"{page}?{urlencode(query)}"


def key_url(table: Table, business_key: str) -> str:
    if table.as_of:
        return url("fact", table=table.table, fact=business_key)
    return url("member", dimension=table.name, member=business_key)


def version_url(dimension: Table, surrogate: int) -> str:
    return url("member", dimension=dimension.name, version=surrogate) + f"#key{surrogate}"


def row_url(table: Table, row: Mapping[str, Any]) -> str | None:
    """None for the unknown member, which has no history."""
    key = tuple(row[name] for name in table.key)
    if None in key:
        return None
    if isinstance(table, Dimension):
        return version_url(table, row[table.surrogate])
    return key_url(table, key_text(key))
