"""Reads kept messages again. Where they now give other records, those replace the old ones."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from starfeed.control.audit import count_unkept
from starfeed.control.batch import Batch
from starfeed.control.messages import Block, measure_span, read_blocks
from starfeed.control.retractions import retracted_among
from starfeed.control.staging import stage, swap_staged
from starfeed.errors import RejectionError
from starfeed.history.entry import entries_of
from starfeed.model.envelope import Arrival, QueueOrigin, Span, new_arrival
from starfeed.model.records import Decoded, Mention, Reading
from starfeed.model.star import Star
from starfeed.model.weight import LIGHT
from starfeed.operations.mend.mending import Mending
from starfeed.operations.mend.report import Report
from starfeed.operations.messages import envelope_of
from starfeed.operations.progress import JointProgress
from starfeed.pipeline.keeping import skipped_mentions
from starfeed.processes import Child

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


async def reprocess(
    mending: Mending, span: Span, queues: Sequence[str], others: Sequence[Child[Report]] = ()
) -> Report:
    """`queues` are this process's share of the span, and `others` have the rest."""
    report, joint = mending.report, JointProgress(mending.progress)
    mending.progress = partial(joint.tell, "own")
    for other in others:
        joint.listen(other.pipe)
    report.totals.update(dict.fromkeys(TOTALS, 0))
    report.totals.update(await count_unkept(mending.connection, mending.star, span))
    await reprocess_share(mending, span, queues)
    joint.finish("own")
    # With no lock held: a waiting `prune` would come between this process and the others.
    for other in others:
        report.include(await other.result())
    return await mending.close(report.totals["messages"])


async def reprocess_share(mending: Mending, span: Span, queues: Sequence[str]) -> Report:
    connection, star = mending.connection, mending.star
    async with mending.running("reprocess"):
        spans = [replace(span, queue=queue) for queue in queues]
        sizes = [await measure_span(connection, star, each) for each in spans]
        total = sum(messages for messages, _ in sizes)
        for own, (_, last_batch_id) in zip(spans, sizes, strict=True):
            # Later batches were read under this model already.
            async for blocks in read_blocks(connection, star, own):
                await _read(mending, own, [b for b in blocks if b.batch_id <= last_batch_id], total)
                if blocks[-1].batch_id > last_batch_id:
                    break
        await mending.mend_touched(swap_staged)
    return mending.report


def bundles(star: Star, span: Span) -> list[list[str]]:
    """The span's queues, with those together that one process must read.

    A key is mended whole, so all queues of its table go together. So do those of a dimension and
    of the parents that it follows, since the order of their mending decides which keys survive.
    """
    if span.queue is not None:
        star.fed_by(span.queue)  # Refuses a name that is not in the model.
        return [[span.queue]]
    found = [{queue} for queue in star.queues]
    for table in star.tables.values():
        parents = [star.dimensions[each.dimension] for each in table.references if each.follows]
        tied = {source.queue for each in (table, *parents) for source in each.sources}
        joined = {queue for bundle in found if bundle & tied for queue in bundle}
        found = [bundle for bundle in found if not bundle & tied] + [joined] * bool(joined)
    return [sorted(bundle) for bundle in found]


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
    is_bounded = span.since or span.until
    for block in blocks:
        origin = QueueOrigin(block.queue)
        kind, was_replayed = origin.kind(star), block.kept_by != block.batch_id
        for kept in block.messages():
            if is_bounded and not span.has(kept.received_at):
                continue
            if not kept.body:
                mending.report.totals["erased"] += 1
                continue
            # `max_future` counts from when it was accepted.
            now = block.kept_at if was_replayed else kept.received_at
            where = block.batch_id, kept.number, kept.message_time
            arrival = new_arrival((kind, *where, None, None, block.queue, None))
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
