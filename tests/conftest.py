"""Real servers for the tests, started on first use, with a database and a vhost for each test."""

import os
import signal
from types import SimpleNamespace

import pytest
from hypothesis import settings

from starfeed.sandbox.fresh import fresh_database, fresh_vhost
from starfeed.sandbox.servers import private_servers

pytest_plugins = ["tests.support.harness"]

# A shell starts a background job deaf to Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("starfeed", derandomize=True, deadline=None, database=None)
settings.load_profile("starfeed")

EXISTING_SERVERS = (
    "STARFEED_TEST_DATABASE_URL",
    "STARFEED_TEST_AMQP_URL",
    "STARFEED_TEST_MANAGEMENT_URL",
)


@pytest.fixture(scope="session")
def own_servers():
    """Servers that a test may stop, kill or freeze, if it leaves them running again."""
    with private_servers() as started:
        yield started


@pytest.fixture(scope="session")
def servers(request):
    """The servers that the environment names, which have only URLs, or else private ones."""
    urls = [os.environ.get(name) for name in EXISTING_SERVERS]
    if not any(urls):
        return request.getfixturevalue("own_servers")
    if not all(urls):
        pytest.fail(f"set all of {', '.join(EXISTING_SERVERS)}, or none", pytrace=False)
    database, amqp, management = urls
    return SimpleNamespace(
        postgres=SimpleNamespace(url=database),
        rabbitmq=SimpleNamespace(url=amqp, management_url=management),
    )


@pytest.fixture
def database_url(servers):
    with fresh_database(servers.postgres.url) as url:
        yield url


@pytest.fixture
def amqp_url(servers):
    with fresh_vhost(servers.rabbitmq.url, servers.rabbitmq.management_url) as url:
        yield url
