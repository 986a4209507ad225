"""Keeps erased members' values out of rejects, those stored and those still to come."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from starfeed.control.batch import Batch
from starfeed.control.erased import erased_among
from starfeed.control.rejects import Reject
from starfeed.formats.interface import Inspection, Member
from starfeed.formats.readers import Readers
from starfeed.model.envelope import QueueOrigin


async def redact(
    batch: Batch,
    readers: Readers,
    rejects: Sequence[Reject],
    suspect: Callable[[bytes], bool] = lambda _: False,
) -> list[Reject]:
    """The same rejects, with a blanked copy in place of each that has an erased member's record.

    Other records in a body stay, unless it can't be taken apart. Then all of it goes, as it does
    if it shows no key but `suspect` says that it is about the member.
    """
    if not rejects or not batch.has_erased:
        return list(rejects)

    def inspections(reject: Reject) -> list[Inspection]:
        envelope = reject.envelope
        if envelope.origin.queue is None or reject.kind != "no_record":
            return [readers.inspect(envelope)]
        # A message without a record may have been meant for another queue.
        origins = map(QueueOrigin, batch.star.queues)
        return [readers.inspect(replace(envelope, origin=origin)) for origin in origins]

    def is_clear(reject: Reject, members: set[Member]) -> bool:
        has_keys = all(key for _, key in members) and reject.kind != "no_record"
        return has_keys and inspections(reject)[0].is_sound

    def redacted(reject: Reject, members: set[Member]) -> Reject:
        if not erased.isdisjoint(members):
            found = next(i for i in inspections(reject) if not erased.isdisjoint(i.members()))
            return _with_body(reject, found.redacted(erased) if found.is_sound else b"")
        if suspect(reject.body) and not is_clear(reject, members):
            return _with_body(reject, b"")
        return reject

    # Only the members are kept: a page of trees would take far more room than its bytes.
    named = [{m for each in inspections(reject) for m in each.members()} for reject in rejects]
    erased = await erased_among(batch, {(t, key) for each in named for t, key in each if key})
    return list(map(redacted, rejects, named))


def _with_body(reject: Reject, body: bytes) -> Reject:
    gone = "its values are" if body else "the whole body is"
    reason = f"it names an erased member, so {gone} gone; a replay shows what is still wrong"
    envelope = replace(reject.envelope, body=body, headers=dict)
    return replace(reject, envelope=envelope, reason=envelope.placed(reason))
