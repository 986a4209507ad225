"""Takes records out of the log as if they had never arrived, or puts them back."""

from starfeed.control import retractions
from starfeed.control.batch import Batch
from starfeed.control.staging import touch_covered
from starfeed.errors import StarfeedError
from starfeed.operations.extracts import sweep
from starfeed.operations.mend.choices import Choice
from starfeed.operations.mend.mending import Mending
from starfeed.operations.mend.report import Report

_PAGE_ENVELOPES = 10_000


async def retract(mending: Mending, choice: Choice) -> Report:
    connection, star = mending.connection, mending.star
    async with mending.running("retract"):
        mending.progress("Finding records", 0, None)
        async with connection.transaction(isolation="read_committed"):
            retraction_id = await retractions.open_retraction(connection, star, str(choice))
            await choice.cover(connection, star, retraction_id)
            if not await retractions.covered_batches(connection, star, retraction_id, -1, 1):
                raise StarfeedError(
                    f"{choice} chooses no record; `history`, `messages list` and `status` show "
                    "what there is"
                )
        mending.report.retraction_id = None if mending.dry_run else retraction_id
        return await _carry_out(mending, retraction_id)


async def undo(mending: Mending, retraction_id: int) -> Report:
    async with mending.running("retract"):
        if not await retractions.begin_undo(mending.connection, mending.star, retraction_id):
            raise StarfeedError(f"there is no retraction {retraction_id}; see `retract --list`")
        mending.report.retraction_id = retraction_id
        return await _carry_out(mending, retraction_id)


async def _carry_out(mending: Mending, retraction_id: int) -> Report:
    connection, star, after = mending.connection, mending.star, -1

    async def wait(_: Batch) -> None:
        """For a `reprocess` in mid-transaction, which has yet to hear of this retraction."""

    await mending.commit(star.tables.values(), wait)
    while batch_ids := await retractions.covered_batches(
        connection, star, retraction_id, after, _PAGE_ENVELOPES
    ):
        for table, key, number, obstacle in await touch_covered(
            connection, star, retraction_id, batch_ids, mending.frozen_before
        ):
            mending.report.leave(obstacle, table, key, number)
        after = batch_ids[-1]
    await mending.mend_touched()
    if not mending.dry_run:  # An undo may have made a full extract count again.
        async for batch in sweep(connection, star, "retract"):
            mending.report.add(batch.counts)
    if mending.report.left.keys() <= {"frozen", "upgraded"}:  # A refusal may yet be mended.
        await retractions.finish_retraction(connection, star, retraction_id)
    return mending.report
