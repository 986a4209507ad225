"""Connections to PostgreSQL: to the first host that will do, with the settings starfeed needs."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from functools import partial

import asyncpg

from starfeed.errors import OutageError, RejectionError, StarfeedError
from starfeed.postgres.codecs import CODECS
from starfeed.postgres.errors import SERVER, ConflictError, translated, translated_login
from starfeed.postgres.hosts import CONNECT_SECONDS, Host, Role, read_hosts
from starfeed.postgres.probes import Connection, read_backend, require_own_session

__all__ = [
    "SERVER",
    "ConflictError",
    "Connection",
    "clock",
    "connect",
    "connect_host",
    "connected",
    "find_host",
    "require_zone",
    "translated",
]

_SETTINGS = {
    # Re-pointing a member's facts takes as long as it takes, and so does reading a load's source,
    # whatever limits the role or the database has. Silence is noticed another way.
    "statement_timeout": "0",
    "lock_timeout": "0",
    "transaction_timeout": "0",
    "idle_session_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "jit": "off",
}


async def connect(url: str, settings: Mapping[str, str] | None = None) -> Connection:
    return (await find_host(url, settings))[1]


@asynccontextmanager
async def connected(url: str) -> AsyncIterator[Connection]:
    connection = await connect(url)
    try:
        with translated():
            yield connection
            await connection.close(timeout=CONNECT_SECONDS)
    except RejectionError as refusal:
        raise StarfeedError(refusal.reason) from None
    finally:
        connection.terminate()


async def find_host(url: str, settings: Mapping[str, str] | None = None) -> tuple[Host, Connection]:
    """As in libpq, a host that is away is passed over, and one that refuses the login is final."""
    hosts, roles = read_hosts(url)
    failures: dict[Host, OutageError] = {}
    for role in roles:
        for host in hosts:
            if host in failures and not isinstance(failures[host], _WrongRoleError):
                continue
            try:
                return host, await connect_host(host, settings, role)
            except OutageError as failure:
                failures[host] = failure
    if len(failures) == 1:
        raise failures[hosts[0]]
    causes = [f"{host.address}:{host.port}: {failure.cause}" for host, failure in failures.items()]
    raise OutageError(SERVER, "; ".join(causes))


class _WrongRoleError(OutageError):
    """The server answers, but isn't the one that is wanted, as during a failover."""


async def connect_host(
    host: Host, settings: Mapping[str, str] | None = None, role: Role = Role.ANY
) -> Connection:
    with translated_login(host.over_tcp):
        async with asyncio.timeout(host.seconds):
            connection = await _log_in(host)
            try:
                backend = await read_backend(connection)
                if not role.fits(backend.in_recovery, backend.read_only):
                    raise _WrongRoleError(SERVER, f"the server is not {role}")
                await require_own_session(connection, backend.pid, partial(_log_in, host))
                await _configure(connection, {**_SETTINGS, **(settings or {})})
            except BaseException:
                connection.terminate()
                raise
    return connection


async def _log_in(host: Host) -> Connection:
    connection = await asyncpg.connect(
        host.driver_url,
        host=host.address,
        port=host.port,
        timeout=host.seconds,
        server_settings={"application_name": host.application},
    )
    if host.over_tcp:
        socket = connection._transport.get_extra_info("socket")  # type: ignore[attr-defined]
        for option in host.socket_options:
            socket.setsockopt(*option)
    return connection


async def _configure(connection: Connection, settings: Mapping[str, str]) -> None:
    """After logging in, since a pooler refuses or drops settings that come with the login."""
    await connection.execute(
        """SELECT set_config(name, value, false)
           FROM unnest($1::text[], $2::text[]) AS wanted(name, value)
           WHERE current_setting(name, true) IS NOT NULL""",  # An older server lacks some.
        list(settings),
        list(settings.values()),
    )
    # Frees the locks of a client that dies during a long statement. A server on Windows can't.
    with suppress(asyncpg.InvalidParameterValueError):
        await connection.execute("SET client_connection_check_interval = '1s'")
    for name, codec in CODECS.items():
        await connection.set_type_codec(name, schema="pg_catalog", format="binary", **codec)


async def require_zone(connection: Connection, zone: str) -> None:
    """The server has its own list of time zones. Call this outside a transaction."""
    with translated():
        await connection.execute("SELECT set_config('TimeZone', $1, true)", zone)


async def clock(connection: Connection) -> datetime:
    """Batches are timed by the database's clock, so their ages are too."""
    now: datetime = await connection.fetchval("SELECT clock_timestamp()")
    return now
