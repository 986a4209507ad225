"""What a mending finds to do, in temporary tables, so that its memory stays flat.

fresh     the entries that a page of kept messages gives now
staged    those of them that must replace logged ones
touched   each message and key whose entries are to change
worklist  those keys, each with its messages, in the order of their first
"""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any, NamedTuple

from starfeed.control.batch import Batch
from starfeed.control.log import ALL_COLUMNS, SHELVES, WANTED_AT, entry_rows
from starfeed.control.mentions import mention_sql
from starfeed.control.repeats import entries_in
from starfeed.control.retractions import covering, obstacle
from starfeed.history.entry import Entry
from starfeed.model.envelope import MESSAGES_A_BATCH
from starfeed.model.star import Star, Table
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import etl_table, listed

_WHOSE = "table_name, business_key, message_number"
# Whatever else an entry has follows from these, or from its place among its key's entries.
_SAID = f"""{_WHOSE}, position, arrival_kind, rank, own_time, sequence, deleted, "values", lines,
            removed_lines"""
_DROP = "DROP TABLE IF EXISTS pg_temp.fresh, pg_temp.staged, pg_temp.touched, pg_temp.worklist"


class Work(NamedTuple):
    business_key: str
    number: int


@asynccontextmanager
async def staging(connection: Connection, star: Star) -> AsyncIterator[None]:
    await connection.execute(
        f"""{_DROP}; CREATE TEMP TABLE fresh (LIKE {etl_table(star, "change")});
            CREATE TEMP TABLE staged AS SELECT {listed(ALL_COLUMNS)} FROM pg_temp.fresh;
            CREATE TEMP TABLE touched AS SELECT {_WHOSE}, batch_id FROM pg_temp.fresh"""
    )
    yield
    await connection.execute(_DROP)


