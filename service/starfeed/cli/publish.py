"""`publish`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from starfeed.cli import options as flag
from starfeed.cli import sender as message
from starfeed.cli.options import configure, read_file
from starfeed.cli.output import say, warn
from starfeed.errors import ConfigError
from starfeed.model.star import Star
from starfeed.processes import complete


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
