"""etl.message_block: the kept messages. A batch has one block, and one more for each replay."""

from collections.abc import AsyncIterator, Collection, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any, NamedTuple

from starfeed.control.batch import Batch
from starfeed.control.blocks import Kept, pack, unpack
from starfeed.model.envelope import MESSAGES_A_BATCH, Span
from starfeed.model.star import Star
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import etl_table

_PAGE_BLOCKS, _PAGE_BYTES = 500, 2**20
_REMOVED_AT_ONCE = 200


class Block(NamedTuple):
    batch_id: int  # in which its messages arrived
    kept_by: int  # the same, or the batch that replayed them
    kept_at: datetime
    queue: str
    data: bytes

    def messages(self) -> list[Kept]:
        return unpack(self.data)


_SELECTED = ", ".join(Block._fields)
_IN_SPAN = """($1::text IS NULL OR queue = $1)
    AND last_received_at >= coalesce($2::timestamptz, '-infinity')
    AND first_received_at < coalesce($3::timestamptz, 'infinity')"""


async def add_block(batch: Batch, queue: str, messages: Sequence[tuple[Any, ...]]) -> None:
    """They arrived in one batch, and are in their order. Each has the fields of `Kept`."""
    first, received = Kept(*messages[0]), {message[1] for message in messages}
    await batch.connection.execute(
        f"""INSERT INTO {etl_table(batch.star, "message_block")}
                ({_SELECTED}, messages, first_received_at, last_received_at)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8)""",
        *(first.number // MESSAGES_A_BATCH, batch.batch_id, batch.started_at, queue),
        *(pack(messages), len(messages), min(received), max(received)),
    )


async def measure_span(connection: Connection, star: Star, span: Span) -> tuple[int, int]:
    """How many messages are in the blocks that it touches, and the last of their batches."""
    row = await connection.fetchrow(
        f"""SELECT coalesce(sum(messages), 0), coalesce(max(batch_id), 0)
            FROM {etl_table(star, "message_block")} WHERE {_IN_SPAN}""",
        *(span.queue, span.since, span.until),
    )
    assert row is not None
    return row[0], row[1]


async def tables_fed(connection: Connection, star: Star, span: Span) -> list[tuple[str, str]]:
    """Each queue, with each table for which its kept messages have given records so far."""
    given = " UNION ".join(
        f"SELECT table_name FROM {etl_table(star, name)} WHERE batch_id = block.batch_id"
        for name in ("change", "retracted", "repeat")
    )
    rows = await connection.fetch(
        f"""SELECT DISTINCT queue, table_name
            FROM {etl_table(star, "message_block")} AS block, LATERAL ({given}) AS given
            WHERE {_IN_SPAN}""",
        *(span.queue, span.since, span.until),
    )
    return [(queue, table) for queue, table in rows]


async def read_blocks(
    connection: Connection, star: Star, span: Span, newest_first: bool = False
) -> AsyncIterator[list[Block]]:
    """Those that the span touches, in pages that are bounded by count and by bytes."""
    beyond, way, after = ("<", "DESC", (2**62, 0)) if newest_first else (">", "ASC", (0, 0))
    order = f"ORDER BY batch_id {way}, kept_by {way}"
    while rows := await connection.fetch(
        f"""SELECT {_SELECTED} FROM (
                SELECT *, sum(length(data)) OVER ({order}) - length(data) AS before
                FROM {etl_table(star, "message_block")}
                WHERE {_IN_SPAN} AND (batch_id, kept_by) {beyond} ($4, $5) {order} LIMIT $6
            ) AS page WHERE before < $7 {order}""",
        *(span.queue, span.since, span.until, *after, _PAGE_BLOCKS, _PAGE_BYTES),
    ):
        yield [Block(*row) for row in rows]
        after = rows[-1]["batch_id"], rows[-1]["kept_by"]


async def blocks_of(
    connection: Connection, star: Star, batch_id: int, for_update: bool = False
) -> list[Block]:
    rows = await connection.fetch(
        f"""SELECT {_SELECTED} FROM {etl_table(star, "message_block")}
            WHERE batch_id = $1 ORDER BY kept_by {"FOR UPDATE" if for_update else ""}""",
        batch_id,
    )
    return [Block(*row) for row in rows]


async def blocks_kept_by(connection: Connection, star: Star, batch_id: int) -> AsyncIterator[Block]:
    """Those of a worker's batch, or of a replay's."""
    found = await connection.fetch(
        f"""SELECT DISTINCT batch_id FROM {etl_table(star, "message_block")}
            WHERE batch_id = $1 OR (kept_by = $1 AND kept_by <> batch_id)""",
        batch_id,
    )
    for (own,) in found:
        for block in await blocks_of(connection, star, own):
            if batch_id in (block.batch_id, block.kept_by):
                yield block


async def erase_messages(batch: Batch, numbers: Collection[int]) -> int:
    """Takes their bodies and headers. Gives how many still had any."""
    count = 0
    for batch_id, group in groupby(sorted(numbers), lambda number: number // MESSAGES_A_BATCH):
        own = set(group)
        for block in await blocks_of(batch.connection, batch.star, batch_id, for_update=True):
            messages = block.messages()
            if found := sum(each.number in own and bool(each.body) for each in messages):
                count += found
                await batch.connection.execute(
                    f"""UPDATE {etl_table(batch.star, "message_block")} SET data = $3
                        WHERE batch_id = $1 AND kept_by = $2""",
                    *(batch_id, block.kept_by),
                    pack([each.erased() if each.number in own else each for each in messages]),
                )
    return count


async def kept_queues(connection: Connection, star: Star) -> list[str]:
    """Those that have kept messages, whether the model still has them or not."""
    blocks = etl_table(star, "message_block")
    rows = await connection.fetch(
        f"""WITH RECURSIVE found(queue) AS (
                SELECT min(queue) FROM {blocks} UNION ALL
                SELECT (SELECT min(queue) FROM {blocks} WHERE queue > found.queue)
                FROM found WHERE queue IS NOT NULL)
            SELECT queue FROM found WHERE queue IS NOT NULL"""
    )
    return [row[0] for row in rows]


async def count_before(connection: Connection, star: Star, before: datetime) -> int:
    """How many `remove_messages` would remove, of all queues."""
    count: int = await connection.fetchval(
        f"""SELECT coalesce(sum(messages), 0) FROM {etl_table(star, "message_block")}
            WHERE last_received_at < $1""",
        before,
    )
    return count


async def remove_messages(connection: Connection, star: Star, queue: str, before: datetime) -> int:
    """Some of the blocks that were all received before a time. Gives their count of messages."""
    blocks = etl_table(star, "message_block")
    count: int = await connection.fetchval(
        f"""WITH gone AS (
                DELETE FROM {blocks} WHERE ctid = ANY(ARRAY(
                    SELECT ctid FROM {blocks} WHERE queue = $1 AND last_received_at < $2
                    ORDER BY last_received_at LIMIT $3 FOR UPDATE SKIP LOCKED))
                RETURNING batch_id, messages),
            unmentioned AS (
                DELETE FROM {etl_table(star, "mention")} WHERE ctid = ANY(ARRAY(
                    SELECT mention.ctid FROM gone, LATERAL (
                        SELECT ctid FROM {etl_table(star, "mention")}
                        WHERE message_number > gone.batch_id * {MESSAGES_A_BATCH}
                            AND message_number < (gone.batch_id + 1) * {MESSAGES_A_BATCH}
                        OFFSET 0) AS mention
                    WHERE NOT EXISTS (SELECT FROM {blocks} WHERE batch_id = gone.batch_id
                                      AND last_received_at >= $2 OFFSET 0))))
            SELECT coalesce(sum(messages), 0) FROM gone""",
        *(queue, before, _REMOVED_AT_ONCE),
    )
    return count
