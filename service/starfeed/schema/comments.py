"""The star's SQL comments: the model's descriptions, and starfeed's own for what it adds."""

from starfeed.model.star import DATE_TABLE, FRESHNESS_TABLE, REMOVED_TABLE, Dimension, Star, Table
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import literal, quote, star_table
from starfeed.schema.evolution import Evolution
from starfeed.schema.renames import Renaming

# By column, and under None for the table or view itself.
Comments = dict[str | None, str]

_BATCHES: Comments = {
    "inserted_batch_id": "The batch that made this row.",
    "updated_batch_id": "The batch that last wrote this row. In one table, these ids commit in "
    "rising order, so the rows above the greatest that you have seen are all that changed.",
}
_SPAN: Comments = {
    "valid_from": "When this version took effect.",
    "valid_to": "When it ended, exclusive. NULL while it is current.",
    "is_current": "Whether this is the member's open version. A deleted member has none.",
    "is_inferred": "Whether this is a placeholder for a member that is referred to, and has not "
    "arrived.",
}
_FIXED: dict[str, Comments] = {
    DATE_TABLE: {
        None: "A row for each day of each year that the star refers to.",
        "date_key": "The day as a number, yyyymmdd.",
        "date": "The day.",
        "year": "The calendar year.",
        "quarter": "The quarter, from 1 to 4.",
        "month": "The month, from 1 to 12.",
        "month_name": "The month's English name.",
        "day": "The day of the month.",
        "day_of_year": "The day of the year, from 1.",
        "day_of_week": "From 1 for Monday to 7 for Sunday.",
        "day_name": "The weekday's English name.",
        "iso_year": "The year that its ISO 8601 week belongs to.",
        "iso_week": "The ISO 8601 week, from 1 to 53.",
        "is_weekend": "Whether it is a Saturday or a Sunday.",
        **_BATCHES,
    },
    REMOVED_TABLE: {
        None: "The rows that were deleted from the star. A key may return in a later batch.",
        "table_name": "The table that had the row.",
        "row_key": "The row's primary key, by column.",
        "batch_id": "The batch that deleted it. These ids commit in rising order.",
    },
    FRESHNESS_TABLE: {
        None: "How up to date the star is with each queue.",
        "queue": "The queue's name.",
        "last_commit_at": "When a batch from this queue last committed.",
        "caught_up_at": "All that the broker held at this time has been loaded or rejected.",
    },
}


def _added(star: Star, table: Table) -> Comments:
    comments = dict(_BATCHES)
    for reference in table.references:
        time = table.time_of(reference)
        version = f"The version at {time}" if time else "The latest version"
        parent = star.dimensions[reference.dimension].table
        comments[reference.column] = f"{version}, in {parent}, of {', '.join(reference.fields)}."
    for column, day in table.date_keys.items():
        comments[column] = f"The day of {day}, in {DATE_TABLE}."
    if isinstance(table, Dimension):
        comments |= _SPAN | {table.surrogate: "The surrogate key: the number of this version."}
        for name, field in table.shown.items():
            if name == f"previous_{field.name}":
                comments[name] = f"The last different value of {field.name}."
            elif name != field.name:
                comments[name] = f"The member's latest value of {field.name}."
    elif table.has_lines and not table.line_key:
        comments["line_number"] = "The line's place in its record, from 1."
    return comments


def _by_relation(star: Star, with_added: bool = True) -> dict[tuple[str, str | None], str]:
    relations = dict(_FIXED) if with_added else {}
    for table in star.tables.values():
        own = _added(star, table) if with_added else {}
        own.update(table.descriptions.items())
        relations[table.table] = own | ({None: table.description} if table.description else {})
        for view in table.views:
            title: Comments = {None: f"The current versions in {table.table}."}
            relations[view] = own | title if with_added else own
    return {(name, column): text for name, own in relations.items() for column, text in own.items()}


async def comment_statements(
    connection: Connection, old: Star | None, new: Star, renaming: Renaming, evolution: Evolution
) -> list[str]:
    """A comment that someone wrote by hand stays, until the model describes that column."""
    rows = await connection.fetch(
        """SELECT relname, attname, description FROM pg_description
           JOIN pg_class ON classoid = 'pg_class'::regclass AND objoid = pg_class.oid
           LEFT JOIN pg_attribute ON attrelid = objoid AND attnum = objsubid
           WHERE relnamespace = to_regnamespace($1)""",
        quote(new.schema),
    )
    stored = {(name, column): text for name, column, text in rows}
    before, wanted = _by_relation(old) if old else {}, _by_relation(new)
    described = _by_relation(new, with_added=False)
    statements = []
    for name, column in dict.fromkeys([*wanted, *_describable(new)]):
        table = next((t.table for t in new.tables.values() if name in t.views), name)
        was = renaming.stored_name(name), column and renaming.stored_name(table, column)
        is_new = name in evolution.made or (table, column) in evolution.added
        has, text = None if is_new else stored.get(was), wanted.get((name, column))
        is_by_hand = has not in (None, before.get(was))
        is_newly_described = described.get((name, column)) not in (None, before.get(was))
        if has != text and (is_newly_described or not is_by_hand):
            kind = "COLUMN" if column else "TABLE" if name == table else "VIEW"
            place = star_table(new, name) + (f".{quote(column)}" if column else "")
            statements.append(f"COMMENT ON {kind} {place} IS {literal(text) if text else 'NULL'}")
    return statements


def _describable(star: Star) -> list[tuple[str, str | None]]:
    return [
        (name, column)
        for table in star.tables.values()
        for name in (table.table, *table.views)
        for column in (None, *table.value_types, *(each.name for each in table.generated))
    ]
