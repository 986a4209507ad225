"""SQL that carries a change of the model into the control tables."""

import json
from collections.abc import Callable, Mapping, Sequence

from starfeed.control.log import SHELVES
from starfeed.model.star import Star
from starfeed.postgres.sql import etl_table, literal

# Each control table that has the values which records gave, and its columns of lines.
_VALUE_TABLES = dict.fromkeys(SHELVES, ("lines", "removed_lines")) | {"incomplete_fact": ("lines",)}
# Those with rows about a table's business keys, but for etl.erased.
_KEYED_TABLES: tuple[str, ...] = (*_VALUE_TABLES, "repeat", "mention", "pointer", "conflict")
_KEYED_TABLES += ("stated", "extract", "listing", "listed_apart")


def forget_table(star: Star, table: str, with_erased: bool) -> list[str]:
    conflicts = f"""DELETE FROM {etl_table(star, "reject")} WHERE reject_id IN (
    SELECT reject_id FROM {etl_table(star, "conflict")} WHERE table_name = {literal(table)})"""
    return [conflicts] + [
        f"DELETE FROM {etl_table(star, name)} WHERE table_name = {literal(table)}"
        for name in (*_KEYED_TABLES, *(["erased"] if with_erased else []))
    ]


def forget_columns(star: Star, table: str, names: Sequence[str]) -> list[str]:
    gone = f"ARRAY[{', '.join(map(literal, names))}]"
    return _edit_values(star, table, lambda row: f"{row} - {gone}")


def forget_pointers(star: Star, table: str, reference: str) -> str:
    return f"DELETE FROM {etl_table(star, 'pointer')} WHERE {_of_reference(table, reference)}"


def rename_table(star: Star, old: str, new: str) -> list[str]:
    old, new = literal(old), literal(new)

    def in_list(path: str) -> str:
        return f"""to_jsonb(array_replace(
            ARRAY(SELECT jsonb_array_elements_text(properties #> '{{{path}}}')), {old}, {new}))"""

    return [
        *(
            f"UPDATE {etl_table(star, name)} SET table_name = {new} WHERE table_name = {old}"
            for name in (*_KEYED_TABLES, "erased", "retraction_scope", "batch_table")
        ),
        f"UPDATE {etl_table(star, 'load')} SET tables = array_replace(tables, {old}, {new})",
        f"""UPDATE {etl_table(star, "reject")} SET properties = jsonb_set(
    jsonb_set(properties, '{{tables}}', {in_list("tables")}),
    '{{options,tables}}', {in_list("options,tables")})
WHERE properties ? 'options' AND queue IS NULL""",
    ]


def rename_columns(star: Star, table: str, names: Mapping[str, str]) -> list[str]:
    new_name = f"coalesce({literal(json.dumps(names))}::jsonb ->> key, key)"
    return _edit_values(
        star,
        table,
        lambda row: (
            f"(SELECT coalesce(jsonb_object_agg({new_name}, value), '{{}}') FROM jsonb_each({row}))"
        ),
    )


def rename_reference(star: Star, table: str, old: str, new: str) -> str:
    return (
        f"UPDATE {etl_table(star, 'pointer')} SET reference = {literal(new)} "
        f"WHERE {_of_reference(table, old)}"
    )


def _of_reference(table: str, reference: str) -> str:
    return f"table_name = {literal(table)} AND reference = {literal(reference)}"


def _edit_values(star: Star, table: str, edited: Callable[[str], str]) -> list[str]:
    """`edited` gives SQL for what becomes of a record's own values, and of each line's."""

    def each_line(lines: str) -> str:
        return f"""{lines} = coalesce((
        SELECT jsonb_agg({edited("line")} ORDER BY number)
        FROM jsonb_array_elements({lines}) WITH ORDINALITY AS old(line, number)), {lines})"""

    return [
        f"""UPDATE {etl_table(star, name)} SET "values" = {edited('"values"')},
    {", ".join(map(each_line, lists))}
WHERE table_name = {literal(table)}"""
        for name, lists in _VALUE_TABLES.items()
    ]
