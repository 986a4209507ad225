"""The one place where PostgreSQL's errors, and the driver's, become starfeed's."""

import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

import asyncpg

from starfeed.errors import ConfigError, OutageError, RejectionError, StarfeedError

SERVER = "PostgreSQL"
UNREADABLE_URL = (
    "the database URL can't be read; check its options, and "
    "percent-encode any @ : / ? # in the password"
)

# By SQLSTATE, or its class.
_OUTAGES = ("08", "53", "57", "58", "25006", "25P03", "25P04", "55P03")
_REFUSALS = ("22", "23", "54", "P0")
_CONFLICTS = ("40001", "40P01")

# PgBouncer gives all its errors one SQLSTATE, 08P01, so only their words tell them apart.
_POOLER_IS_FULL = "no more connections allowed"
_POOLER_REFUSES = re.compile(
    "authentication failed|unsupported startup parameter|no such (database|user)|does not exist"
    "|login rejected|SSL required"
)
# asyncpg raises the same two classes for a lost connection and for a mistake in calling it.
# State 2 is where the server's last words leave a connection that was idle.
_LOST = re.compile(
    r'connection is closed|not connected|"failed" state|another operation \(2\)|unexpected state'
)


class ConflictError(StarfeedError):
    """A deadlock. The transaction is tried again."""


class CrowdedError(OutageError):
    """The server is up, and has no room for one more connection."""


@contextmanager
def translated() -> Iterator[None]:
    """A mistake in calling the driver passes through: trying again would never mend it."""
    try:
        yield
    except asyncpg.PostgresError as error:
        raise _translate(error) from None
    except (asyncpg.ProtocolError, asyncpg.OutdatedSchemaCacheError):
        raise OutageError(SERVER, "the connection is out of step with the server") from None
    except (asyncpg.InterfaceError, asyncpg.InternalClientError) as error:
        # The rollback that follows such an error can fail too, and hide it.
        if not _LOST.search(f"{error} {error.__context__}"):
            raise
        raise OutageError(SERVER, "the connection closed") from None
    except OSError as error:
        raise OutageError(SERVER, str(error) or "no answer") from None


@contextmanager
def translated_login(over_tcp: bool) -> Iterator[None]:
    """While connecting there is no message to blame: what is no outage is a wrong setting."""
    with translated():
        try:
            yield
        except asyncpg.PostgresError as error:
            state, message = _parts(error)
            is_refused = state == "08P01" and _POOLER_REFUSES.search(message)
            if state.startswith(_OUTAGES) and not is_refused:
                raise
            raise ConfigError(f"{SERVER}: {message}; check STARFEED_DATABASE_URL") from None
        except ssl.SSLCertVerificationError as error:
            raise ConfigError(
                f"{SERVER}'s certificate can't be verified ({error.verify_message}); "
                "check the host and sslrootcert in STARFEED_DATABASE_URL"
            ) from None
        except OSError as error:
            # A socket's file is missing whenever its server is down.
            if not (over_tcp and _is_about_a_file(error)):
                raise
            raise ConfigError(
                f"a TLS file can't be read ({error.strerror}); "
                "check sslrootcert, sslcert, sslkey and sslcrl in STARFEED_DATABASE_URL"
            ) from None
        except asyncpg.ClientConfigurationError as error:
            raise ConfigError(f"{error.args[0]}; check STARFEED_DATABASE_URL") from None
        except ValueError:  # whose text may quote a piece of the password
            raise ConfigError(UNREADABLE_URL) from None
        except (asyncpg.InterfaceError, asyncpg.InternalClientError) as error:
            if _LOST.search(str(error)):
                raise
            raise ConfigError(
                f"can't log in to {SERVER} ({error}); "
                "have it ask this user for a password or a client certificate"
            ) from None


def _is_about_a_file(error: OSError) -> bool:
    if isinstance(error, ssl.SSLError):
        return bool(re.search(r"\[X509|PEM lib", str(error)))
    return isinstance(error, FileNotFoundError | IsADirectoryError | PermissionError)


def _parts(error: asyncpg.PostgresError) -> tuple[str, str]:
    state = error.sqlstate or ""
    return state, str(error.args[0]) if error.args else state


def _translate(error: asyncpg.PostgresError) -> Exception:
    state, message = _parts(error)
    if state == "53300" or message.startswith(_POOLER_IS_FULL):
        return CrowdedError(SERVER, message)
    if state.startswith(_OUTAGES):
        return OutageError(SERVER, message)
    if state in _CONFLICTS:
        return ConflictError(f"{SERVER}: {message}; run it again")
    if state == "2200H":
        return StarfeedError(
            f"the surrogate keys have run out ({message}); "
            "widen STARFEED_KEY_RANGE and run `starfeed migrate`"
        )
    if state == "22023" and re.search(r"\WTimeZone\W", message):
        return ConfigError(
            f"{SERVER} doesn't know the model's timezone ({message}); set warehouse.timezone to "
            "the zone's name in pg_timezone_names, such as America/New_York for US/Eastern, "
            "and run `starfeed migrate`"
        )
    if state.startswith(_REFUSALS):
        detail = error.detail if state == "23505" else None
        return RejectionError("refused", f"{SERVER} refused it: {message}. {detail or ''}".strip())
    if state == "42501":
        return StarfeedError(f"{SERVER}: {message}; grant it to starfeed's role")
    if state == "2BP01":
        return StarfeedError(f"{SERVER}: {message} ({error.detail}); drop those first")
    return StarfeedError(f"{SERVER}: {message} (SQLSTATE {state})")
