"""Listens for HTTP, and serves a WSGI application from a thread."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import WSGIApplication

from starfeed.errors import ConfigError
from starfeed.settings import Address


class _Handler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, *_: Any) -> None:
        """Probes and scrapes are no news, and standard error is for JSON lines."""


def family(address: Address) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address.host else socket.AF_INET


def url_of(address: Address, listener: socket.socket) -> str:
    host = f"[{address.host}]" if family(address) == socket.AF_INET6 else address.host
    return f"http://{host}:{listener.getsockname()[1]}"


@contextmanager
def binding(address: Address, setting: str) -> Iterator[None]:
    """`setting` is what the user changes if the address is taken."""
    try:
        yield
    except OSError as error:
        raise ConfigError(
            f"can't listen on {address.host}:{address.port} ({error.strerror}); change {setting}"
        ) from None


@contextmanager
def serving(address: Address, application: WSGIApplication, setting: str) -> Iterator[str]:
    """Gives the server's URL."""

    class Server(ThreadingMixIn, WSGIServer):
        daemon_threads = True
        address_family = family(address)

        def handle_error(self, *_: Any) -> None:
            """A client that hangs up is no news."""

    with binding(address, setting):
        server = Server(address, _Handler)
    server.set_app(application)
    threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
    try:
        yield url_of(address, server.socket)
    finally:
        server.shutdown()
        server.server_close()
