"""Reads an AMQP URL, which may name several nodes of a cluster: amqp://user:pw@a:5672,b/vhost."""

import re
from collections.abc import Sequence

from yarl import URL

from starfeed.errors import ConfigError

# The broker drops a silent client within three beats. Takeovers count on that, so a URL may only
# ask for a faster beat.
HEARTBEAT_SECONDS = 5

_THIS_MACHINE = re.compile(r"localhost|::1|127(\.\d+){3}")
_PARTS = re.compile(r"(\w+://(?:[^/?#]*@)?)([^/?#]*)(.*)", re.DOTALL)


def addresses(url: str) -> list[URL]:
    """A URL for each host, in the order given."""
    try:
        if not (parts := _PARTS.fullmatch(url)):
            raise ValueError
        login, hosts, rest = parts.groups()
        return [_address(URL(login + host + rest)) for host in hosts.split(",")]
    except ValueError:
        raise ConfigError(
            "STARFEED_AMQP_URL can't be read; write its hosts as HOST:PORT,HOST:PORT, and "
            "percent-encode any @ : / ? # in the password"
        ) from None


def may_be_cluster(hosts: Sequence[URL]) -> bool:
    """AMQP doesn't tell, and any address on another machine may be a load balancer's."""
    return len(hosts) > 1 or not _THIS_MACHINE.fullmatch(hosts[0].host or "")


def _address(url: URL) -> URL:
    if not url.host:
        raise ValueError
    asked = int(url.query.get("heartbeat", 0))
    heartbeat = asked if 0 < asked < HEARTBEAT_SECONDS else HEARTBEAT_SECONDS
    return url.with_query({"name": "starfeed", **url.query, "heartbeat": heartbeat})
