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
from starfeed.control.repeats import write_repeats
from starfeed.history.entry import Entry
from starfeed.history.placing import Need, Placed, Window, place, revisit
from starfeed.history.repeats import Repeat
from starfeed.model.records import Key, key_text
from starfeed.model.star import Table
from starfeed.pipeline.conflicts import list_losers
from starfeed.pipeline.pages import pages
from starfeed.pipeline.screening import screen


async def log_entries(
    batch: Batch, table: Table, entries: Sequence[Entry], max_weight: int
) -> AsyncIterator[list[Placed]]:
    """Gives each page once it is logged. Most batches are one page."""
    arrived: dict[str, list[Entry]] = {}
    for entry in entries:
        arrived.setdefault(entry.record.business_key, []).append(entry)
    latest = await screen(batch, table, arrived, max_weight)
    batch_id, before = batch.batch_id, batch.frozen_before

    def decide(key: str, window: Window) -> Placed | Need:
        return place(table, arrived[key], batch_id, latest[key], window, before)

    first = [place(table, own, batch_id, latest.get(key)) for key, own in arrived.items()]
    async for page in _decided(batch, table, zip(arrived, first, strict=True), decide, max_weight):
        yield await _write(batch, table, page)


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
