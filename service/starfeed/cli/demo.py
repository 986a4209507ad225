"""`demo`: the story, through private servers and the real worker."""

import asyncio
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from pydantic import SecretStr
from typer import Option

from starfeed.cli.output import print_table, say
from starfeed.cli.publish import publish_all
from starfeed.errors import StarfeedError
from starfeed.model.load import builtin_text, load_model
from starfeed.processes import complete
from starfeed.sandbox.story import STORY, Chapter
from starfeed.settings import Address, Settings

_STARFEED = (sys.executable, "-m", "starfeed")
_TICK_SECONDS = 0.5


def demo(
    keep: Annotated[
        bool, Option("--keep", help="Then stay up under made-up traffic, with the console.")
    ] = False,
) -> None:
    """Start a private PostgreSQL and RabbitMQ, and tell a short story through the worker."""
    from starfeed.sandbox.servers import private_servers

    say("Starting a private PostgreSQL and RabbitMQ. The first time, this installs them.")
    with private_servers() as servers, tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.toml")
        model.write_text(builtin_text(), encoding="utf-8")
        # The user's own settings must not lead the demo to the user's own servers.
        environment = {k: v for k, v in os.environ.items() if not k.upper().startswith("STARFEED_")}
        environment |= {
            "STARFEED_DATABASE_URL": servers.postgres.url,
            "STARFEED_AMQP_URL": servers.rabbitmq.url,
            "STARFEED_MODEL": str(model),
            "STARFEED_METRICS_ADDRESS": "127.0.0.1:0",
        }
        say()
        for number, chapter in enumerate(STORY, 1):
            print(textwrap.fill(f"{number}. {chapter.text}", 90, subsequent_indent="   "), "\n")
            _tell(chapter, environment, model)
        if keep:
            _keep(environment)


def _tell(chapter: Chapter, environment: dict[str, str], model: Path) -> None:
    star = load_model(None)
    messages = [(queue, body.encode()) for queue, body in chapter.messages]
    complete(publish_all(environment["STARFEED_AMQP_URL"], star, star.queues, messages))
    _run("run --drain", environment)
    if chapter.new_column:
        last = "country = { scd = 2 }\n"
        model.write_text(builtin_text().replace(last, f"{last}{chapter.new_column}\n"), "utf-8")
        say(f"In the model:  {chapter.new_column}")
        say()
    for command in chapter.commands:
        say(f"$ starfeed {command}")
        print(_run(command, environment))
    complete(_show(environment["STARFEED_DATABASE_URL"], chapter))


def _run(command: str, environment: dict[str, str]) -> str:
    arguments = [*_STARFEED, *command.split()]
    done = subprocess.run(arguments, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise StarfeedError(f"the demo's `{command}` failed: {done.stderr[-500:]}")
    return done.stdout


async def _show(url: str, chapter: Chapter) -> None:
    from starfeed.postgres.connection import connected

    async with connected(url) as connection:
        for title, query in chapter.queries.items():
            print_table(title, map(dict, await connection.fetch(query)))


def _keep(environment: dict[str, str]) -> None:
    from starfeed.sandbox.process import HOST, free_port
    from starfeed.sandbox.servers import ENDING_SIGNALS

    # From here a signal only asks, so that a second one can't cut the shutdown short.
    signals: list[int] = []
    for each in ENDING_SIGNALS:
        if signal.getsignal(each) != signal.SIG_IGN:
            signal.signal(each, lambda number, _: signals.append(number))

    database, amqp = environment["STARFEED_DATABASE_URL"], environment["STARFEED_AMQP_URL"]
    settings = Settings.model_construct(
        database_url=SecretStr(database),
        amqp_url=SecretStr(amqp),
        model=Path(environment["STARFEED_MODEL"]),
    )
    metrics = f"{HOST}:{free_port()}"
    with (
        tempfile.TemporaryFile("a+", errors="replace") as log,
        # In its own session, where Ctrl-C doesn't reach it before the traffic has stopped.
        subprocess.Popen(
            [*_STARFEED, "run", "--metrics-address", metrics],
            env=environment,
            stderr=log,
            start_new_session=True,
        ) as worker,
    ):
        try:
            complete(
                _exhibit(settings, metrics, lambda: bool(signals) or worker.poll() is not None)
            )
        finally:
            worker.terminate()
        if not signals:
            log.seek(0)
            raise StarfeedError(f"the demo's worker stopped: {log.read()[-500:]}")


async def _exhibit(settings: Settings, metrics: str, is_over: Callable[[], bool]) -> None:
    """Serves the console, and feeds the worker."""
    from starfeed.console.server import serve_console
    from starfeed.sandbox.process import HOST
    from starfeed.sandbox.traffic import live

    star = load_model(settings.model)
    async with serve_console(Address(HOST, 0), settings, star) as console:
        say("The worker stays up under made-up traffic. Ctrl-C stops and removes everything.")
        say()
        say(f"  Console  {console}")
        say(f"  Metrics  http://{metrics}/metrics")
        say()
        say("For other commands, such as `starfeed status`:")
        say()
        say(f"  export STARFEED_DATABASE_URL='{settings.database}'")
        say(f"  export STARFEED_AMQP_URL='{settings.amqp}'")
        say(f"  export STARFEED_MODEL='{settings.model}'")
        for messages in live(seed=1):
            if is_over():
                return
            await publish_all(settings.amqp, star, (), messages)
            await asyncio.sleep(_TICK_SECONDS)
