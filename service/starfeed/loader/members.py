"""Applies a batch's changes to one dimension."""

from collections.abc import Sequence

from starfeed.model.records import IMPLIED, Key, Record
from starfeed.model.star import Dimension
from starfeed.scd.placing import append, merge
from starfeed.scd.plan import Plan, given
from starfeed.warehouse.changes import forget_changes, read_logs, write_changes
from starfeed.warehouse.dimensions import write_plan
from starfeed.warehouse.transaction import Transaction
from starfeed.warehouse.versions import read_latest, read_versions


async def apply_changes(
    batch: Transaction, dimension: Dimension, records: Sequence[Record]
) -> None:
    by_member: dict[str, list[Record]] = {}
    for record in records:
        by_member.setdefault(record.member, []).append(record)
    keys = {member: changes[0].key for member, changes in by_member.items()}
    latest = await read_latest(batch.connection, batch.star, dimension, keys)
    plan = Plan(dimension)
    logged: list[Record] = []
    disordered: dict[str, Key] = {}
    for changes, (change_at, version, erased) in zip(by_member.values(), latest, strict=True):
        first = changes[0]
        if erased:
            for change in changes:
                change.values = {}
        # An open row holds all that the fold knew. A closed one may not, and a replay goes
        # back among later arrivals, so those read the whole log as late changes do.
        can_continue = change_at is None or (version is not None and not version.inferred)
        if can_continue and first.batch_id == batch.batch_id and append(changes, change_at):
            plan.extend(first.key, version, changes)
            logged += changes
        else:
            disordered[first.member] = first.key
    if disordered:
        logged += await _merge(batch, plan, disordered, by_member)
    await write_changes(batch, dimension, logged)
    await write_plan(batch, plan)


async def _merge(
    batch: Transaction, plan: Plan, keys: dict[str, Key], changes: dict[str, list[Record]]
) -> list[Record]:
    """Plans members from their whole logs, and gives the changes to write to the log."""
    dimension = plan.dimension
    logs = await read_logs(batch.connection, batch.star, dimension, list(keys))
    versions = await read_versions(batch.connection, batch.star, dimension, list(keys.values()))
    logged, rewritten = [], []
    for (member, key), stored in zip(keys.items(), versions, strict=True):
        old = logs[member]
        log, added, moved = merge(old, changes[member])
        plan.counts["unchanged"] += given(changes[member]) - given(added)
        latest = old[-1].at if old else None
        for change in added:
            if change.arrival == IMPLIED:
                continue
            if latest is not None and change.at < latest:
                plan.counts["late"] += 1
            else:
                latest = change.at
        if added:
            plan.refold(key, stored, log, added)
        if moved:
            rewritten.append(member)
        logged += log if moved else added
    await forget_changes(batch, dimension, rewritten)
    return logged


async def refold(batch: Transaction, dimension: Dimension, keys: dict[str, Key]) -> None:
    """Makes these members' versions what their logs give under the batch's model."""
    logs = await read_logs(batch.connection, batch.star, dimension, list(keys))
    versions = await read_versions(batch.connection, batch.star, dimension, list(keys.values()))
    plan = Plan(dimension)
    for (member, key), stored in zip(keys.items(), versions, strict=True):
        plan.refold(key, stored, logs[member], ())
    await write_plan(batch, plan)
