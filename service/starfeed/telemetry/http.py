"""Serves a WSGI application from a thread."""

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
        """A request line may hold a member's key."""


@contextmanager
def serving(address: Address, application: WSGIApplication, setting: str) -> Iterator[str]:
    """Gives the server's URL. `setting` is what the user changes if the address is taken."""

    class Server(ThreadingMixIn, WSGIServer):
        daemon_threads = True
        address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET

        def handle_error(self, *_: Any) -> None:
            """A client that hangs up is no news."""

    try:
        server = Server(address, _Handler)
    except OSError as error:
        raise ConfigError(
            f"can't listen on {address.host}:{address.port} ({error.strerror}); change {setting}"
        ) from None
    server.set_app(application)
    threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
    try:
        host = f"[{address.host}]" if ":" in address.host else address.host
        yield f"http://{host}:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()
