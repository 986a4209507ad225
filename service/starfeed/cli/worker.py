"""`run`, `migrate` and `publish`."""

import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from starfeed.cli import options as flag
from starfeed.cli import sender as message
from starfeed.cli.options import complete, configure, read_file
from starfeed.cli.output import say, warn
from starfeed.errors import ConfigError
from starfeed.model.star import Star
from starfeed.settings import Settings


def run(
    queue: Annotated[list[str] | None, Option(help="Only this queue. Repeatable.")] = None,
    drain: Annotated[bool, Option("--drain", help="Exit once the queues are empty.")] = False,
    database_url: flag.DatabaseUrl = None,
    amqp_url: flag.AmqpUrl = None,
    model: flag.Model = None,
    metrics_address: flag.MetricsAddress = None,
    batch_size: flag.BatchSize = None,
    key_range: flag.KeyRange = None,
) -> None:
    """Consume the queues, and keep the star up to date."""
    from starfeed.telemetry.logs import configure_logging
    from starfeed.worker.run import run_worker

    settings, star = configure(
        database_url=database_url,
        amqp_url=amqp_url,
        model=model,
        metrics_address=metrics_address,
        batch_size=batch_size,
        key_range=key_range,
    )
    configure_logging()
    complete(run_worker(settings, star, queue or (), drain))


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


def publish(
    queue: Annotated[str | None, Argument(metavar="QUEUE")] = None,
    files: Annotated[list[Path] | None, Argument(metavar="FILE...", help="- is stdin.")] = None,
    generate: Annotated[
        int | None, Option(metavar="N", min=0, help="Made-up messages for the built-in model.")
    ] = None,
    seed: Annotated[int, Option(metavar="S", help="The same seed, the same messages.")] = 1,
    content_type: message.ContentType = None,
    routing_key: message.RoutingKey = None,
    headers: message.Headers = None,
    properties: message.Properties = None,
    amqp_url: flag.AmqpUrl = None,
    model: flag.Model = None,
) -> None:
    """Publish each file as one persistent, confirmed message."""
    settings, star = configure(needs_hooks=False, amqp_url=amqp_url, model=model)
    sender = message.read_sender(star, content_type, routing_key, headers, properties)
    messages: Iterable[tuple[str, bytes]]
    if generate is not None and queue is None:
        from starfeed.model.load import load_model
        from starfeed.sandbox import traffic

        queues, messages = list(load_model(None).queues), traffic.generate(generate, seed)
    elif generate is None and queue and files:
        # Before anything is sent, so that a slip in one name doesn't publish half of them.
        for path in files:
            if str(path) != "-" and (path.is_dir() or not path.exists()):
                raise ConfigError(f"{path} is not a file; check its name")
        queues, messages = [queue], ((queue, read_file(path)) for path in files)
    else:
        raise ConfigError("give a queue and files, or --generate N")
    count = complete(publish_all(settings.amqp, star, queues, messages, sender))
    say(f"Published {count:,} message{'' if count == 1 else 's'}.")


async def publish_all(
    url: str,
    star: Star,
    queues: Iterable[str],
    messages: Iterable[tuple[str, bytes]],
    sender: message.Sender = message.PLAIN,
) -> int:
    from starfeed.broker import client as broker
    from starfeed.broker.publisher import publish
    from starfeed.broker.queues import declare, find

    async with broker.connected(url) as client:
        for queue in queues:
            if await find(client, queue) is None:
                star.fed_by(queue)  # Refuses a name that is neither there nor in the model.
                await declare(client, queue, star.queues[queue])
            if (key := sender.routing_key) and key != queue and await find(client, key):
                raise ConfigError(
                    f"--routing-key {key!r} is also a queue's name, and that queue would get a "
                    "copy; publish this one through your own exchange"
                )
        return await publish(client, messages, sender.properties, sender.routing_key, warn)
