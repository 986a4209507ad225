"""etl.message_id: the last body under each id, by which a publisher's retry is known."""

from collections.abc import Sequence
from datetime import timedelta

from starfeed.control.batch import Batch
from starfeed.model.envelope import MessageId
from starfeed.model.star import Star
from starfeed.postgres.connection import Connection
from starfeed.postgres.sql import affected, etl_table, unnest

RETRY_WINDOW = timedelta(days=7)
_PRUNED_AT_ONCE = 20_000


async def are_retries(batch: Batch, messages: Sequence[MessageId]) -> list[bool]:
    """Tells of each message in turn, and remembers the bodies of those that are not."""
    table = etl_table(batch.star, "message_id")
    rows = await batch.connection.fetch(
        f"""SELECT id, CASE WHEN committed_at > now() - $2::interval THEN body END
            FROM {table} WHERE id = ANY($1::bytea[])""",
        [message.id for message in messages],
        RETRY_WINDOW,
    )
    stored = {row[0]: row[1] for row in rows}
    written: dict[bytes, bytes] = {}
    answers = []
    for message_id, body in messages:
        answers.append(body == (written.get(message_id) or stored.get(message_id)))
        if not answers[-1]:
            written[message_id] = body
    new = [pair for pair in written.items() if pair[0] not in stored]
    await batch.copy(batch.star.etl_schema, "message_id", ("id", "body"), new)
    await batch.fetch(
        f"""INSERT INTO {table} (id, body) SELECT * FROM {unnest({"id": "bytea", "body": "bytea"})}
            ON CONFLICT (id) DO UPDATE SET body = excluded.body, committed_at = now()""",
        [pair for pair in written.items() if pair[0] in stored],
    )
    return answers


async def prune_ids(connection: Connection, star: Star) -> bool:
    """Forgets some of those that are too old to matter. True if there are more."""
    table = etl_table(star, "message_id")
    status = await connection.execute(
        f"""DELETE FROM {table} WHERE ctid = ANY(ARRAY(
                SELECT ctid FROM {table} WHERE committed_at < now() - $1::interval
                ORDER BY committed_at LIMIT $2 FOR UPDATE SKIP LOCKED))""",
        RETRY_WINDOW,
        _PRUNED_AT_ONCE,
    )
    return affected(status) == _PRUNED_AT_ONCE
