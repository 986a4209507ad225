"""How tests run the mending commands in this process."""

import asyncio

import zstandard

from starfeed.model.envelope import MESSAGES_A_BATCH, Span
from starfeed.operations.erase import erase
from starfeed.operations.mend import choices
from starfeed.operations.mend.bundles import bundles
from starfeed.operations.mend.mending import Mending
from starfeed.operations.mend.prune import prune
from starfeed.operations.mend.reprocess import reprocess, reprocess_share
from starfeed.operations.mend.retract import retract, undo
from starfeed.postgres.connection import connected
from starfeed.settings import Settings


def _mending(warehouse, dry_run=False):
    return Mending(warehouse.connection, warehouse.star, Settings(), dry_run)


async def reprocessed_side_by_side(warehouse):
    """Each bundle of queues on a connection of its own, as each process has. Gives the reports."""

    async def take_share(queues):
        async with connected(warehouse.url) as connection:
            mending = Mending(connection, warehouse.star, Settings())
            return await reprocess_share(mending, Span(), queues)

    return await asyncio.gather(*map(take_share, reversed(bundles(warehouse.star, []))))


async def reprocessed(warehouse, dry_run=False, **span):
    return await reprocess(_mending(warehouse, dry_run), Span(**span))


async def retracted(warehouse, choice):
    """`choice` may be the numbers of messages."""
    choice = choices.Messages(tuple(choice)) if isinstance(choice, list) else choice
    return await retract(_mending(warehouse), choice)


async def undone(warehouse, report):
    return await undo(_mending(warehouse), report.retraction_id)


async def pruned(warehouse, before):
    return await prune(_mending(warehouse), before)


async def erased(warehouse, name, *key, **options):
    star = warehouse.star
    dimension = star.dimension(name)
    return await erase(warehouse.connection, star, Settings(), dimension, key, print, **options)


async def numbered(warehouse, *messages, **properties):
    """Loads the messages, and gives the number of each."""
    numbers = [0] * len(messages)
    for queue in dict.fromkeys(queue for queue, *_ in messages):
        own = [n for n, each in enumerate(messages) if each[0] == queue]
        batch = await warehouse.load(*(messages[n] for n in own), **properties)
        for place, n in enumerate(own, 1):
            numbers[n] = batch.batch_id * MESSAGES_A_BATCH + place
    return numbers


async def _tables(warehouse, *schemas):
    sql = """SELECT format('%I.%I', schemaname, tablename) FROM pg_tables
             WHERE schemaname = ANY($1) ORDER BY 1"""
    return [table for (table,) in await warehouse.rows(sql, schemas)]


async def all_rows(warehouse, *schemas):
    """Of the star, by default, with keys and batch ids."""
    return {
        table: await warehouse.rows(f"SELECT t::text FROM {table} AS t ORDER BY 1")
        for table in await _tables(warehouse, *(schemas or ["dw"]))
        if table != "dw.freshness"
    }


async def emptied(warehouse):
    """Far quicker than to make the tables again. Unknown members stay."""
    statements = ["UPDATE etl.model SET frozen_before = NULL"]
    for table in await _tables(warehouse, "dw", "etl"):
        if table.startswith("dw.dim_") and table != "dw.dim_date":
            statements.append(f"DELETE FROM {table} WHERE {table.removeprefix('dw.dim_')}_key <> 0")
        elif table not in ("dw.dim_date", "etl.model", "etl.starfeed_version", "etl.batch"):
            statements.append(f"DELETE FROM {table}")
    await warehouse.connection.execute(";".join(statements))


async def found(warehouse, values):
    """Where any of the values is: in a row, a reject, a kept message, or the planner's samples."""
    texts = {
        table: " ".join(text for (text,) in rows)
        for table, rows in (await all_rows(warehouse, "dw", "etl")).items()
    }
    statistics = "SELECT s::text FROM pg_stats AS s WHERE schemaname IN ('dw', 'etl')"
    texts["statistics"] = " ".join(text for (text,) in await warehouse.rows(statistics))
    bodies = [body for (body,) in await warehouse.rows("SELECT body FROM etl.reject")]
    blocks = await warehouse.rows("SELECT data FROM etl.message_block")
    kept = [zstandard.decompress(data) for (data,) in blocks]
    for place, some in (("bodies", bodies), ("kept", kept)):
        texts[place] = b" ".join(some).replace(b"\0", b"").decode(errors="replace")
    return {(place, value) for place, text in texts.items() for value in values if value in text}
