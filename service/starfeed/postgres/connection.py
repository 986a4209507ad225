"""Connections to PostgreSQL, and the one place where its errors become starfeed's."""

import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, TypeAlias
from urllib.parse import parse_qsl, urlencode

import asyncpg

from starfeed.errors import ConfigError, OutageError, RejectionError, StarfeedError
from starfeed.postgres.codecs import CODECS

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.Connection[asyncpg.Record]
else:
    Connection = asyncpg.Connection

SERVER = "PostgreSQL"
APPLICATION = "starfeed"
CONNECT_SECONDS = 10

_SETTINGS = {
    "application_name": APPLICATION,
    # Re-pointing a member's facts takes as long as it takes; silence is noticed another way.
    "statement_timeout": "0",
    "jit": "off",
}
# libpq keeps these to itself, while asyncpg would send them to the server.
_CLIENT_ONLY = ("connect_timeout", "keepalives", "tcp_user_timeout", "application_name")
_UNSUPPORTED = ("channel_binding", "gssencmode")

# By SQLSTATE, or its class.
_OUTAGES = ("08", "53", "57", "58", "25006", "25P03", "25P04", "55P03")
_REFUSALS = ("22", "23", "54", "P0")
_CONFLICTS = ("40001", "40P01")


class ConflictError(StarfeedError):
    """A deadlock. The transaction is tried again."""


async def connect(url: str, settings: dict[str, str] | None = None) -> Connection:
    base, _, query = url.partition("?")
    options = [
        (name, value)
        for name, value in parse_qsl(query)
        if not name.startswith(_CLIENT_ONLY) and not (name in _UNSUPPORTED and value != "require")
    ]
    if required := [name for name, _ in options if name in _UNSUPPORTED]:
        raise ConfigError(f"{required[0]}=require is not supported; use sslmode=verify-full")
    with translated():
        try:
            connection = await asyncpg.connect(
                f"{base}?{urlencode(options)}",
                timeout=CONNECT_SECONDS,
                server_settings=_SETTINGS | (settings or {}),
            )
        except (FileNotFoundError, PermissionError) as error:
            raise OutageError(SERVER, f"a socket or TLS file can't be opened: {error}") from None
        except ssl.SSLCertVerificationError as error:
            raise ConfigError(
                f"{SERVER}'s certificate can't be verified ({error.verify_message}); "
                "check the host and sslrootcert in STARFEED_DATABASE_URL"
            ) from None
        except ValueError:
            # The parser's message may quote a piece of the password.
            raise ConfigError(
                "the database URL can't be read; check its options and TLS files, and "
                "percent-encode any @ : / ? # in the password"
            ) from None
        for name, codec in CODECS.items():
            await connection.set_type_codec(name, schema="pg_catalog", format="tuple", **codec)
    return connection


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


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except asyncpg.PostgresError as error:
        raise _translate(error) from None
    except (asyncpg.InterfaceError, asyncpg.InternalClientError):
        raise OutageError(SERVER, "the connection closed") from None
    except OSError as error:
        raise OutageError(SERVER, str(error) or "no answer") from None


def _translate(error: asyncpg.PostgresError) -> Exception:
    state = error.sqlstate or ""
    message = str(error.args[0]) if error.args else state
    if state.startswith(_OUTAGES):
        return OutageError(SERVER, message)
    if state in _CONFLICTS:
        return ConflictError(f"{SERVER}: {message}; run it again")
    if state == "2200H":
        return StarfeedError(
            f"the surrogate keys have run out ({message}); "
            "widen STARFEED_KEY_RANGE and run `starfeed migrate`"
        )
    if state.startswith(_REFUSALS):
        detail = error.detail if state == "23505" else None
        return RejectionError("refused", f"{SERVER} refused it: {message}. {detail or ''}".strip())
    if state.startswith(("28", "3D")):
        return ConfigError(f"{SERVER}: {message}; check STARFEED_DATABASE_URL")
    if state == "42501":
        return StarfeedError(f"{SERVER}: {message}; grant it to starfeed's role")
    if state == "2BP01":
        return StarfeedError(f"{SERVER}: {message} ({error.detail}); drop those first")
    return StarfeedError(f"{SERVER}: {message} (SQLSTATE {state})")
