"""The hosts that a database URL names, in the order to try them, and what is asked of them."""

import random
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import zip_longest
from urllib.parse import urlencode

from starfeed.errors import ConfigError
from starfeed.postgres.errors import UNREADABLE_URL
from starfeed.postgres.options import FOR_DRIVER, read_options

APPLICATION = "starfeed"
CONNECT_SECONDS = 10

_TCP_OPTIONS = {
    "keepalives_idle": "TCP_KEEPIDLE",
    "keepalives_interval": "TCP_KEEPINTVL",
    "keepalives_count": "TCP_KEEPCNT",
    "tcp_user_timeout": "TCP_USER_TIMEOUT",
}


class Role(StrEnum):
    """What `target_session_attrs` asks of a server."""

    ANY = "any"
    READ_WRITE = "read-write"
    READ_ONLY = "read-only"
    PRIMARY = "primary"
    STANDBY = "standby"

    def fits(self, in_recovery: bool, read_only: bool) -> bool:
        return self in (
            Role.ANY,
            Role.STANDBY if in_recovery else Role.PRIMARY,
            Role.READ_ONLY if read_only else Role.READ_WRITE,
        )


@dataclass(frozen=True)
class Host:
    """One server, and all that it takes to log in to it."""

    address: str | None  # None leaves the driver to look in the usual places on this machine.
    port: int
    seconds: int  # for all of connecting
    application: str
    socket_options: tuple[tuple[int, int, int], ...]
    driver_url: str = field(repr=False)

    @property
    def over_tcp(self) -> bool:
        return self.address is not None and not self.address.startswith("/")


def read_hosts(url: str) -> tuple[list[Host], list[Role]]:
    """The hosts, and the roles that will do, best first."""
    options = read_options(url)
    for_driver = {name: options[name] for name in FOR_DRIVER if name in options}
    # Behind a pooler, the driver's own check of the server's role would read stale values.
    for_driver["target_session_attrs"] = Role.ANY
    hosts = [
        Host(
            address or None,
            port,
            max(_number(options, "connect_timeout"), 0) or CONNECT_SECONDS,
            options.get("application_name", options.get("fallback_application_name", APPLICATION)),
            _socket_options(options),
            f"postgresql://?{urlencode(for_driver)}",
        )
        for address, port in _addresses(options)
    ]
    order = options.get("load_balance_hosts", "disable")
    if order not in ("disable", "random"):
        raise ConfigError("the connection option load_balance_hosts must be disable or random")
    if order == "random":
        random.shuffle(hosts)
    return hosts, _roles(options.get("target_session_attrs"), several=len(hosts) > 1)


def _addresses(options: Mapping[str, str]) -> list[tuple[str, int]]:
    names, numbers, ports = (options.get(n, "").split(",") for n in ("host", "hostaddr", "port"))
    if "host" in options and "hostaddr" in options and len(names) != len(numbers):
        raise ConfigError("the database URL must have as many hostaddr values as hosts")
    pairs = list(zip_longest(names, numbers, fillvalue=""))
    # The driver checks a certificate against the very address that it dials.
    is_renamed = any(name and number and name != number for name, number in pairs)
    if is_renamed and options.get("sslmode") == "verify-full":
        raise ConfigError(
            "the connection option hostaddr is not supported with sslmode=verify-full; "
            "leave it out, and let the host's name resolve to that address"
        )
    if len(ports) == 1:
        ports *= len(pairs)
    ports = [port or "5432" for port in ports]
    if len(ports) != len(pairs) or not all(p.isdecimal() and 0 < int(p) < 2**16 for p in ports):
        raise ConfigError(UNREADABLE_URL)  # A misread password may be where the port belongs.
    return [(number or name, int(port)) for (name, number), port in zip(pairs, ports, strict=True)]


def _roles(wanted: str | None, several: bool) -> list[Role]:
    if wanted is None:
        # libpq would take a standby that is listed first, where a worker can only wait.
        return [Role.READ_WRITE, Role.ANY] if several else [Role.ANY]
    if wanted == "prefer-standby":
        return [Role.STANDBY, Role.ANY]
    if wanted not in list(Role):
        raise ConfigError(
            f"the connection option target_session_attrs must be {', '.join(Role)} "
            "or prefer-standby"
        )
    return [Role(wanted)]


def _socket_options(options: Mapping[str, str]) -> tuple[tuple[int, int, int], ...]:
    """As in libpq, keepalives are on by default, and what this system lacks has no effect."""
    is_on = "keepalives" not in options or _number(options, "keepalives") != 0
    tuning = [
        (socket.IPPROTO_TCP, getattr(socket, constant), value)
        for name, constant in _TCP_OPTIONS.items()
        if (value := _number(options, name)) > 0 and hasattr(socket, constant)
    ]
    return (socket.SOL_SOCKET, socket.SO_KEEPALIVE, int(is_on)), *tuning


def _number(options: Mapping[str, str], name: str) -> int:
    try:
        return int(options.get(name, 0))
    except ValueError:
        raise ConfigError(f"the connection option {name} must be a whole number") from None
