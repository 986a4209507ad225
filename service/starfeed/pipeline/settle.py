"""After a key's log was edited: sorts out retracted entries, places the rest, and folds them."""

from collections.abc import Sequence

from starfeed.control.batch import Batch
from starfeed.control.log import replace_logs
from starfeed.control.repeats import write_repeats
from starfeed.control.retractions import sort_retracted
from starfeed.history.placing import place_again
from starfeed.model.records import key_of
from starfeed.model.star import Table
from starfeed.model.weight import ANY_WEIGHT
from starfeed.pipeline.erasure import blank_logs, note_pointers
from starfeed.pipeline.log import paged_logs
from starfeed.pipeline.rebuild import rebuild
from starfeed.star.inferred import drop_unreferenced, inferred_by


async def settle(batch: Batch, table: Table, keys: Sequence[str]) -> None:
    """The batch must be due to lock the dimensions that the table refers to, as it does its own."""
    if table.personal:
        async for logs in paged_logs(batch, table, keys, ANY_WEIGHT):
            await note_pointers(batch, table, [entry for log in logs.values() for entry in log])
    await blank_logs(batch, table, keys)
    await sort_retracted(batch, table, keys)
    typed = [key_of(table, key) for key in keys] if table.references else []
    inferred = await inferred_by(batch, table, typed)
    async for logs in paged_logs(batch, table, keys, ANY_WEIGHT):
        placed = {key: place_again(log, batch.frozen_before) for key, log in logs.items()}
        moved = {key: merged.log for key, merged in placed.items() if merged}
        await replace_logs(batch, table, moved)
        await write_repeats(batch, table, [r for m in placed.values() if m for r in m.repeats])
        await rebuild(batch, table, logs | moved, with_children=True)
    for dimension, surrogates in inferred.items():
        gone = await drop_unreferenced(batch, dimension, list(surrogates))
        batch.counts[dimension.table]["deleted"] += gone
