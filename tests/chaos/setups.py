"""The two deployments that a run goes through."""

from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from starfeed.sandbox.cluster import private_cluster
from starfeed.sandbox.fresh import fresh_database, fresh_vhost
from starfeed.sandbox.postgres import Postgres
from tests.support.brokers import QUICK_TO_NOTICE, with_ports
from tests.support.pgbouncer import PgBouncer
from tests.support.relay import Relay

WORKERS = 3


class Route(NamedTuple):
    """How one worker reaches the servers. A relay is where a fault is aimed."""

    to_database: Relay
    to_broker: Relay | None
    amqp_url: str


class Setup(NamedTuple):
    postgres: Postgres
    nodes: list
    pooler: PgBouncer | None
    streams: tuple  # the queues that are streams
    database_url: str
    amqp_urls: list  # one for each node
    routes: list


@contextmanager
def lone_broker(servers):
    """Quorum queues on one RabbitMQ, and PostgreSQL without a pooler."""
    rabbitmq = servers.rabbitmq
    with ExitStack() as stack:
        database = stack.enter_context(fresh_database(servers.postgres.url))
        amqp = stack.enter_context(fresh_vhost(rabbitmq.url, rabbitmq.management_url))
        routes = []
        for _ in range(WORKERS):
            to_broker = stack.enter_context(Relay(amqp))
            routes.append(Route(stack.enter_context(Relay(database)), to_broker, to_broker.url))
        yield Setup(servers.postgres, [rabbitmq], None, (), database, [amqp], routes)


@contextmanager
def cluster():
    """Three nodes, on which `product` is a stream, and PgBouncer in session mode."""
    with ExitStack() as stack:
        nodes = stack.enter_context(private_cluster(QUICK_TO_NOTICE))
        postgres = stack.enter_context(Postgres())
        database = stack.enter_context(fresh_database(postgres.url))
        pooler = stack.enter_context(PgBouncer(database, server_login_retry=1))
        amqp = stack.enter_context(fresh_vhost(nodes[0].url, nodes[0].management_url))
        ports = [node.port for node in nodes]
        routes = [
            Route(
                stack.enter_context(Relay(pooler.url)),
                None,
                with_ports(amqp, *ports[first:], *ports[:first]),
            )
            for first in range(WORKERS)
        ]
        urls = [with_ports(amqp, port) for port in ports]
        yield Setup(postgres, nodes, pooler, ("product",), database, urls, routes)
