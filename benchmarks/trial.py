"""One tool's one run: fresh queues and tables, a timed drain, then the checks."""

from contextlib import closing

import psycopg2

from benchmarks import queues
from benchmarks.expected import Star
from benchmarks.tools import Tool, run, seconds_at_work
from starfeed.sandbox.fresh import fresh_database, fresh_vhost
from starfeed.sandbox.servers import Servers


def measure(
    servers: Servers, tool: Tool, messages: queues.Messages, star: Star, batch_size: int
) -> float:
    """Messages a second, provided that the tool loaded `star` and emptied the queues."""
    with (
        fresh_database(servers.postgres.url) as database_url,
        fresh_vhost(servers.rabbitmq.url, servers.rabbitmq.management_url) as amqp_url,
        closing(psycopg2.connect(database_url)) as connection,
    ):
        connection.autocommit = True
        cursor = connection.cursor()
        settings = {
            "STARFEED_DATABASE_URL": database_url,
            "STARFEED_AMQP_URL": amqp_url,
            "STARFEED_BATCH_SIZE": str(batch_size),
            "STARFEED_METRICS_ADDRESS": "127.0.0.1:0",
        }
        queues.fill(amqp_url, messages)
        for command in tool.set_up:
            run(command, settings)
        # So that no tool pays for writing out what came before it.
        cursor.execute("CHECKPOINT")

        seconds = seconds_at_work(run(tool.drain, settings))

        queues.check_drained(amqp_url, messages)
        cursor.execute("ANALYZE")
        for check in tool.checks:
            check(cursor, star)
    return len(messages) / seconds
