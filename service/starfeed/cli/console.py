"""`console`."""

import asyncio
import signal
from typing import Annotated

from typer import Option

from starfeed.cli import options as flag
from starfeed.cli.options import configure
from starfeed.cli.output import say
from starfeed.errors import ConfigError
from starfeed.model.star import Star
from starfeed.processes import complete
from starfeed.settings import Address, Settings, read_address


def console(
    address: Annotated[
        str, Option(metavar="HOST:PORT", help="There is no login, and it shows personal data.")
    ] = "127.0.0.1:9465",
    database_url: flag.DatabaseUrl = None,
    amqp_url: flag.AmqpUrl = None,
    model: flag.Model = None,
) -> None:
    """Serve a read-only web page on batches, rejects and members' histories."""
    from starfeed.telemetry.logs import configure_logging

    settings, star = configure(
        needs_hooks=False, database_url=database_url, amqp_url=amqp_url, model=model
    )
    try:
        listen = read_address(address)
    except ValueError:
        raise ConfigError("--address: write it as HOST:PORT, such as 127.0.0.1:9465") from None
    if listen.port and listen.port == settings.metrics_address.port:
        raise ConfigError(
            f"port {listen.port} is for metrics, and the console shows personal data; "
            "change --address"
        )
    configure_logging()
    complete(_serve(listen, settings, star))


async def _serve(address: Address, settings: Settings, star: Star) -> None:
    from starfeed.console.server import is_loopback, serve_console

    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda *_: loop.call_soon_threadsafe(stopping.set))
    async with serve_console(address, settings, star) as url:
        say(f"The console is at {url}")
        if not is_loopback(address.host):
            say("It has no login: whoever can reach that address can read personal data.")
        await stopping.wait()
