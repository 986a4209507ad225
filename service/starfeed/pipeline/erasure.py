"""Keeps erased values out of the log: those that it has, and those that arrive."""

from collections.abc import Iterable, Sequence

from starfeed.control.batch import Batch
from starfeed.control.conflicts import blank_conflicts
from starfeed.control.erased import erased_columns, to_erased
from starfeed.control.log import read_logs, replace_logs
from starfeed.control.mentions import mentioned_in
from starfeed.control.pointers import add_pointers
from starfeed.control.repeats import log_repeats
from starfeed.history.entry import Entry
from starfeed.model.personal import Erased, blanked, pointers_of
from starfeed.model.star import Table
from starfeed.model.weight import ANY_WEIGHT
from starfeed.pipeline.pages import paged_logs
from starfeed.pipeline.rebuild import rebuild


async def blank_arrivals(batch: Batch, table: Table, entries: Sequence[Entry]) -> None:
    """Before they are logged."""
    await note_pointers(batch, table, entries)
    if batch.has_erased:
        subjects = {(table.table, entry.record.business_key) for entry in entries}
        _blank(batch, table, entries, await erased_columns(batch, subjects))


async def note_pointers(batch: Batch, table: Table, entries: Iterable[Entry]) -> None:
    """A fact that comes to point at an erased member loses the values of its past too."""
    if not table.personal:
        return
    links = {
        (e.record.business_key, each) for e in entries for each in pointers_of(table, e.record)
    }
    new = await add_pointers(batch, table, links)
    if batch.has_erased and (erased := await to_erased(batch, new)):
        await erase_stored(batch, table, [*{key for key, _ in erased}])


async def erase_stored(batch: Batch, table: Table, keys: Sequence[str]) -> None:
    """In the rows too."""
    erased = await blank_logs(batch, table, keys)
    batch.has_erased_facts |= bool(erased and table.as_of)
    async for logs in paged_logs(batch, table, erased, ANY_WEIGHT):
        await rebuild(batch, table, {key: log for key, log in logs.items() if log})


async def blank_logs(batch: Batch, table: Table, keys: Sequence[str]) -> list[str]:
    """Of those keys that are erased, which it gives. Retracted entries are blanked too."""
    erased = await erased_columns(batch, [(table.table, key) for key in keys])
    if not (keys := [key for key in keys if (table.table, key) in erased]):
        return []
    await log_repeats(batch, table, keys)
    await blank_conflicts(batch, table, keys)
    batch.erased_messages |= await mentioned_in(batch, table, keys)
    async for logs in paged_logs(batch, table, keys, ANY_WEIGHT):
        whole = dict.fromkeys(logs)
        retracted = await read_logs(batch.connection, batch.star, table, whole, "retracted")
        for log in (*logs.values(), *retracted.values()):
            _blank(batch, table, log, erased)
        await replace_logs(batch, table, logs)
        await replace_logs(batch, table, retracted, "retracted")
    return keys


def _blank(batch: Batch, table: Table, entries: Iterable[Entry], erased: Erased) -> None:
    for entry in entries if erased else ():
        if (columns := erased.get((table.table, entry.record.business_key))) is not None:
            entry.record = blanked(table, entry.record, columns)
            if number := entry.arrival.message_number:
                batch.erased_messages.add(number)
