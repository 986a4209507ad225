"""etl.mention: whom a kept message is about, where no entry of the log says so.

That is a record which `where` skipped, or which `reprocess` or `prune` took out of the log.
"""

from collections.abc import Collection, Iterable, Sequence

from starfeed.control.batch import Batch
from starfeed.history.entry import Entry
from starfeed.model.envelope import MESSAGES_A_BATCH
from starfeed.model.records import Mention
from starfeed.model.star import Star, Table
from starfeed.postgres.sql import etl_table, unnest

_UNREADABLE = ""  # which no business key is
_TYPES = {"message_number": "bigint", "table_name": "text", "business_key": "text"}
_MAX_KEY_BYTES = 2000  # A longer one is no member's, and an index has no room for it.


def mentions_of(entries: Iterable[Entry]) -> set[Mention]:
    return {
        (number, (entry.record.table, entry.record.business_key))
        for entry in entries
        if (number := entry.arrival.message_number)
    }


def mention_sql(star: Star, source: str) -> str:
    """From rows with the table's columns, for those of their messages that are kept."""
    return f"""INSERT INTO {etl_table(star, "mention")} (message_number, table_name, business_key)
               SELECT message_number, table_name, business_key FROM {source}
               WHERE EXISTS (SELECT FROM {etl_table(star, "message_block")}
                             WHERE batch_id = message_number / {MESSAGES_A_BATCH} OFFSET 0)
               ON CONFLICT DO NOTHING"""


async def add_mentions(batch: Batch, mentions: Collection[Mention]) -> None:
    await batch.fetch(
        mention_sql(batch.star, unnest(_TYPES)),
        [
            (number, table, key if key and len(key.encode()) <= _MAX_KEY_BYTES else _UNREADABLE)
            for number, (table, key) in mentions
        ],
    )


async def mentioned_in(batch: Batch, table: Table, keys: Sequence[str]) -> set[int]:
    rows = await batch.connection.fetch(
        f"""SELECT message_number FROM {etl_table(batch.star, "mention")}
            WHERE business_key = ANY($2::text[]) AND table_name = $1""",
        *(table.table, keys),
    )
    return {row[0] for row in rows}


async def with_unreadable_key(batch: Batch, table: Table) -> set[int]:
    return await mentioned_in(batch, table, [_UNREADABLE])
