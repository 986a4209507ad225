"""A column's change of type: whether every stored value converts, and its conversion in the log.

A value is converted as a message that had it would now be read. A key must also keep its spelling,
since `007` and `7` would otherwise become one member.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC
from functools import lru_cache
from typing import Any

from pydantic_core import to_json

from starfeed.control.log import SHELVES
from starfeed.formats.raw import quoted
from starfeed.model.conversion import converter
from starfeed.model.star import Star, Table
from starfeed.model.values import TypeName, as_text, canonical, read_value
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import etl_table, quote, star_table, unnest
from starfeed.schema.renames import Renaming

WIDENINGS = {("integer", "bigint"), ("integer", "numeric"), ("bigint", "numeric")}
# Those that PostgreSQL spells as the log does.
_KEY_TYPES = ("text", "integer", "bigint", "uuid")
_EXAMPLES, _PAGE = 3, 5000


@dataclass(frozen=True)
class Retyping:
    table: Table  # in the new model
    name: str
    old_type: TypeName

    @property
    def is_key(self) -> bool:
        parts = (name for each in self.table.references for name in each.fields)
        return self.name in (*self.table.row_key, *parts)

    def converter(self) -> Callable[[str], Any]:
        field = self.table.all_fields[self.name]
        if self.old_type != "text":  # These are for a source's texts.
            field = replace(field, map=None, format=None, null=None)
        read = converter(field, self.table.zone)

        def convert(stored: str) -> Any:
            old = read_value(stored, self.old_type, None, UTC)
            value = read(None if old in (field.null or ()) else as_text(old))
            if value is None and (field.required or self.is_key):
                raise ValueError
            if self.is_key and canonical(value) != canonical(old):
                raise ValueError
            return value

        return lru_cache(_PAGE)(convert)


def retypings(old: Star, new: Star) -> Iterator[Retyping]:
    for name, table in new.tables.items():
        before = old.tables.get(name)
        for column, field in before.all_fields.items() if before else ():
            wanted = table.all_fields.get(column, field).type
            if wanted != field.type and (field.type, wanted) not in WIDENINGS:
                yield Retyping(table, column, field.type)


async def obstacle(connection: Connection, renaming: Renaming, retyping: Retyping) -> str | None:
    """Why it can't be carried out, if it can't."""
    new_type = retyping.table.all_fields[retyping.name].type
    if retyping.is_key and not {retyping.old_type, new_type} <= {*_KEY_TYPES}:
        return f"a key changes its type only among {', '.join(_KEY_TYPES)}"
    convert, examples = retyping.converter(), []
    async with connection.transaction(isolation="read_committed"):
        sql, arguments = _stored_values(renaming, retyping)
        async for (text,) in connection.cursor(sql, *arguments, prefetch=_PAGE):
            try:
                convert(text)
            except ValueError:
                examples.append(quoted(text))
            if len(examples) == _EXAMPLES:
                break
        await connection.execute("CLOSE ALL")
    return f"{', '.join(examples)} can't become {new_type}" if examples else None


def _stored_values(renaming: Renaming, retyping: Retyping) -> tuple[str, list[str]]:
    star, table = renaming.star, renaming.star.tables[retyping.table.table]
    stored_table = renaming.stored_name(table.table)
    column = renaming.stored_name(table.table, retyping.name)
    if retyping.name not in table.key:
        rows = """jsonb_array_elements(
            coalesce(lines, '[]') || coalesce(removed_lines, '[]') || "values") AS each"""
        queries = [
            f"""SELECT each ->> $2 FROM {etl_table(star, shelf)}, {rows}
                WHERE table_name = $1 AND each ->> $2 IS NOT NULL"""
            for shelf in SHELVES
        ]
        return " UNION ".join(queries), [stored_table, column]
    number = table.key.index(retyping.name)
    part = (
        f"business_key::jsonb ->> {number}" if table.key[1:] else 'business_key COLLATE "default"'
    )
    queries = [
        f"SELECT {part} FROM {etl_table(star, name)} WHERE table_name = $1"
        for name in (*SHELVES, "erased")
    ]
    queries.append(  # An inferred member has no entry.
        f"""SELECT {quote(column)}::text FROM {star_table(star, stored_table)}
            WHERE {quote(column)} IS NOT NULL"""
    )
    return " UNION ".join(queries), [stored_table]


async def convert_logged(connection: Connection, star: Star, retyping: Retyping) -> None:
    name, convert = retyping.name, retyping.converter()
    types = {"place": "tid"} | dict.fromkeys(["values", "lines", "removed_lines"], "text")

    def converted(stored: str | None) -> str | None:
        rows = stored and json.loads(stored)
        for row in rows if isinstance(rows, list) else [rows or {}]:
            if row.get(name) is not None:
                row[name] = convert(as_text(row[name]))
        return stored and to_json(rows).decode()

    for shelf in () if name in retyping.table.key else SHELVES:
        cursor = await connection.cursor(
            f"""SELECT ctid, "values", lines, removed_lines FROM {etl_table(star, shelf)}
                WHERE table_name = $1""",
            retyping.table.table,
        )
        while rows := await cursor.fetch(_PAGE):
            places, *columns = zip(*rows, strict=True)
            await connection.execute(
                f"""UPDATE {etl_table(star, shelf)} AS entry SET "values" = given."values"::jsonb,
                        lines = given.lines::jsonb, removed_lines = given.removed_lines::jsonb
                    FROM {unnest(types)} WHERE entry.ctid = given.place AND entry.ctid = ANY($1)""",
                places,
                *([*map(converted, column)] for column in columns),
            )
    await connection.execute("CLOSE ALL")
