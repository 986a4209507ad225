"""A TCP relay on loopback, in front of a test's own server, that fails at a chosen moment."""

import select
import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

COMMIT = b"COMMIT;"
BASIC_ACK = b"\x00\x00\x00\x0d\x00\x3c\x00\x50"  # the frame's size, class and method
CONNECTION_CLOSE = b"\x00\x0a\x00\x32"  # its class and method


def _shut(sockets):
    for each in list(sockets):
        with suppress(OSError):  # It has closed already.
            each.shutdown(socket.SHUT_RDWR)


class Relay:
    def __init__(self, url):
        parts = urlsplit(url)
        self._server = parts.hostname, parts.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        login, port = parts.netloc.rpartition("@")[0], self._listener.getsockname()[1]
        self.url = parts._replace(netloc=f"{login}@127.0.0.1:{port}").geturl()
        self._trigger = self._swap = None
        self._clients, self._silent = set(), set()
        threading.Thread(target=self._accept, daemon=True).start()

    def go_silent(self, *, before=None, after=None):
        """The next connection to send these bytes stays open, and carries nothing more."""
        self._silent, self._delivers, self._trigger = set(), bool(after), before or after

    def disarm(self):
        self._trigger = None

    def swap(self, old, new):
        """The next time that a client sends `old`, the server gets `new`."""
        self._swap = old, new

    def is_silent(self):
        return bool(self._silent)

    def cut(self):
        _shut(self._silent)

    def cut_all(self):
        _shut(self._clients)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(OSError):  # This wakes the thread that accepts.
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                self._clients.add(client)
                threading.Thread(target=self._carry, args=[client], daemon=True).start()

    def _carry(self, client):
        with suppress(OSError), client, socket.create_connection(self._server) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(2**16)):
                    return
                if source is client and self._swap and self._swap[0] in data:
                    data, self._swap = data.replace(*self._swap), None
                if source is client and (trigger := self._trigger) and trigger in data:
                    break
                (server if source is client else client).sendall(data)
            self._trigger = None
            if self._delivers:
                server.sendall(data)
                server.recv(2**16)  # the answer that the client never gets
            self._silent.add(client)
            while client.recv(2**16):
                pass
