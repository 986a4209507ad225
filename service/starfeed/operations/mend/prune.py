"""Frees space by freezing history before a time. No row of the star changes."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from starfeed.control.audit import remove_unnamed
from starfeed.control.batch import Batch
from starfeed.control.extracts import remove_old_extracts
from starfeed.control.log import keys_after, replace_logs
from starfeed.control.mentions import mentions_of
from starfeed.control.messages import count_before, kept_queues, remove_messages
from starfeed.control.removed import prune_removed
from starfeed.control.repeats import log_old_messages, remove_old_loads, restated
from starfeed.control.stored import freeze
from starfeed.errors import ConfigError
from starfeed.history.frozen import compacted
from starfeed.model.records import key_of
from starfeed.model.star import Dimension, Table
from starfeed.model.weight import ANY_WEIGHT
from starfeed.operations.mend.mending import Mending
from starfeed.operations.mend.report import Report
from starfeed.pipeline.pages import paged_logs
from starfeed.postgres.connection import clock
from starfeed.star.versions import read_versions

TOTALS = ("entries", "messages", "removed_rows", "batches")
_PAGE_ENTRIES = 5000


async def prune(mending: Mending, before: datetime) -> Report:
    connection, star, totals = mending.connection, mending.star, mending.report.totals
    if before > await clock(connection):
        raise ConfigError("--before is in the future, so all that arrives would be too late")
    async with mending.running("prune", is_alone=True):
        totals.update(dict.fromkeys(TOTALS, 0))
        # First, so that nothing new lands among the entries that are being merged.
        await mending.commit([], lambda _: freeze(connection, star, before))
        totals["messages"] = await count_before(connection, star, before)
        for queue in () if mending.dry_run else await kept_queues(connection, star):
            while await remove_messages(connection, star, queue, before):
                mending.progress("Removing messages", 0, None)
        done = 0
        for table in star.tables.values():
            await mending.commit([table], partial(remove_old_loads, table=table, before=before))
            after = ""
            while keys := await keys_after(connection, star, table, after, _PAGE_ENTRIES):
                mending.progress("Freezing keys", done, None)
                work = partial(_compact, table=table, keys=keys, before=before)
                totals["entries"] += await mending.commit([table], work)
                after, done = keys[-1], done + len(keys)
        await mending.commit([], lambda _: remove_old_extracts(connection, star, before))
        totals["removed_rows"] = await mending.commit(
            [], lambda _: connection.fetchval(prune_removed(star), before)
        )
        totals["batches"] = await mending.commit(
            [], lambda _: remove_unnamed(connection, star, before)
        )
        return mending.report


async def _compact(batch: Batch, table: Table, keys: Sequence[str], before: datetime) -> int:
    """Gives how many entries fewer there are."""
    await log_old_messages(batch, table, dict.fromkeys(keys, before))
    removed = 0
    async for logs in paged_logs(batch, table, keys, ANY_WEIGHT):
        old = [key for key, log in logs.items() if log[1:] and log[1].effective_at < before]
        starts: dict[str, list[datetime]] = {}
        if isinstance(table, Dimension):
            asked = [(key_of(table, key), None) for key in old]
            stored = await read_versions(batch.connection, batch.star, table, asked)
            starts = {k: [v.valid_from for v in own] for k, own in zip(old, stored, strict=True)}
        twins = await restated(batch, table, [entry for key in old for entry in logs[key]], before)
        merged = {k: compacted(table, logs[k], before, starts.get(k, ()), twins) for k in old}
        shorter = {key: log for key, log in merged.items() if len(log) < len(logs[key])}
        await replace_logs(batch, table, shorter)
        for key, log in shorter.items():
            removed += len(logs[key]) - len(log)
            batch.mentions |= mentions_of(logs[key]) - mentions_of(log)
    return removed
