"""libpq's connection options: where each is read from, and which of them starfeed can honour."""

import configparser
import os
import ssl
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from starfeed.errors import ConfigError
from starfeed.postgres.errors import UNREADABLE_URL


class _Limit(NamedTuple):
    """An option that the driver lacks. Only the values that ask for nothing are accepted."""

    harmless: tuple[str, ...]
    remedy: str


_VERIFY = "leave it out, and use sslmode=verify-full, which checks the server before logging in"
_PASSWORD = "log in with a password or a client certificate"
_LIMITS = {
    "channel_binding": _Limit(("disable", "prefer"), _VERIFY),
    "gssencmode": _Limit(("disable", "prefer"), _VERIFY),
    "require_auth": _Limit((), _VERIFY),
    "requirepeer": _Limit((), "leave it out, and let only the server write to the socket's folder"),
    "requiressl": _Limit(("0",), "use sslmode=require"),
    "sslcertmode": _Limit(("allow",), "leave it out: a certificate is sent if there is one"),
    "sslcompression": _Limit(("0",), "leave it out"),
    "sslcrldir": _Limit((), "put the lists in one file, and name it in sslcrl"),
    "sslkeylogfile": _Limit((), "set the variable SSLKEYLOGFILE"),
    "sslsni": _Limit(("1",), "leave it out, or give the server's address in hostaddr"),
    "gssdelegation": _Limit(("0",), "leave it out"),
    "min_protocol_version": _Limit(("3.0",), "leave it out: starfeed speaks 3.0"),
    "max_protocol_version": _Limit(("3.0", "3.2", "latest"), "leave it out: starfeed speaks 3.0"),
    "replication": _Limit(("0", "off", "false", "no"), "leave it out"),
    **dict.fromkeys(("scram_client_key", "scram_server_key"), _Limit((), _PASSWORD)),
    **dict.fromkeys(
        ("oauth_issuer", "oauth_client_id", "oauth_client_secret", "oauth_scope"),
        _Limit((), _PASSWORD),
    ),
}
FOR_DRIVER = (
    *("dbname", "user", "password", "passfile", "options", "krbsrvname", "gsslib"),
    *("sslmode", "sslnegotiation", "sslrootcert", "sslcert", "sslkey", "sslpassword", "sslcrl"),
    *("ssl_min_protocol_version", "ssl_max_protocol_version"),
)
_FOR_STARFEED = (
    *("host", "hostaddr", "port", "service", "connect_timeout"),
    *("target_session_attrs", "load_balance_hosts"),
    *("application_name", "fallback_application_name"),
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
    "tcp_user_timeout",
    "client_encoding",  # Says nothing here: no text leaves the driver undecoded.
)
_KNOWN = (*FOR_DRIVER, *_FOR_STARFEED, *_LIMITS)
_VARIABLES = {name: "PG" + name.replace("_", "").upper() for name in _KNOWN} | {
    "dbname": "PGDATABASE",
    "application_name": "PGAPPNAME",
    "connect_timeout": "PGCONNECT_TIMEOUT",
}


def read_options(url: str) -> dict[str, str]:
    """As in libpq, the URL comes before its service's entry, and that before the PG* variables."""
    given = _from_url(url)
    inherited = {name: os.environ.get(variable, "") for name, variable in _VARIABLES.items()}
    service = given.get("service") or inherited["service"]
    layers = (inherited, _from_service(service) if service else {}, given)
    options = {name: value for layer in layers for name, value in layer.items() if value}
    for name, value in options.items():
        if name not in _KNOWN:
            # What follows a bare ? in a password looks like an option.
            raise ConfigError(UNREADABLE_URL if "@" in url.partition("?")[2] else _unknown(name))
        if (limit := _LIMITS.get(name)) and value not in limit.harmless:
            shown = f"{name}={value}" if limit.harmless else name
            raise ConfigError(f"the connection option {shown} is not supported; {limit.remedy}")
    if options.get("sslrootcert") == "system":
        if options.setdefault("sslmode", "verify-full") != "verify-full":
            raise ConfigError("sslrootcert=system trusts any public CA; use sslmode=verify-full")
        options["sslrootcert"] = _system_authorities()
    return options


def _from_url(url: str) -> dict[str, str]:
    # Not by urlsplit, which refuses a list that has an IPv6 address among other hosts.
    rest, _, query = url.partition("://")[2].partition("?")
    netloc, _, database = rest.partition("/")
    login, _, addresses = netloc.rpartition("@")
    user, _, password = login.partition(":")
    hosts, ports = zip(*map(_host_and_port, addresses.split(",")), strict=True)
    options = {"user": user, "password": password, "dbname": database, "host": ",".join(hosts)}
    if any(ports):
        options["port"] = ",".join(ports)
    for pair in filter(None, query.split("&")):
        name, equals, value = pair.partition("=")
        if not equals:
            raise ConfigError(UNREADABLE_URL)
        options |= {"sslmode": "require"} if pair == "ssl=true" else {name: value}
    return {name: unquote(value) for name, value in options.items()}


def _host_and_port(address: str) -> tuple[str, str]:
    host, _, port = address.partition("]:" if address.startswith("[") else ":")
    return host.strip("[]"), port


def _from_service(name: str) -> dict[str, str]:
    path = os.environ.get("PGSERVICEFILE") or Path.home() / ".pg_service.conf"
    services = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        services.read(path, encoding="utf-8")
        return dict(services[name])
    except (KeyError, configparser.Error, UnicodeDecodeError):
        raise ConfigError(
            f"the service {name!r} can't be read from {path}; check the file, or set PGSERVICEFILE"
        ) from None


def _unknown(name: str) -> str:
    close = get_close_matches(name, _KNOWN, 1, 0.8)
    remedy = f"write a server setting as options=-c%20{name}%3DVALUE"
    return f"{name} is no connection option; " + (f"is it {close[0]}?" if close else remedy)


def _system_authorities() -> str:
    if path := ssl.get_default_verify_paths().cafile:
        return path
    raise ConfigError(
        "sslrootcert=system finds no file of CAs on this system; "
        "name one in sslrootcert, or in the variable SSL_CERT_FILE"
    )
