"""`demo`: the story, through private servers and the real worker."""

import os
import subprocess
import sys
import textwrap

from starfeed.cli.options import complete
from starfeed.cli.output import print_table, say
from starfeed.cli.worker import publish_all
from starfeed.errors import StarfeedError
from starfeed.model.load import load_model
from starfeed.sandbox.story import STORY, Chapter


def demo() -> None:
    """Start a private PostgreSQL and RabbitMQ, and tell a short story through the worker."""
    from starfeed.sandbox.servers import private_servers

    say("Starting a private PostgreSQL and RabbitMQ. The first time, this installs them.")
    with private_servers() as servers:
        # The user's own settings must not lead the demo to the user's own servers.
        environment = {k: v for k, v in os.environ.items() if not k.upper().startswith("STARFEED_")}
        environment |= {
            "STARFEED_DATABASE_URL": servers.postgres.url,
            "STARFEED_AMQP_URL": servers.rabbitmq.url,
            "STARFEED_METRICS_ADDRESS": "127.0.0.1:0",
        }
        say()
        for number, chapter in enumerate(STORY, 1):
            print(textwrap.fill(f"{number}. {chapter.text}", 90, subsequent_indent="   "), "\n")
            _tell(chapter, environment)


def _tell(chapter: Chapter, environment: dict[str, str]) -> None:
    star = load_model(None)
    messages = [(queue, body.encode()) for queue, body in chapter.messages]
    complete(publish_all(environment["STARFEED_AMQP_URL"], star, star.queues, messages))
    command = [sys.executable, "-m", "starfeed", "run", "--drain"]
    worker = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if worker.returncode:
        raise StarfeedError(f"the demo's worker failed: {worker.stderr[-500:]}")
    complete(_show(environment["STARFEED_DATABASE_URL"], chapter))


async def _show(url: str, chapter: Chapter) -> None:
    from starfeed.warehouse.connection import connected

    async with connected(url) as connection:
        for title, query in chapter.queries.items():
            print_table(title, map(dict, await connection.fetch(query)))
