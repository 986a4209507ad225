"""Brings a database up to this release and this model, in one transaction."""

from collections.abc import Callable
from functools import partial

from starfeed.control.batch import Batch, transaction
from starfeed.control.erased import resample
from starfeed.control.log import SHELVES, whole_logs
from starfeed.control.stored import read_stored
from starfeed.errors import ConfigError
from starfeed.formats.readers import Readers
from starfeed.history.facts import fold_fact, lacking
from starfeed.model.star import Fact, Star, Table
from starfeed.pipeline.erasure import erase_stored, note_pointers
from starfeed.pipeline.keeping import close_erasure
from starfeed.pipeline.rebuild import rebuild
from starfeed.postgres.connection import Connection, require_zone
from starfeed.postgres.contention import Attempt, without_blocking
from starfeed.postgres.locks import lock_id
from starfeed.schema.evolution import Evolution
from starfeed.schema.footprint import footprint
from starfeed.schema.migration import execute, plan_migration
from starfeed.schema.retyping import convert_logged
from starfeed.settings import KeyRange, read_settings
from starfeed.star.facts import measure_rows
from starfeed.star.lookup import add_unknown_member
from starfeed.star.repoint import drop_unknown_member, repoint_all, reset_placeholders


async def migrate(
    connection: Connection,
    star: Star,
    key_range: KeyRange | None = None,
    allow_destructive: bool = False,
    only_if_empty: bool = False,
    on_wait: Callable[[str], None] = lambda _: None,
) -> Evolution | None:
    """Gives what was done, or None if there was nothing to do.

    `on_wait` is told who is in the way, for as long as the locks can't be had.
    """
    plan = partial(_plan, connection, star, key_range, allow_destructive)

    async def work(attempt: Attempt) -> Evolution | None:
        # Keeps other migrations, and nobody else, away from what the plan reads.
        await attempt.lock_key(lock_id(star, "migration"))
        if only_if_empty and await read_stored(connection, star):
            return None
        evolution = await plan()
        if not evolution.statements:
            return None
        # Every lock comes before any work, so that giving way never throws work away.
        tables = await footprint(connection, star, evolution)
        await attempt.lock(lock_id(star, "schema"), tables)
        if tables:
            evolution = await plan()  # Batches have committed since, and used up keys.
        await _apply(connection, star, evolution)
        return evolution

    await require_zone(connection, star.file.warehouse.timezone)
    return await without_blocking(connection, work, on_wait)


async def _plan(
    connection: Connection, star: Star, key_range: KeyRange | None, allow_destructive: bool
) -> Evolution:
    evolution = await plan_migration(connection, star, key_range)
    if evolution.losses and not allow_destructive:
        raise ConfigError(
            f"this model would {'; '.join(evolution.losses)}; "
            "check that it is the right model, and pass --allow-destructive if so"
        )
    return evolution


async def _apply(connection: Connection, star: Star, evolution: Evolution) -> None:
    last = [each for each in evolution.statements if each in evolution.foreign_keys]
    await execute(connection, [each for each in evolution.statements if each not in last])
    await connection.reload_schema_state()  # prepared statements hold the old types
    for retyping in evolution.converted:
        await convert_logged(connection, star, retyping)
    await _move_rows(connection, star, evolution)
    # PostgreSQL won't alter a table that has checks pending.
    await execute(connection, ["SET CONSTRAINTS ALL IMMEDIATE", *last])


async def _move_rows(connection: Connection, star: Star, evolution: Evolution) -> None:
    tables = [*evolution.rebuilt, *evolution.repointed, *evolution.personal]
    optional = {r.dimension for t in star.tables.values() for r in t.references if r.optional}
    if not (optional or tables or evolution.losses):
        return
    async with transaction(connection, star, "migrate", claim=None) as batch:
        for dimension in star.dimensions.values():
            if dimension.name in optional:
                await add_unknown_member(batch, dimension)
        for dimension in star.dimensions.values():
            if dimension in evolution.rebuilt:
                async for logs in whole_logs(connection, star, dimension):
                    await rebuild(batch, dimension, logs)
                await reset_placeholders(batch, dimension)
        for fact in star.facts.values():
            if fact in evolution.rebuilt:
                await _rebuild_facts(batch, fact)
        # A rebuild writes rows' keys, but not those of its inferred members.
        for table in star.tables.values():
            if table in evolution.repointed or table in evolution.rebuilt:
                await repoint_all(batch, table)
        for dimension in star.dimensions.values():
            if dimension.name not in optional:
                await drop_unknown_member(batch, dimension)
        for table in evolution.personal:
            await _erase_personal(batch, table)
        await close_erasure(batch, Readers(star, read_settings()))


async def _erase_personal(batch: Batch, fact: Table) -> None:
    """Members may have been erased before these columns were called personal."""
    for shelf in SHELVES:
        async for logs in whole_logs(batch.connection, batch.star, fact, shelf):
            await note_pointers(batch, fact, [entry for log in logs.values() for entry in log])
            await erase_stored(batch, fact, list(logs))
    if batch.has_erased:
        batch.has_erased_facts = True
        await resample(batch.connection, batch.star, [fact])


async def _rebuild_facts(batch: Batch, fact: Fact) -> None:
    async for logs in whole_logs(batch.connection, batch.star, fact):
        folded = [fold_fact(fact, log) for log in logs.values()]
        waiting = [each for each in folded if not each.deleted and lacking(fact, each)]
        sizes = await measure_rows(batch, fact, [record.key for record in waiting])
        for record, (rows, _) in zip(waiting, sizes, strict=True):
            if rows:
                raise ConfigError(
                    f"{fact.name} {record.business_key[:80]} would lose its rows, since it has no "
                    f"{', '.join(lacking(fact, record))}; nothing was changed, so set "
                    "required = false or a default on that, or send the values first"
                )
        await rebuild(batch, fact, logs)
