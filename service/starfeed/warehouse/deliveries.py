"""What each queue has committed: the fingerprints in order, and the last body under each id."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from starfeed.model.star import Star
from starfeed.warehouse.connection import Connection
from starfeed.warehouse.sql import etl_table, unnest
from starfeed.warehouse.transaction import Transaction

RETRY_WINDOW = timedelta(days=7)
# Enough for the most that a broker can have handed out: its prefetch count has 16 bits.
TAIL_BYTES = 8 * 2**16
_PRUNED_AT_ONCE = 20_000


class Position(NamedTuple):
    """Where an ordered queue stands. The batch id tells a worker whether another has committed."""

    batch_id: int = 0
    stamp: int = 0


async def read_position(connection: Connection, star: Star, queue: str) -> Position:
    row = await connection.fetchrow(
        f"""SELECT batch_id, last_stamp FROM {etl_table(star, "delivery")}
            WHERE queue = $1 ORDER BY batch_id DESC LIMIT 1""",
        queue,
    )
    return Position(*row) if row else Position()


async def read_tail(connection: Connection, star: Star, queue: str) -> bytes:
    tail: bytes | None = await connection.fetchval(
        f"""SELECT string_agg(fingerprints, ''::bytea ORDER BY batch_id)
            FROM {etl_table(star, "delivery")} WHERE queue = $1""",
        queue,
    )
    return tail or b""


async def write_tail(batch: Transaction, queue: str, stamp: int, fingerprints: bytes) -> None:
    await batch.connection.execute(
        f"""INSERT INTO {etl_table(batch.star, "delivery")}
            (queue, batch_id, last_stamp, fingerprints) VALUES ($1, $2, $3, $4)""",
        *(queue, batch.batch_id, stamp, fingerprints),
    )


async def clear_tail(connection: Connection, star: Star, queue: str) -> None:
    """The broker has confirmed every acknowledgement, so no commit is in doubt."""
    await connection.execute(
        f"""UPDATE {etl_table(star, "delivery")} SET fingerprints = ''
            WHERE queue = $1 AND fingerprints <> ''""",
        queue,
    )


async def read_bodies(batch: Transaction, ids: Sequence[bytes]) -> dict[bytes, bytes | None]:
    """The digest of the last body under each known id; None if that is too long ago to count."""
    rows = await batch.connection.fetch(
        f"""SELECT id, CASE WHEN committed_at > now() - $2::interval THEN body END
            FROM {etl_table(batch.star, "message_id")} WHERE id = ANY($1::bytea[])""",
        ids,
        RETRY_WINDOW,
    )
    return {row[0]: row[1] for row in rows}


async def write_bodies(
    batch: Transaction, new: Sequence[tuple[bytes, bytes]], reused: Sequence[tuple[bytes, bytes]]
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
                    FROM {deliveries} WHERE queue = $1) AS tail
                WHERE kept >= $2 OR size = 0 ORDER BY batch_id DESC LIMIT 1)""",
        queue,
        TAIL_BYTES,
    )
    status = await connection.execute(
        f"""DELETE FROM {ids} WHERE ctid = ANY(ARRAY(
                SELECT ctid FROM {ids} WHERE committed_at < now() - $1::interval
                ORDER BY committed_at LIMIT $2 FOR UPDATE SKIP LOCKED))""",
        RETRY_WINDOW,
        _PRUNED_AT_ONCE,
    )
    return status == f"DELETE {_PRUNED_AT_ONCE}"
