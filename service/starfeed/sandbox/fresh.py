"""An empty database or vhost on a running server, dropped after use."""

import base64
import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote, unquote, urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import asyncpg

from starfeed.sandbox.blocking import run_blocking


@contextmanager
def fresh_database(admin_url: str, options: str = "") -> Iterator[str]:
    """Yield the URL of a new database. The user of `admin_url` needs CREATEDB."""
    name = _new_name()
    run_blocking(_execute(admin_url, f"CREATE DATABASE {name} {options}"))
    try:
        yield _with_path(admin_url, name)
    finally:
        run_blocking(_execute(admin_url, f"DROP DATABASE {name} WITH (FORCE)"))


@contextmanager
def fresh_vhost(amqp_url: str, management_url: str) -> Iterator[str]:
    """Yield the URL of a new vhost. `management_url` holds an administrator's name and password."""
    name = _new_name()
    user = quote(unquote(urlsplit(amqp_url).username or "guest"), safe="")
    _manage(management_url, "PUT", f"vhosts/{name}")
    try:
        everything = {"configure": ".*", "write": ".*", "read": ".*"}
        _manage(management_url, "PUT", f"permissions/{name}/{user}", everything)
        yield _with_path(amqp_url, name)
    finally:
        _manage(management_url, "DELETE", f"vhosts/{name}")


def _new_name() -> str:
    return f"starfeed_{secrets.token_hex(6)}"


def _with_path(url: str, name: str) -> str:
    return urlsplit(url)._replace(path=f"/{name}").geturl()


async def _execute(url: str, statement: str) -> None:
    connection = await asyncpg.connect(url, command_timeout=60)
    try:
        await connection.execute(statement)
    finally:
        await connection.close()


def _manage(url: str, method: str, resource: str, body: dict[str, str] | None = None) -> None:
    parts = urlsplit(url)
    login, _, address = parts.netloc.rpartition("@")
    request = Request(
        f"{parts.scheme}://{address}{parts.path.rstrip('/')}/api/{resource}",
        method=method,
        data=json.dumps(body).encode() if body else None,
        headers={
            "Authorization": f"Basic {base64.b64encode(unquote(login).encode()).decode()}",
            "Content-Type": "application/json",
        },
    )
    # An HTTP proxy from the environment can't reach loopback, and shouldn't see the password.
    build_opener(ProxyHandler({})).open(request, timeout=60).close()
