"""Reads kept messages again. Where they now give other records, those replace the old ones."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import chain

from starfeed.control.audit import count_unkept
from starfeed.control.batch import Batch
from starfeed.control.messages import Block, measure_span, read_blocks, tables_fed
from starfeed.control.retractions import retracted_among
from starfeed.control.staging import stage, swap_staged
from starfeed.errors import RejectionError
from starfeed.history.entry import entries_of
from starfeed.model.envelope import Arrival, Envelope, QueueOrigin, Span, new_arrival
from starfeed.model.records import Decoded, Mention, Reading
from starfeed.model.weight import LIGHT
from starfeed.operations.mend.bundles import bundles
from starfeed.operations.mend.mending import Mending
from starfeed.operations.mend.report import Report
from starfeed.operations.messages import envelope_of
from starfeed.operations.progress import JointProgress
from starfeed.pipeline.heavy import heavy_work
from starfeed.pipeline.keeping import skipped_mentions
from starfeed.processes import Child, deal

TOTALS = ("messages", "records", "erased", "not_kept", "loads")
_PAGE_MESSAGES = 2000
# Messages read between turns of the event loop, in which the page before is compared.
_SLICE = 16


@dataclass
class _Page:
    readings: dict[int, tuple[Reading, Arrival]] = field(default_factory=dict)  # by message
    rejections: dict[int, RejectionError] = field(default_factory=dict)
    weight: int = 0

    def add(self, decoded: Decoded, arrival: Arrival) -> bool:
        """True once it is full."""
        number = arrival.message_number
        assert number is not None
        if type(decoded) is Reading:
            self.readings[number] = decoded, arrival
            self.weight += decoded.weight
        else:
            assert isinstance(decoded, RejectionError)
            self.rejections[number] = decoded
        return self.weight >= LIGHT or len(self.readings) + len(self.rejections) >= _PAGE_MESSAGES


async def reprocess(mending: Mending, span: Span, others: Sequence[Child[Report]] = ()) -> Report:
    """`others` each wait to be sent their queues, for `reprocess_share`."""
    connection, star, report = mending.connection, mending.star, mending.report
    if span.queue is not None:
        star.fed_by(span.queue)  # Refuses a name that is not in the model.
    fed = await tables_fed(connection, star, span) if others else []
    jobs = bundles(star, fed) if span.queue is None else [[span.queue]]
    own, *shares = ([*chain(*share)] for share in deal(jobs, 1 + len(others)))
    joint = JointProgress(mending.progress)
    mending.progress = partial(joint.tell, "own")
    for other, share in zip(others, shares, strict=True):
        with suppress(OSError):  # If it has died, its result says so.
            other.pipe.send(share)
        joint.listen(other.pipe)
    report.totals.update(dict.fromkeys(TOTALS, 0))
    report.totals.update(await count_unkept(connection, star, span))
    await reprocess_share(mending, span, own)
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


async def _read(mending: Mending, span: Span, blocks: Sequence[Block], total: int) -> None:
    page, comparing = _Page(), None
    decode_if_light = mending.readers.decode_if_light
    try:
        for count, (envelope, now, arrival) in enumerate(_envelopes(mending, span, blocks)):
            if (decoded := decode_if_light(envelope, now)) is None:
                await comparing if comparing else None
                async with heavy_work(mending.connection):
                    await _compare_alone(mending, envelope, now, arrival, total)
            elif page.add(decoded, arrival):
                await comparing if comparing else None
                page, comparing = _Page(), asyncio.create_task(_compare(mending, page, total))
            if not count % _SLICE:
                await asyncio.sleep(0)
    finally:
        await comparing if comparing else None
    await _compare(mending, page, total)


def _envelopes(
    mending: Mending, span: Span, blocks: Sequence[Block]
) -> Iterator[tuple[Envelope, datetime, Arrival]]:
    """Each with the time at which it was accepted, from which `max_future` counts."""
    is_bounded = span.since or span.until
    for block in blocks:
        origin = QueueOrigin(block.queue)
        kind, was_replayed = origin.kind(mending.star), block.kept_by != block.batch_id
        for kept in block.messages():
            if is_bounded and not span.has(kept.received_at):
                continue
            if not kept.body:
                mending.report.totals["erased"] += 1
                continue
            where = block.batch_id, kept.number, kept.message_time
            yield (
                envelope_of(origin, kept),
                block.kept_at if was_replayed else kept.received_at,
                new_arrival((kind, *where, None, None, block.queue, None)),
            )


async def _compare_alone(
    mending: Mending, envelope: Envelope, now: datetime, arrival: Arrival, total: int
) -> None:
    page = _Page()
    page.add(mending.readers.decode(envelope, now), arrival)
    await _compare(mending, page, total)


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
