"""Keeps erased members' values out of rejects, those stored and those still to come."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from starfeed.control.batch import Batch
from starfeed.control.erased import erased_among
from starfeed.control.rejects import Reject
from starfeed.formats.body.labels import properties_of
from starfeed.formats.interface import Inspection, Member
from starfeed.formats.readers import Readers
from starfeed.model.envelope import REDACTED, Label, QueueOrigin


async def redact(
    batch: Batch,
    readers: Readers,
    rejects: Sequence[Reject],
    suspect: Callable[[str], bool] = lambda _: False,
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

    def survey(reject: Reject) -> tuple[set[Member], bool]:
        """Its members, and whether it must go for want of a key that would clear it."""
        first, *others = inspections(reject)
        members = {member for each in (first, *others) for member in each.members()}
        has_keys = all(key for _, key in members) and reject.kind != "no_record"
        is_clear = has_keys and first.is_sound
        return members, not is_clear and any(suspect(each.text) for each in (first, *others))

    def redacted(reject: Reject, members: set[Member], is_suspect: bool) -> Reject:
        if not erased.isdisjoint(members):
            found = next(i for i in inspections(reject) if not erased.isdisjoint(i.members()))
            if not found.is_sound:
                return _with_body(reject, b"", {})
            properties = found.properties(erased)
            return _with_body(reject, found.redacted(erased), properties)
        return _with_body(reject, b"", {}) if is_suspect else reject

    # Only the members are kept: a page of trees would take far more room than its bytes.
    surveys = []
    for reject in rejects:
        surveys.append(survey(reject))
        await asyncio.sleep(0)  # A small body may unpack to a large one.
    named = {(table, key) for members, _ in surveys for table, key in members if key}
    erased = await erased_among(batch, named)
    return [redacted(reject, *found) for reject, found in zip(rejects, surveys, strict=True)]


def _with_body(reject: Reject, body: bytes, properties: dict[str, Any]) -> Reject:
    gone = "its values are" if body else "the whole body is"
    reason = f"it names an erased member, so {gone} gone; a replay shows what is still wrong"
    headers = properties | properties_of(body) | {REDACTED: True}
    envelope = replace(reject.envelope, body=body, headers=headers.copy, label=Label.of(headers))
    return replace(reject, envelope=envelope, reason=envelope.placed(reason))
