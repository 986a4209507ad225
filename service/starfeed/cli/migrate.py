"""`migrate`."""

import shlex
from typing import Annotated

from typer import Option

from starfeed.cli import options as flag
from starfeed.cli.options import configure
from starfeed.cli.output import say, warn
from starfeed.model.star import Star
from starfeed.processes import complete
from starfeed.settings import Settings


def migrate(
    sql: Annotated[bool, Option("--sql", help="Only print the statements.")] = False,
    allow_destructive: Annotated[
        bool, Option("--allow-destructive", help="Drop tables and columns if the model says so.")
    ] = False,
    database_url: flag.DatabaseUrl = None,
    amqp_url: flag.AmqpUrl = None,
    model: flag.Model = None,
    key_range: flag.KeyRange = None,
) -> None:
    """Bring the database and the queues up to this release and this model."""
    settings, star = configure(
        database_url=database_url, amqp_url=amqp_url, model=model, key_range=key_range
    )
    complete(_print_sql(settings, star) if sql else _migrate(settings, star, allow_destructive))


async def _print_sql(settings: Settings, star: Star) -> None:
    from starfeed.postgres.connection import connected, require_zone
    from starfeed.schema.migration import plan_migration

    async with connected(settings.database) as connection:
        await require_zone(connection, star.file.warehouse.timezone)
        evolution = await plan_migration(connection, star, settings.key_range)
    for loss in evolution.losses:
        say(f"-- Needs --allow-destructive: {loss}")
    for statement in evolution.statements:
        print(f"{statement};\n")
    for each in evolution.converted:
        say(f"-- Then starfeed converts {each.table.table}.{each.name} in the change log.")
    for dimension in evolution.rebuilt:
        say(f"-- Then starfeed rebuilds {dimension.table} from the change log.")
    for table in evolution.repointed:
        say(f"-- Then starfeed recomputes the keys in {table.table}.")
    if not evolution.statements:
        say("-- The database is up to date.")


async def _migrate(settings: Settings, star: Star, allow_destructive: bool) -> None:
    from starfeed.operations.migrate import migrate
    from starfeed.postgres.connection import connected

    async with connected(settings.database) as connection:
        evolution = await migrate(
            connection, star, settings.key_range, allow_destructive, on_wait=warn
        )
    for dimension in evolution.rebuilt if evolution else ():
        say(f"Rebuilt {dimension.table} from the change log.")
    say("Migrated the database." if evolution else "The database is up to date.")
    if stale := evolution.stale_queues if evolution else ():
        say("This model reads messages differently. To give the past its values, run:")
        flags = [[]] if len(stale) == len(star.queues) else [["--queue", name] for name in stale]
        for each in flags:
            say(f"  {shlex.join(['starfeed', 'reprocess', *each])}")
    if not star.queues:
        return
    if not (settings.amqp_url or settings.amqp_url_file):
        say("STARFEED_AMQP_URL is not set, so the queues are left for `starfeed run` to declare.")
        return
    from starfeed.broker import client as broker
    from starfeed.broker.queues import declare

    async with broker.connected(settings.amqp) as client:
        for queue, spec in star.queues.items():
            await declare(client, queue, spec)
    say(f"The queues are ready: {', '.join(star.queues)}.")
