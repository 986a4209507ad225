"""Keeps a batch's messages, and sees that none which is about an erased member has a body."""

import json
from collections.abc import Iterable, Sequence
from datetime import timedelta
from itertools import groupby

from starfeed.control.batch import Batch
from starfeed.control.erased import erased_columns
from starfeed.control.mentions import add_mentions
from starfeed.control.messages import add_block, erase_messages
from starfeed.formats.readers import Readers
from starfeed.model.envelope import Arrival, Envelope
from starfeed.model.properties import as_stored
from starfeed.model.records import Mention, Sighting
from starfeed.model.star import Star
from starfeed.pipeline.redaction import redact_stored


def skipped_mentions(star: Star, number: int, sightings: Iterable[Sighting]) -> set[Mention]:
    return {
        (number, each)
        for subject, pointers in sightings
        for each in (subject, *(pointer.target(star) for pointer in pointers))
    }


async def keep(batch: Batch, accepted: Sequence[tuple[Envelope, Arrival]]) -> None:
    """Those that were applied. A reject is kept among the rejects, until it is replayed."""
    await _find_erased(batch)
    erased = batch.erased_messages  # which never reach the disk
    # A worker's are all of one queue and one batch, and a replay's may be of many.
    for (queue, _), group in groupby(
        accepted, lambda each: (each[0].origin.queue, each[1].batch_id)
    ):
        if queue is None or batch.star.retention(queue) == timedelta(0):
            continue
        messages = [
            (number, e.received_at, arrival.message_time, "", b"", b"")
            if number in erased
            else (
                number,
                e.received_at,
                arrival.message_time,
                e.routing_key,
                e.header_frame or _json(e),
                e.body,
            )
            for e, arrival in group
            if (number := arrival.message_number)  # A reject of release 0.1 has none.
        ]
        if messages:
            await add_block(batch, queue, messages)


def _json(envelope: Envelope) -> bytes:
    return json.dumps(as_stored(envelope.headers())).encode()


async def _find_erased(batch: Batch) -> None:
    erased = await erased_columns(batch, {subject for _, subject in batch.mentions})
    batch.erased_messages.update(number for number, each in batch.mentions if each in erased)


async def close_erasure(batch: Batch, readers: Readers) -> int:
    """The last step of a batch that edits the log. Gives how many kept messages lost a body."""
    await add_mentions(batch, batch.mentions)
    await _find_erased(batch)
    if batch.has_erased_facts:
        await redact_stored(batch, readers)
    return await erase_messages(batch, batch.erased_messages)
