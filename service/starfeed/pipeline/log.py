"""Writes a table's new entries to its log, in pages that are bounded by weight."""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from datetime import datetime

from starfeed.control.batch import Batch
from starfeed.control.log import (
    measure,
    read_latest,
    read_logs,
    remove_entries,
    write_entries,
)
from starfeed.control.mentions import mentions_of
from starfeed.control.repeats import log_repeats, log_restatements, write_repeats
from starfeed.errors import RejectionError
from starfeed.history.entry import Entry
from starfeed.history.frozen import repeats_what_stands
from starfeed.history.placing import Latest, Need, Placed, Window, place, revisit
from starfeed.history.repeats import Repeat, restates
from starfeed.model.records import Key, RefusedKeysError, key_text
from starfeed.model.star import Table
from starfeed.model.zones import FIRST
from starfeed.pipeline.conflicts import list_losers
from starfeed.pipeline.pages import pages


async def log_entries(
    batch: Batch, table: Table, entries: Sequence[Entry], max_weight: int
) -> AsyncIterator[list[Placed]]:
    """Gives each page once it is logged. Most batches are one page."""
    arrived: dict[str, list[Entry]] = {}
    for entry in entries:
        arrived.setdefault(entry.record.business_key, []).append(entry)
    if before := batch.frozen_before:
        await _turn_away_frozen(batch, table, arrived, before, max_weight)
    batch_id = batch.batch_id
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

    def decide(key: str, window: Window) -> Placed | Need:
        return place(table, arrived[key], batch_id, latest[key], window, before)

    first = [place(table, own, batch_id, latest.get(key)) for key, own in arrived.items()]
    async for page in _decided(batch, table, zip(arrived, first, strict=True), decide, max_weight):
        yield await _write(batch, table, page)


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


async def paged_logs(
    batch: Batch, table: Table, keys: Sequence[str], max_weight: int
) -> AsyncIterator[dict[str, list[Entry]]]:
    """These keys' whole logs."""
    extents = await measure(batch, table, dict.fromkeys(keys, Need(FIRST, 1, None)))
    sizes = {key: (each.entries, each.text_bytes) for key, each in extents.items()}
    for some in pages(table, sizes, "records", max_weight):
        yield await read_logs(batch.connection, batch.star, table, dict.fromkeys(some))


async def revisit_logs(
    batch: Batch, table: Table, since: Mapping[Key, datetime], max_weight: int
) -> AsyncIterator[list[Placed]]:
    """What to fold again for these keys, each from its time on. Nothing is logged."""
    keys = {key_text(key): key for key in since}
    latest = await read_latest(batch.connection, batch.star, table, list(keys))

    def decide(text: str, window: Window | None = None) -> Placed | Need:
        return revisit(table, keys[text], since[keys[text]], latest[text], window)

    first = [(text, decide(text)) for text in latest]
    async for page in _decided(batch, table, first, decide, max_weight):
        yield page


async def _decided(
    batch: Batch,
    table: Table,
    first: Iterable[tuple[str, Placed | Need]],
    decide: Callable[[str, Window], Placed | Need],
    max_weight: int,
) -> AsyncIterator[list[Placed]]:
    """Takes what was decided without a window, and answers each `Need` until all are placed."""
    page: list[Placed] = []
    needs: dict[str, Need] = {}
    for key, result in first:
        if isinstance(result, Placed):
            page.append(result)
        else:
            needs[key] = result
    while needs:
        asked, needs = needs, {}
        extents = await measure(batch, table, asked)
        sizes = {key: (each.entries, each.text_bytes) for key, each in extents.items()}
        for some in pages(table, sizes, "records", max_weight):
            if any(not placed.is_in_order for placed in page):  # It has read its share already.
                yield page
                page = []
            since = {key: extents[key].since for key in some}
            for key, log in (await read_logs(batch.connection, batch.star, table, since)).items():
                result = decide(key, Window(asked[key], log, is_whole=since[key] is None))
                if isinstance(result, Placed):
                    page.append(result)
                else:
                    needs[key] = result
    yield page


async def _write(batch: Batch, table: Table, page: list[Placed]) -> list[Placed]:
    """Gives those that have added to the log."""
    entries: list[Entry] = []
    repeats: list[Repeat] = []
    rewritten, folded = {}, []
    counts = batch.counts[table.table]
    for placed in page:
        if placed.is_in_order:
            entries += placed.added
            continue
        repeats += placed.repeats
        folded.append(placed)
        counts["late"] += placed.late
        if placed.rewrite:
            rewritten[placed.added[0].record.business_key] = placed.rewrite[0]
        entries += placed.rewrite[1] if placed.rewrite else placed.added
    await remove_entries(batch, table, rewritten)
    await write_entries(batch, entries)
    await write_repeats(batch, table, repeats)
    counts["unchanged"] += len(repeats)
    corrections = {each for placed in folded for each in placed.added if each.arrival.corrected_by}
    await list_losers(batch, table, [placed.log for placed in folded], corrections)
    return [placed for placed in page if placed.added]
