"""The existing tables and views that a migration will lock, read from its statements.

Readers are kept only from what is altered: a rebuild, or a new table, lets them carry on.
"""

import re

from starfeed.model.star import DATE_TABLE, Star
from starfeed.postgres.connection import Connection
from starfeed.postgres.contention import TableLock
from starfeed.postgres.sql import star_table
from starfeed.schema.evolution import Evolution

_NAME = r'(?:"(?:[^"]|"")+"|[^\W\d]\w*)'
_RELATION = rf"({_NAME}\.{_NAME})"
_OPTIONS = r"\s+(?:IF\s+EXISTS\s+)?(?:ONLY\s+)?"
_ALTERED = rf"\b(?:(?:ALTER|DROP|REPLACE)\s+(?:TABLE|VIEW|INDEX)|TRUNCATE(?:\s+TABLE)?){_OPTIONS}"
_USED = rf"\b(?:FROM|JOIN|INTO|UPDATE|ON|REFERENCES){_OPTIONS}"
# To drop a foreign key is to alter the table that it points at, too.
_UNLINKED = (
    rf"\bDROP\s+TABLE{_OPTIONS}{_RELATION}",
    rf"\bALTER\s+TABLE{_OPTIONS}{_RELATION}\s+DROP\s+CONSTRAINT",
)

_RELATIONS = """
    WITH named AS (
        SELECT pg_class.oid, kind FROM unnest($1::text[], $2::text[]) AS given(name, kind)
        JOIN pg_namespace ON nspname = (parse_ident(name))[1]
        JOIN pg_class ON relnamespace = pg_namespace.oid AND relname = (parse_ident(name))[2]),
    touched(oid, is_altered) AS (
        SELECT coalesce(indrelid, oid), kind <> 'used'
        FROM named LEFT JOIN pg_index ON indexrelid = oid
        UNION ALL
        SELECT confrelid, true FROM named JOIN pg_constraint ON conrelid = named.oid
        WHERE kind = 'unlinked' AND contype = 'f')
    SELECT oid, oid::regclass::text, bool_or(is_altered) FROM touched JOIN pg_class USING (oid)
    WHERE relkind IN ('r', 'p', 'v') AND pg_has_role(relowner, 'USAGE')
    GROUP BY 1 ORDER BY 1"""


async def footprint(connection: Connection, star: Star, evolution: Evolution) -> list[TableLock]:
    sql = ";\n".join(evolution.statements)
    # After the statements, rows may be rewritten in any table of the star.
    used = [star_table(star, name) for name in (*star.tables, DATE_TABLE)]
    named = {
        *((name, "used") for name in (*used, *re.findall(_USED + _RELATION, sql))),
        *((name, "altered") for name in re.findall(_ALTERED + _RELATION, sql)),
        *((name, "unlinked") for pattern in _UNLINKED for name in re.findall(pattern, sql)),
    }
    rows = await connection.fetch(_RELATIONS, *zip(*named, strict=True))
    return [TableLock(*row) for row in rows]
