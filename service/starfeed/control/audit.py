"""What the mending commands ask of the audit trail, and its pruning."""

from datetime import datetime

from starfeed.control.log import SHELVES
from starfeed.model.envelope import QueueOrigin, Span
from starfeed.model.star import BATCH_COLUMNS, DATE_TABLE, Star
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import etl_table, listed, star_table

_NAMING = (*SHELVES, "repeat", "reject", "delivery", "message_block", "extract")
_BEGUN = """started_at >= coalesce($2::timestamptz, '-infinity')
            AND started_at < coalesce($3::timestamptz, 'infinity')"""


def _unkept(star: Star) -> str:
    """The batches of the queues $1 that began in a span, and whose messages aren't kept."""
    return f"""FROM {etl_table(star, "batch")} AS batch
        WHERE source = ANY($1::text[]) AND load_id IS NULL AND {_BEGUN}
            AND messages > repeats + rejects
            AND NOT EXISTS (SELECT FROM {etl_table(star, "message_block")}
                            WHERE batch_id = batch.batch_id AND kept_by = batch.batch_id)"""


async def unkept_batches(connection: Connection, star: Star, span: Span) -> list[int]:
    sql = f"SELECT batch_id {_unkept(star)}"
    return [row[0] for row in await connection.fetch(sql, [span.queue], span.since, span.until)]


async def count_unkept(connection: Connection, star: Star, span: Span) -> dict[str, int]:
    """The messages and loads of a span that can't be read again."""
    queues = list(star.queues) if span.queue is None else [span.queue]
    row = await connection.fetchrow(
        f"""SELECT (SELECT coalesce(sum(messages - repeats - rejects), 0)::bigint {_unkept(star)})
                    AS not_kept,
                (SELECT count(*) FROM {etl_table(star, "load")} WHERE tables && $4 AND {_BEGUN})
                    AS loads""",
        *(queues, span.since, span.until),
        [table.table for queue in queues for table in QueueOrigin(queue).tables(star)],
    )
    return dict(row or {})


async def batches_of_load(connection: Connection, star: Star, load_id: int) -> list[int]:
    sql = f"SELECT batch_id FROM {etl_table(star, 'batch')} WHERE load_id = $1"
    return [row[0] for row in await connection.fetch(sql, load_id)]


async def remove_unnamed(connection: Connection, star: Star, before: datetime) -> int:
    """The batches that ended before a time and that no row names, but for each source's last."""
    batches = etl_table(star, "batch")
    named = [f"SELECT DISTINCT batch_id FROM {etl_table(star, name)}" for name in _NAMING]
    named += [
        f"SELECT DISTINCT unnest(ARRAY[{listed(BATCH_COLUMNS)}]) FROM {star_table(star, name)}"
        for name in (*star.tables, DATE_TABLE)
    ]
    named.append(f"SELECT max(batch_id) FROM {batches} GROUP BY source")
    await connection.execute("SET LOCAL enable_seqscan = on")
    count: int = await connection.fetchval(
        f"""WITH gone AS (
                DELETE FROM {batches} WHERE batch_id = ANY(ARRAY(
                    SELECT batch_id FROM {batches} WHERE finished_at < $1
                    EXCEPT {" EXCEPT ".join(named)}))
                RETURNING batch_id),
            counts AS (
                DELETE FROM {etl_table(star, "batch_table")}
                WHERE batch_id = ANY(ARRAY(TABLE gone)))
            SELECT count(*) FROM gone""",
        before,
    )
    return count
