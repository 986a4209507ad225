"""What each queue has committed: the fingerprints in order, and the last body under each id."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from starfeed.control.batch import Batch
from starfeed.model.star import Star
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import etl_table, unnest

RETRY_WINDOW = timedelta(days=7)
# Enough for the most that a broker can have handed out: its prefetch count has 16 bits.
CHECKPOINT_BYTES = 8 * 2**16
_PRUNED_AT_ONCE = 20_000


class Position(NamedTuple):
    """Where an ordered queue stands. The batch id tells a worker whether another has committed."""

    batch_id: int = 0
    stamp: int = 0
    stream_offset: int | None = None  # of the last message committed, if the queue is a stream


async def read_position(connection: Connection, star: Star, queue: str) -> Position:
    row = await connection.fetchrow(
        f"""SELECT batch_id, last_stamp, stream_offset FROM {etl_table(star, "delivery")}
            WHERE queue = $1 ORDER BY batch_id DESC LIMIT 1""",
        queue,
    )
    return Position(*row) if row else Position()


async def read_checkpoint(connection: Connection, star: Star, queue: str) -> bytes:
    fingerprints: bytes | None = await connection.fetchval(
        f"""SELECT string_agg(fingerprints, ''::bytea ORDER BY batch_id)
            FROM {etl_table(star, "delivery")} WHERE queue = $1""",
        queue,
    )
    return fingerprints or b""


async def write_checkpoint(
    batch: Batch, queue: str, position: Position, fingerprints: bytes
) -> None:
    await batch.connection.execute(
        f"""INSERT INTO {etl_table(batch.star, "delivery")}
            (queue, batch_id, last_stamp, stream_offset, fingerprints)
            VALUES ($1, $2, $3, $4, $5)""",
        *(queue, *position, fingerprints),
    )


async def clear_checkpoint(connection: Connection, star: Star, queue: str) -> None:
    """The broker has confirmed every acknowledgement, so no commit is in doubt."""
    await connection.execute(
        f"""UPDATE {etl_table(star, "delivery")} SET fingerprints = ''
            WHERE queue = $1 AND fingerprints <> ''""",
        queue,
    )


async def read_bodies(batch: Batch, ids: Sequence[bytes]) -> dict[bytes, bytes | None]:
    """The digest of the last body under each known id; None if that is too long ago to count."""
    rows = await batch.connection.fetch(
        f"""SELECT id, CASE WHEN committed_at > now() - $2::interval THEN body END
            FROM {etl_table(batch.star, "message_id")} WHERE id = ANY($1::bytea[])""",
        ids,
        RETRY_WINDOW,
    )
    return {row[0]: row[1] for row in rows}


async def write_bodies(
    batch: Batch, new: Sequence[tuple[bytes, bytes]], reused: Sequence[tuple[bytes, bytes]]
) -> None:
    await batch.copy(batch.star.etl_schema, "message_id", ("id", "body"), new)
    await batch.fetch(
        f"""INSERT INTO {etl_table(batch.star, "message_id")} (id, body)
            SELECT * FROM {unnest({"id": "bytea", "body": "bytea"})}
            ON CONFLICT (id) DO UPDATE SET body = excluded.body, committed_at = now()""",
        reused,
    )


async def prune(connection: Connection, star: Star, queue: str) -> bool:
    """Forgets some of what can no longer matter. True if there is more."""
    ids, deliveries = etl_table(star, "message_id"), etl_table(star, "delivery")
    await connection.execute(
        f"""DELETE FROM {deliveries} WHERE queue = $1 AND batch_id < (
                SELECT batch_id FROM (
                    SELECT batch_id, length(fingerprints) AS size,
                           sum(length(fingerprints)) OVER (ORDER BY batch_id DESC) AS kept
                    FROM {deliveries} WHERE queue = $1) AS newest_first
                WHERE kept >= $2 OR size = 0 ORDER BY batch_id DESC LIMIT 1)""",
        queue,
        CHECKPOINT_BYTES,
    )
    status = await connection.execute(
        f"""DELETE FROM {ids} WHERE ctid = ANY(ARRAY(
                SELECT ctid FROM {ids} WHERE committed_at < now() - $1::interval
                ORDER BY committed_at LIMIT $2 FOR UPDATE SKIP LOCKED))""",
        RETRY_WINDOW,
        _PRUNED_AT_ONCE,
    )
    return status == f"DELETE {_PRUNED_AT_ONCE}"
