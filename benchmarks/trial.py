"""One tool's one run: fresh queues and tables, timed work, then the checks."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg2
from psycopg2.extensions import cursor as Cursor

from benchmarks import queues
from benchmarks.delay import delayed
from benchmarks.expected import Star
from benchmarks.tools import Command, Tool, run, run_together, seconds_at_work
from starfeed.sandbox.fresh import fresh_database, fresh_vhost
from starfeed.sandbox.servers import Servers


@dataclass
class Trial:
    tool: Tool
    settings: dict[str, str]
    cursor: Cursor
    folder: Path  # for its files

    @property
    def amqp_url(self) -> str:
        return self.settings["STARFEED_AMQP_URL"]

    def use_model(self, text: str) -> None:
        path = self.folder / "model.toml"
        path.write_text(text)
        self.settings["STARFEED_MODEL"] = str(path)

    def drain(self, messages: queues.Messages, with_ids: bool = False) -> str:
        """Publish a backlog, have the tool drain it, and return the tool's log."""
        queues.fill(self.amqp_url, messages, with_ids)
        # So that no tool pays for writing out what came before it.
        self.cursor.execute("CHECKPOINT")
        log = run_together(self.tool.drain, self.settings)
        if self.tool.queue_type != "stream":  # which keeps what has been read
            queues.check_drained(self.amqp_url, messages)
        return log

    def wall_seconds(self, command: Command) -> float:
        start = time.perf_counter()
        run(command, self.settings)
        return time.perf_counter() - start

    def check(self, star: Star) -> None:
        self.cursor.execute("ANALYZE")
        for check in self.tool.checks:
            check(self.cursor, star)


@contextmanager
def fresh_trial(
    servers: Servers, tool: Tool, batch_size: int | None = 2000, model: str | None = None
) -> Iterator[Trial]:
    """Without a batch size or a model's text, starfeed takes its own default."""
    with (
        TemporaryDirectory() as folder,
        fresh_database(servers.postgres.url) as database_url,
        fresh_vhost(servers.rabbitmq.url, servers.rabbitmq.management_url) as amqp_url,
        closing(psycopg2.connect(database_url, options="-c search_path=dw")) as connection,
        delayed(database_url, tool.round_trip_seconds) as tools_url,
    ):
        connection.autocommit = True
        settings = {
            "STARFEED_DATABASE_URL": tools_url,
            "STARFEED_AMQP_URL": amqp_url,
            "STARFEED_BATCH_SIZE": str(batch_size or ""),
            "STARFEED_METRICS_ADDRESS": "127.0.0.1:0",
        }
        trial = Trial(tool, settings, connection.cursor(), Path(folder))
        if model:
            trial.use_model(model)
        # Every tool gets the same queues, so these come before `migrate` can declare its own.
        queues.declare(amqp_url, tool.queue_type)
        for command in tool.set_up:
            run(command, settings)
        yield trial


def drain_seconds(
    servers: Servers,
    tool: Tool,
    star: Star,
    *backlogs: queues.Messages,
    batch_size: int | None = 2000,
    with_ids: bool = False,
    model: str | None = None,
) -> float:
    """The time to drain one backlog after another, provided that the tool loaded `star`."""
    with fresh_trial(servers, tool, batch_size, model) as trial:
        seconds = sum(seconds_at_work(trial.drain(backlog, with_ids)) for backlog in backlogs)
        trial.check(star)
    return seconds
