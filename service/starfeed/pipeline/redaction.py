"""Keeps erased members' values out of rejects, those stored and those still to come."""

from collections.abc import Callable, Sequence

from starfeed.control.batch import Batch
from starfeed.control.erased import erased_among, is_any_erased
from starfeed.control.rejects import Reject
from starfeed.formats.readers import Rereader
from starfeed.formats.xml.redaction import Body, Mention

_KEPT_PROPERTIES = ("source", "line", "row", "format", "tables", "extract")


async def scrub(
    batch: Batch,
    rereader: Rereader,
    rejects: Sequence[Reject],
    suspect: Callable[[bytes], bool] = lambda _: False,
) -> list[Reject]:
    """Blanks the rejects that hold an erased member's record, and gives those that it changed.

    Other records in a body stay, unless it can't be taken apart. Then all of it goes, as it does
    if it shows no key but `suspect` says that it is about the member.
    """
    if not rejects or not await is_any_erased(batch):
        return []

    def bodies(reject: Reject) -> list[Body]:
        # A message without a record may have been meant for another queue.
        astray = reject.queue and reject.kind == "no_record"
        queues = list(batch.star.queues) if astray else [reject.queue]
        return [Body(rereader, queue, reject.properties, reject.body) for queue in queues]

    def is_clear(reject: Reject, mentioned: set[Mention]) -> bool:
        has_keys = all(member for _, member in mentioned) and reject.kind != "no_record"
        return has_keys and bodies(reject)[0].is_sound

    # Only the mentions are kept: a page of trees would take far more room than its bytes.
    mentions = [{pair for body in bodies(r) for pair in body.mentions()} for r in rejects]
    named = {(name, member) for each in mentions for name, member in each if member}
    erased = await erased_among(batch, named)
    changed = []
    for reject, mentioned in zip(rejects, mentions, strict=True):
        if not erased.isdisjoint(mentioned):
            body = next(each for each in bodies(reject) if not erased.isdisjoint(each.mentions()))
            blanked = body.blanked(erased) if body.is_sound else b""
        elif suspect(reject.body) and not is_clear(reject, mentioned):
            blanked = b""
        else:
            continue
        if (reason := _reason(reject, blanked)) != reject.reason or blanked != reject.body:
            reject.body, reject.reason = blanked, reason
            reject.properties = {
                k: v for k, v in reject.properties.items() if k in _KEPT_PROPERTIES
            }
            changed.append(reject)
    return changed


def _reason(reject: Reject, body: bytes) -> str:
    place = "" if reject.queue else reject.reason.partition(": ")[0] + ": "
    gone = "its values are" if body else "the whole body is"
    return f"{place}it names an erased member, so {gone} gone; a replay shows what is still wrong"
