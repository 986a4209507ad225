"""After a key's log was edited: sorts out retracted entries, places the rest, and folds them."""

from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import datetime

from starfeed.control.batch import Batch
from starfeed.control.extracts import read_statements
from starfeed.control.log import read_logs, replace_logs, with_deletes
from starfeed.control.repeats import log_repeats, write_repeats
from starfeed.control.retractions import sort_retracted
from starfeed.history.entry import Entry
from starfeed.history.implied import with_implied
from starfeed.history.placing import place_again
from starfeed.history.repeats import Repeat, thinned
from starfeed.model.star import Table
from starfeed.model.weight import ANY_WEIGHT
from starfeed.model.zones import FIRST
from starfeed.pipeline.conflicts import relist_losers
from starfeed.pipeline.erasure import blank_logs, note_pointers
from starfeed.pipeline.pages import paged_logs
from starfeed.pipeline.rebuild import rebuild

_Logs = Mapping[str, Sequence[Entry]]


async def settle(
    batch: Batch, table: Table, keys: Sequence[str], max_weight: int = ANY_WEIGHT
) -> None:
    """Their repeats must have been made entries."""
    async for logs in settled_logs(batch, table, keys, max_weight):
        await rebuild(batch, table, logs, with_children=True)


async def settled_logs(
    batch: Batch, table: Table, keys: Sequence[str], max_weight: int = ANY_WEIGHT
) -> AsyncIterator[_Logs]:
    """Each page of logs as it stands now. The caller must rebuild their rows."""
    if table.personal:
        async for logs in paged_logs(batch, table, keys, max_weight):
            await note_pointers(batch, table, [entry for log in logs.values() for entry in log])
    await blank_logs(batch, table, keys)
    await sort_retracted(batch, table, keys)
    async for logs in paged_logs(batch, table, keys, max_weight):
        stood = {key: _places(log) for key, log in logs.items()}
        placed = {key: place_again(log, batch.frozen_before) for key, log in logs.items()}
        logs = {key: merged.log for key, merged in placed.items()}
        logs |= await _implying(batch, table, logs, dict.fromkeys(logs, FIRST))
        entries = (entry for log in logs.values() for entry in log)
        corrections = {each for each in entries if each.arrival.corrected_by == batch.batch_id}
        await relist_losers(batch, table, logs, corrections)
        repeats: list[Repeat] = []
        for key, log in logs.items():
            logs[key], own = thinned(log, placed[key].repeats)
            repeats += own
        await replace_logs(batch, table, {k: v for k, v in logs.items() if _places(v) != stood[k]})
        await write_repeats(batch, table, repeats)
        yield logs


def _places(log: Sequence[Entry]) -> list[tuple[Entry, datetime]]:
    return [(entry, entry.effective_at) for entry in log]


async def imply(
    batch: Batch, table: Table, since: Mapping[str, datetime], max_weight: int, has_until: bool
) -> None:
    """Gives these keys the ends and returns that loads call for, from each one's time on."""
    keys = list(since)
    if not has_until:
        # Most are listed in every extract and have never ended, so their logs needn't be read.
        statements = await read_statements(batch, table, since)
        lacked = {key for key, own in statements.items() if not all(s.is_listed for s in own)}
        keys = [*lacked, *await with_deletes(batch, table, [*statements.keys() - lacked])]
    changed: list[str] = []
    async for logs in paged_logs(batch, table, keys, max_weight):
        wanted = await _implying(batch, table, logs, since)
        changed += [key for key, log in wanted.items() if log != logs[key]]
    if changed:
        await log_repeats(batch, table, changed)
        await settle(batch, table, changed, max_weight)


async def _implying(
    batch: Batch, table: Table, logs: _Logs, since: Mapping[str, datetime]
) -> dict[str, list[Entry]]:
    """Of those whole logs that loads may have a say in."""
    frozen_before = batch.frozen_before
    since = {key: max(since[key], frozen_before) if frozen_before else since[key] for key in logs}
    statements = await read_statements(batch, table, since)
    ending = {key for key, log in logs.items() for e in log if e.record.until or e.is_derived}
    keys = [key for key in logs if key in statements or key in ending]
    if not keys:
        return {}
    retracted = await read_logs(
        batch.connection, batch.star, table, dict.fromkeys(keys), "retracted"
    )
    return {
        key: with_implied(table, logs[key], statements.get(key, ()), since[key], retracted[key])
        for key in keys
    }
