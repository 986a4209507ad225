"""Before entries are placed: leaves out those that need no place, and readies the others' logs."""

from collections.abc import Mapping
from datetime import datetime

from starfeed.control.batch import Batch
from starfeed.control.log import (
    read_latest,
    read_logs,
)
from starfeed.control.mentions import mentions_of
from starfeed.control.repeats import log_repeats, log_restatements, write_repeats
from starfeed.errors import RejectionError
from starfeed.history.entry import Entry
from starfeed.history.frozen import repeats_what_stands
from starfeed.history.placing import Latest
from starfeed.history.repeats import Repeat, restates
from starfeed.model.records import RefusedKeysError
from starfeed.model.star import Table
from starfeed.pipeline.pages import paged_logs


async def screen(
    batch: Batch, table: Table, arrived: dict[str, list[Entry]], max_weight: int
) -> dict[str, Latest]:
    """Takes entries out of `arrived`, and gives where each key's log ends."""
    if before := batch.frozen_before:
        await _turn_away_frozen(batch, table, arrived, before, max_weight)
    # Between a repeat and its twin, a replayed record would make the repeat count.
    if batch.is_replay:
        await log_repeats(batch, table, arrived)
    latest = await read_latest(batch.connection, batch.star, table, list(arrived))
    await _leave_out_restatements(batch, table, arrived, latest)
    if until := batch.stated_until.get(table.table):  # And so would one that lands before it.
        since = {
            key: min(each.wanted_at for each in arrived[key]) for key in arrived.keys() & latest
        }
        if since := {key: time for key, time in since.items() if time <= until}:
            await log_restatements(batch, table, since)
            latest |= await read_latest(batch.connection, batch.star, table, list(since))
    return latest


async def _leave_out_restatements(
    batch: Batch, table: Table, arrived: dict[str, list[Entry]], latest: Mapping[str, Latest]
) -> None:
    """Takes out of `arrived` the loaded rows that say what their key's last entry did."""
    if batch.load_id is None:
        return
    since = {
        key: last
        for key, (last, _) in latest.items()
        if len(arrived[key]) == 1 and last < arrived[key][0].effective_at
    }
    if not since:
        return
    ends = await read_logs(batch.connection, batch.star, table, since)
    found = (Repeat(arrived[key][0], log[-1]) for key, log in ends.items())
    repeats = [each for each in found if restates(*each)]
    for entry, _ in repeats:
        del arrived[entry.record.business_key]
    await write_repeats(batch, table, repeats)
    batch.counts[table.table]["unchanged"] += len(repeats)


async def _turn_away_frozen(
    batch: Batch, table: Table, arrived: dict[str, list[Entry]], before: datetime, max_weight: int
) -> None:
    """Takes out of `arrived` those that only repeat frozen history, and refuses the others."""
    late = [key for key, own in arrived.items() if any(each.is_frozen(before) for each in own)]
    refusals, repeats = {}, []
    async for logs in paged_logs(batch, table, late, max_weight):
        for key, log in logs.items():
            own = arrived.pop(key)
            if rest := [entry for entry in own if not entry.is_frozen(before)]:
                arrived[key] = rest
            for entry in (entry for entry in own if entry.is_frozen(before)):
                repeats.append(entry)
                if not repeats_what_stands(table, log, before, entry):
                    refusals[key] = RejectionError(
                        "too_late",
                        f"{table.name} {key[:80]}: its time, {entry.wanted_at.isoformat()}, is "
                        f"before {before.isoformat()}, up to which `prune` has frozen history; "
                        "give it a later time, or drop it",
                    )
    if refusals:
        raise RefusedKeysError(table.table, refusals)
    batch.counts[table.table]["unchanged"] += len(repeats)
    batch.mentions.update(mentions_of(repeats))