async def stage(
    connection: Connection,
    star: Star,
    numbers: Sequence[int],
    entries: Iterable[Entry],
    frozen_before: datetime | None,
) -> list[Any]:
    """Compares these messages' entries with those that they gave before, key by key.

    Gives the table, key and message of those that are frozen, which it leaves out.
    """
    await connection.execute("TRUNCATE pg_temp.fresh")
    await connection.copy_records_to_table(
        "fresh", schema_name="pg_temp", columns=ALL_COLUMNS, records=entry_rows(entries)
    )
    return await connection.fetch(
        f"""WITH compared AS (
                SELECT {_WHOSE}, bool_or({WANTED_AT} < $3::timestamptz) AS is_frozen
                FROM (SELECT {_SAID}, message_time, 1 AS side FROM pg_temp.fresh UNION ALL
                      SELECT {_SAID}, message_time, -1
                      FROM ({entries_in(star, "$2::bigint[]")}) AS old
                      WHERE message_number = ANY($1::bigint[])) AS entry
                GROUP BY {_SAID} HAVING sum(side) <> 0 OR bool_or({WANTED_AT} < $3)),
            judged AS (
                SELECT {_WHOSE}, coalesce(bool_or(is_frozen), false) AS is_frozen
                FROM compared GROUP BY {_WHOSE}),
            touching AS (
                INSERT INTO pg_temp.touched
                SELECT {_WHOSE}, message_number / {MESSAGES_A_BATCH}
                FROM judged WHERE NOT is_frozen),
            staging AS (
                INSERT INTO pg_temp.staged SELECT {listed(ALL_COLUMNS)} FROM pg_temp.fresh
                WHERE (({_WHOSE}) IN (SELECT {_WHOSE} FROM judged WHERE NOT is_frozen)) IS TRUE)
            SELECT {_WHOSE} FROM judged WHERE is_frozen ORDER BY message_number""",
        numbers,
        [*{number // MESSAGES_A_BATCH for number in numbers}],
        frozen_before,
    )


async def touch_covered(
    connection: Connection,
    star: Star,
    retraction_id: int,
    batch_ids: Sequence[int],
    frozen_before: datetime | None,
) -> list[Any]:
    """The entries of these batches that a retraction covers.

    Gives the table, key, message and `obstacle` of those that must stay, which it leaves out.
    """
    return await connection.fetch(
        f"""WITH covered AS (
                SELECT {_WHOSE}, batch_id, {obstacle(star, "$3")} AS obstacle
                FROM ({entries_in(star, "$2::bigint[]")}) AS entry
                WHERE EXISTS {covering(star, "retraction_id = $1")}),
            touching AS (
                INSERT INTO pg_temp.touched
                SELECT {_WHOSE}, batch_id FROM covered WHERE obstacle IS NULL)
            SELECT {_WHOSE}, obstacle FROM covered WHERE obstacle IS NOT NULL
            ORDER BY batch_id, message_number""",
        *(retraction_id, batch_ids, frozen_before),
    )


async def make_worklist(connection: Connection) -> tuple[int, int]:
    """Gives the count of keys, and that of the rows in `touched`."""
    await connection.execute(
        """CREATE TEMP TABLE worklist AS
           SELECT row_number() OVER (ORDER BY min(batch_id), min(message_number)) AS number,
               table_name, business_key, array_agg(message_number) AS messages
           FROM pg_temp.touched GROUP BY table_name, business_key;
           CREATE INDEX ON pg_temp.worklist (table_name, number);
           CREATE INDEX ON pg_temp.staged (business_key)"""
    )
    row = await connection.fetchrow(
        "SELECT count(*), coalesce(sum(cardinality(messages)), 0) FROM pg_temp.worklist"
    )
    assert row is not None
    return row[0], row[1]


async def next_work(connection: Connection, table: Table, after: int, limit: int) -> list[Work]:
    rows = await connection.fetch(
        """SELECT business_key, number FROM pg_temp.worklist
           WHERE table_name = $1 AND number > $2 ORDER BY number LIMIT $3""",
        *(table.table, after, limit),
    )
    return [Work(*row) for row in rows]


async def swap_staged(batch: Batch, table: Table, work: Sequence[Work]) -> None:
    """Puts the staged entries into the log, in place of those that their messages gave before.

    An entry that `erase` has pinned meanwhile stays, or its version would lose its key.
    """
    star = batch.star
    removals = ", ".join(
        f"""old_{shelf} AS (
                DELETE FROM {etl_table(star, shelf)} AS entry USING given
                WHERE entry.business_key = given.business_key AND table_name = $1
                    AND message_number = ANY(given.messages)
                    AND NOT (entry.business_key, message_number) IN (TABLE pinned)
                RETURNING table_name, entry.business_key, message_number, corrected_by)"""
        for shelf in SHELVES
    )
    vanished = f"(SELECT {_WHOSE} FROM old EXCEPT TABLE added) AS vanished"
    # A conflict that was settled in a message's favour stays so.
    carried = listed(ALL_COLUMNS).replace(
        '"corrected_by"',
        """(SELECT max(corrected_by) FROM winners
            WHERE (business_key, message_number) = (staged.business_key, staged.message_number))""",
    )
    await batch.fetch(
        f"""WITH given AS (
                SELECT business_key, messages FROM pg_temp.worklist
                WHERE table_name = $1 AND number = ANY($4::bigint[])),
            pinned AS (
                SELECT business_key, message_number FROM {etl_table(star, "change")}
                WHERE $2 AND business_key = ANY($3) AND table_name = $1
                    AND pinned_key IS NOT NULL AND message_number IS NOT NULL),
            {removals},
            old AS (TABLE old_change UNION ALL TABLE old_retracted),
            winners AS MATERIALIZED (SELECT * FROM old WHERE corrected_by IS NOT NULL),
            added AS (
                INSERT INTO {etl_table(star, "change")} ({listed(ALL_COLUMNS)})
                SELECT {carried} FROM pg_temp.staged
                WHERE business_key = ANY($3) AND table_name = $1
                    AND NOT (business_key, message_number) IN (TABLE pinned)
                RETURNING {_WHOSE})
            {mention_sql(star, vanished)}""",
        work,
        *(table.table, batch.has_erased),
    )
