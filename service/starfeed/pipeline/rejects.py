"""Makes etl.reject hold those of a batch's envelopes that were rejected, each once."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import blake2b

from starfeed.control.batch import Batch
from starfeed.control.rejects import (
    Reject,
    add_rejects,
    known_fingerprints,
    remove_rejects,
    update_rejects,
)
from starfeed.errors import RejectionError
from starfeed.formats.readers import Readers
from starfeed.model.envelope import Arrival, Envelope
from starfeed.pipeline.redaction import redact


async def store_rejects(
    batch: Batch,
    readers: Readers,
    admitted: Sequence[Envelope],
    rejected: Sequence[tuple[Envelope, Arrival, RejectionError]],
    is_correction: bool,
) -> tuple[list[Reject], int]:
    """Gives the rejects, and how many of them had been stored by an earlier batch."""
    rejects = [
        Reject(_with_bytes(envelope), arrival, error.kind, envelope.placed(error.reason))
        for envelope, arrival, error in rejected
    ]
    rejects = await redact(batch, readers, rejects)
    replayed = {each.envelope.reject_id: each for each in rejects if each.envelope.reject_id}
    loaded = [e.reject_id for e in admitted if e.reject_id and e.reject_id not in replayed]
    await remove_rejects(batch, loaded)
    # A correction that fails says nothing about the stored body.
    await update_rejects(batch, [] if is_correction else list(replayed.values()))

    fresh = [each for each in rejects if not each.envelope.reject_id]
    again = [each.envelope.fingerprint for each in fresh if each.envelope.may_repeat]
    known = await known_fingerprints(batch, [each for each in again if each])
    new = [r for r in fresh if not (r.envelope.may_repeat and r.envelope.fingerprint in known)]
    await add_rejects(batch, new)
    return rejects, len(fresh) - len(new)


def _with_bytes(envelope: Envelope) -> Envelope:
    """A load's row is known by its place and its bytes, so a second run stores it no more."""
    origin = envelope.origin
    if origin.queue is not None:
        return envelope
    body = bytes(envelope.body)
    place = f"{origin.read_for}{envelope.line}{origin.options.at}".encode()
    return replace(envelope, body=body, fingerprint=blake2b(place + body, digest_size=8).digest())
