"""etl.pointer: each member that a fact with personal columns has ever pointed at."""

from collections.abc import Collection, Sequence

from starfeed.control.batch import Batch
from starfeed.model.records import Pointer
from starfeed.model.star import Reference, Table
from starfeed.postgres.sql import etl_table, unnest

Link = tuple[str, Pointer]  # with the fact's business key
_TYPES = dict.fromkeys(["business_key", "reference", "member"], "text")


def _links(fact: Table, rows: Sequence[tuple[str, str, str]]) -> list[Link]:
    references = {reference.column: reference for reference in fact.personal}
    return [(key, Pointer(references[column], member)) for key, column, member in rows]


async def add_pointers(batch: Batch, fact: Table, links: Collection[Link]) -> list[Link]:
    """Gives those that are new."""
    rows = await batch.fetch(
        f"""INSERT INTO {etl_table(batch.star, "pointer")} (table_name, {", ".join(_TYPES)})
            SELECT $1, * FROM {unnest(_TYPES, 2)}
            ON CONFLICT DO NOTHING RETURNING {", ".join(_TYPES)}""",
        [(key, reference.column, member) for key, (reference, member) in links],
        fact.table,
    )
    return _links(fact, rows)


async def pointers_from(batch: Batch, fact: Table, keys: Collection[str]) -> list[Link]:
    rows = await batch.fetch(
        f"""SELECT {", ".join(_TYPES)} FROM {etl_table(batch.star, "pointer")}
            WHERE business_key = ANY($2::text[]) AND table_name = $1""",
        [(key,) for key in keys],
        fact.table,
    )
    return _links(fact, rows)


async def facts_pointing(
    batch: Batch, fact: Table, references: Sequence[Reference], member: str
) -> list[str]:
    rows = await batch.connection.fetch(
        f"""SELECT DISTINCT business_key FROM {etl_table(batch.star, "pointer")}
            WHERE member = $3 AND table_name = $1 AND reference = ANY($2::text[])""",
        *(fact.table, [each.column for each in references], member),
    )
    return [row[0] for row in rows]
