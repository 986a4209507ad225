"""A business key as a person gives it, which is read as a message's would be."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from starfeed.errors import ConfigError
from starfeed.model.cleaning import editor_of
from starfeed.model.conversion import converter
from starfeed.model.field import Field
from starfeed.model.hooks import MissingHookError
from starfeed.model.records import Key
from starfeed.model.star import Table
from starfeed.model.values import as_text


def typed_key(table: Table, parts: Sequence[str]) -> Key:
    if len(parts) != len(table.key):
        raise ConfigError(f"give one value for each of: {', '.join(table.key)}")
    key = []
    for name, part in zip(table.key, parts, strict=True):
        try:
            key.append(_typed(table, table.fields[name], part.strip()))
        except ValueError as error:
            raise ConfigError(f"{name} {part!r} {error}") from None
    return tuple(key)


def _typed(table: Table, field: Field, text: str) -> Any:
    try:
        cleaned = editor_of(field.edits)(text)
    except (
        MissingHookError
    ):  # Without the key's `call` at hand, it can still be given as it is stored.
        cleaned = text or None
    codes = field.map or {}
    if cleaned not in codes and cleaned in {as_text(value) for value in codes.values()}:
        field = replace(field, map=None, format=None)  # as it is stored, whatever "*" says
    if (value := converter(field, table.zone)(cleaned)) is None:
        raise ValueError("stands for no value, so it is no key")
    return value
