"""Applies a batch's changes to one dimension."""

from collections.abc import Sequence

from starfeed.control.batch import Batch
from starfeed.control.log import forget_changes, read_last, read_logs, write_changes
from starfeed.history.order import append, merge
from starfeed.history.plan import Plan, given
from starfeed.model.records import IMPLIED, Key, Record
from starfeed.model.star import Dimension
from starfeed.star.dimensions import write_plan
from starfeed.star.versions import read_current, read_versions

# By member: its key, its whole log, and the part of that which is new.
Refolds = dict[str, tuple[Key, Sequence[Record], Sequence[Record]]]


async def apply_changes(batch: Batch, dimension: Dimension, records: Sequence[Record]) -> None:
    by_member: dict[str, list[Record]] = {}
    for record in records:
        by_member.setdefault(record.member, []).append(record)
    last = await read_last(batch, dimension, list(by_member))
    new: list[Record] = []
    in_order: list[list[Record]] = []
    had_log: list[bool] = []
    disordered: dict[str, list[Record]] = {}
    for changes, (last_at, erased) in zip(by_member.values(), last, strict=True):
        if erased:
            for change in changes:
                change.values = {}
        # A replay goes back among later arrivals, so it needs the whole log as late changes do.
        if changes[0].batch_id == batch.batch_id and append(changes, last_at):
            in_order.append(changes)
            had_log.append(last_at is not None)
            new += changes
        else:
            disordered[changes[0].member] = changes
    plan = Plan(dimension)
    refolds = await _merge(batch, plan, disordered, new) if disordered else {}
    await write_changes(batch, dimension, new)

    await batch.lock_tables()
    ended: dict[str, list[Record]] = {}
    current = await read_current(batch, dimension, [changes[0].key for changes in in_order])
    for changes, version, is_known in zip(in_order, current, had_log, strict=True):
        # An open row holds all that the fold knew. A closed one may not.
        if not is_known or (version is not None and not version.inferred):
            plan.extend(changes[0].key, version, changes)
        else:
            ended[changes[0].member] = changes
    if ended:
        logs = await read_logs(batch.connection, batch.star, dimension, list(ended))
        refolds |= {member: (added[0].key, logs[member], added) for member, added in ended.items()}
    await _finish(batch, plan, refolds)


async def _merge(
    batch: Batch, plan: Plan, changes: dict[str, list[Record]], new: list[Record]
) -> Refolds:
    """Places changes in their members' logs, and adds to `new` what must be written there."""
    logs = await read_logs(batch.connection, batch.star, plan.dimension, list(changes))
    refolds: Refolds = {}
    rewritten = []
    for member, arrived in changes.items():
        old = logs[member]
        log, added, moved = merge(old, arrived)
        plan.counts["unchanged"] += given(arrived) - given(added)
        latest = old[-1].at if old else None
        for change in added:
            if change.arrival == IMPLIED:
                continue
            if latest is not None and change.at < latest:
                plan.counts["late"] += 1
            else:
                latest = change.at
        if added:
            refolds[member] = arrived[0].key, log, added
        if moved:
            rewritten.append(member)
        new += log if moved else added
    await forget_changes(batch, plan.dimension, rewritten)
    return refolds


async def refold(batch: Batch, dimension: Dimension, keys: dict[str, Key]) -> None:
    """Makes these members' versions what their logs give under the batch's model."""
    logs = await read_logs(batch.connection, batch.star, dimension, list(keys))
    await _finish(batch, Plan(dimension), {m: (key, logs[m], ()) for m, key in keys.items()})


async def _finish(batch: Batch, plan: Plan, refolds: Refolds) -> None:
    if refolds:
        keys = [key for key, _, _ in refolds.values()]
        versions = await read_versions(batch.connection, batch.star, plan.dimension, keys)
        for (key, log, added), stored in zip(refolds.values(), versions, strict=True):
            plan.refold(key, stored, log, added)
    await write_plan(batch, plan)
