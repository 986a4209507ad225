"""What tests do to a broker of their own."""

from contextlib import contextmanager
from urllib.parse import urlsplit

# By default, a cluster takes a minute to notice a frozen node. docs/queues.md gives this setting.
QUICK_TO_NOTICE = {"net_ticktime": "15"}


def vhost(url):
    return urlsplit(url).path[1:]


def with_ports(url, *ports):
    """The URL, with these loopback ports as its hosts."""
    parts = urlsplit(url)
    hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
    return parts._replace(netloc=f"{parts.netloc.rpartition('@')[0]}@{hosts}").geturl()


@contextmanager
def slow_leader(rabbitmq, amqp_url, queue="customer"):
    """The quorum queue's leader stands still, while the rest of the broker answers."""
    leader = f"'{vhost(amqp_url)}_{queue}'"
    rabbitmq.control("eval", f"sys:suspend({leader}).")
    try:
        yield
    finally:
        rabbitmq.control("eval", f"sys:resume({leader}).")


def hand_back(starfeed, queue, times):
    """What so many crashes do to the messages that a worker holds."""
    count = starfeed.waiting(queue)
    for _ in range(times):
        with starfeed.channel() as channel:
            deliveries = channel.consume(queue)
            for _ in range(count):
                next(deliveries)
