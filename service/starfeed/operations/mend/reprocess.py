"""Reads kept messages again. Where they now give other records, those replace the old ones."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from starfeed.control.audit import count_unkept
from starfeed.control.batch import Batch
from starfeed.control.messages import Block, measure_span, read_blocks
from starfeed.control.retractions import retracted_among
from starfeed.control.staging import stage, swap_staged
from starfeed.errors import RejectionError
from starfeed.history.entry import entries_of
from starfeed.model.envelope import Arrival, QueueOrigin, Span
from starfeed.model.records import Decoded, Mention, Reading
from starfeed.model.weight import LIGHT
from starfeed.operations.mend.mending import Mending
from starfeed.operations.mend.report import Report
from starfeed.operations.messages import envelope_of
from starfeed.pipeline.keeping import skipped_mentions

TOTALS = ("messages", "records", "erased", "not_kept", "loads")
_PAGE_MESSAGES = 2000
# Messages read between turns of the event loop, in which the page before is compared.
_SLICE = 16


@dataclass
class _Page:
    readings: dict[int, tuple[Reading, Arrival]] = field(default_factory=dict)  # by message
    rejections: dict[int, RejectionError] = field(default_factory=dict)
    weight: int = 0

    def add(self, decoded: Decoded, number: int, arrival: Arrival) -> bool:
        """True once it is full."""
        if type(decoded) is Reading:
            self.readings[number] = decoded, arrival
            self.weight += decoded.weight
        else:
            assert isinstance(decoded, RejectionError)
            self.rejections[number] = decoded
        return self.weight >= LIGHT or len(self.readings) + len(self.rejections) >= _PAGE_MESSAGES


async def reprocess(mending: Mending, span: Span) -> Report:
    connection, star, totals = mending.connection, mending.star, mending.report.totals
    if span.queue is not None:
        star.fed_by(span.queue)  # Refuses a name that is not in the model.
    async with mending.running("reprocess"):
        totals.update(dict.fromkeys(TOTALS, 0))
        # Later batches were read under this model already.
        total, last_batch_id = await measure_span(connection, star, span)
        totals.update(await count_unkept(connection, star, span))
        async for blocks in read_blocks(connection, star, span):
            await _read(mending, span, [b for b in blocks if b.batch_id <= last_batch_id], total)
            if blocks[-1].batch_id > last_batch_id:
                break
        await mending.mend_touched(swap_staged)
        return await mending.close(totals["messages"])


async def _read(mending: Mending, span: Span, blocks: Sequence[Block], total: int) -> None:
    page, comparing = _Page(), None
    try:
        for count, message in enumerate(_decoded(mending, span, blocks)):
            if page.add(*message):
                await comparing if comparing else None
                page, comparing = _Page(), asyncio.create_task(_compare(mending, page, total))
            if not count % _SLICE:
                await asyncio.sleep(0)
    finally:
        await comparing if comparing else None
    await _compare(mending, page, total)


def _decoded(
    mending: Mending, span: Span, blocks: Sequence[Block]
) -> Iterator[tuple[Decoded, int, Arrival]]:
    star, decode = mending.star, mending.readers.decode
    for block in (block for block in blocks if block.queue in star.queues):
        origin = QueueOrigin(block.queue)
        kind, was_replayed = origin.kind(star), block.kept_by != block.batch_id
        for kept in block.messages():
            if not span.has(kept.received_at):
                continue
            if not kept.body:
                mending.report.totals["erased"] += 1
                continue
            # `max_future` counts from when it was accepted.
            now = block.kept_at if was_replayed else kept.received_at
            arrival = Arrival(
                kind, block.batch_id, kept.number, kept.message_time, queue=block.queue
            )
            yield decode(envelope_of(origin, kept), now), kept.number, arrival


async def _compare(mending: Mending, page: _Page, total: int) -> None:
    connection, star, report = mending.connection, mending.star, mending.report
    entries = [entry for each in entries_of(page.readings.values()).values() for entry in each]
    frozen = await stage(connection, star, list(page.readings), entries, mending.frozen_before)
    for table, key, number in frozen:
        report.leave("frozen", table, key, number)
    retracted = await retracted_among(connection, star, list(page.rejections))
    for number, rejection in page.rejections.items():
        if number not in retracted:
            report.leave(rejection.kind, None, None, number, rejection.reason)
    mentions: set[Mention] = set()
    for number, (reading, _) in page.readings.items():
        if reading.passed_over:
            mentions |= skipped_mentions(star, number, reading.passed_over)

    async def mention(batch: Batch) -> None:
        batch.mentions = mentions

    if mentions:
        await mending.commit([], mention)
    report.totals["messages"] += len(page.readings) + len(page.rejections)
    mending.progress("Reading messages", report.totals["messages"], total)
