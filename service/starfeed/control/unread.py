"""etl.unread: how often each queue has carried an element that the model doesn't read."""

from collections import Counter

from starfeed.control.batch import Batch
from starfeed.postgres.sql import etl_table, unnest

# A producer may put ids in element names, so a queue's list of them has an end.
_MAX_PATHS = 1000


async def count_unread(batch: Batch, queue: str, paths: Counter[str]) -> list[str]:
    """Adds to the counts, and gives the paths that are new."""
    table = etl_table(batch.star, "unread")
    rows = await batch.fetch(
        f"""INSERT INTO {table} AS unread (queue, path, count)
            SELECT $1, * FROM {unnest({"path": "text", "count": "bigint"}, 3)}
            WHERE (SELECT count(*) FROM {table} WHERE queue = $1) < $2
                OR EXISTS (SELECT FROM {table} WHERE queue = $1 AND path = given.path)
            ON CONFLICT (queue, path) DO UPDATE
            SET count = unread.count + excluded.count, last_seen_at = now()
            RETURNING path, count""",
        paths.most_common(_MAX_PATHS),
        queue,
        _MAX_PATHS,
    )
    return [path for path, count in rows if count == paths[path]]
