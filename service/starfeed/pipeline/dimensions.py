"""Folds members, writes their versions, and then those of the children that follow them."""

from collections.abc import Sequence

from starfeed.control.batch import Batch
from starfeed.history.placing import Placed
from starfeed.history.plan import Plan, Span
from starfeed.model.records import RefusedKeysError
from starfeed.model.star import Dimension
from starfeed.model.weight import LIGHT, row_weight
from starfeed.pipeline.log import revisit_logs
from starfeed.pipeline.members import gather
from starfeed.star.dimensions import write_plan
from starfeed.star.follow import affected_children


async def apply_to_dimension(
    batch: Batch,
    dimension: Dimension,
    page: Sequence[Placed],
    max_weight: int,
    with_children: bool = True,
) -> None:
    await batch.lock_tables()
    async for members in gather(batch.connection, batch.star, dimension, page, max_weight):
        plan = Plan(dimension)
        for placed, stored, splits in members:
            plan.add(placed, stored, splits)
        if plan.refusals:
            raise RefusedKeysError(dimension.table, plan.refusals)
        await write_plan(batch, plan)
        if plan.spans and with_children:
            await _follow(batch, dimension, plan.spans, max_weight)


async def _follow(batch: Batch, parent: Dimension, spans: Sequence[Span], max_weight: int) -> None:
    for child, reference in batch.star.following(parent):
        size = LIGHT // (4 * row_weight(child))
        async for since in affected_children(batch, child, reference, spans, size):
            async for page in revisit_logs(batch, child, since, max_weight):
                await apply_to_dimension(batch, child, page, max_weight)
