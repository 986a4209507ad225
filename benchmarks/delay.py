"""A relay on loopback that makes a server seem far away."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import Process
from queue import SimpleQueue
from threading import Thread
from urllib.parse import urlsplit


@contextmanager
def delayed(url: str, round_trip_seconds: float) -> Iterator[str]:
    """Gives a URL for the same server. The relay has its own process, so nothing holds it up."""
    if not round_trip_seconds:
        yield url
        return
    parts = urlsplit(url)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = parts.hostname, parts.port
        relay = Process(target=_serve, args=(listener, server, round_trip_seconds), daemon=True)
        relay.start()
        login, port = parts.netloc.rpartition("@")[0], listener.getsockname()[1]
        try:
            yield parts._replace(netloc=f"{login}@127.0.0.1:{port}").geturl()
        finally:
            relay.kill()
            relay.join()


def _serve(listener: socket.socket, server: tuple[str, int], seconds: float) -> None:
    while True:
        near, far = listener.accept()[0], socket.create_connection(server)
        # The whole delay is on the way back, since a client can't tell the difference.
        for source, target, delay in ((near, far, 0), (far, near, seconds)):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            on_the_way = SimpleQueue()
            Thread(target=_receive, args=(source, on_the_way, delay)).start()
            Thread(target=_deliver, args=(on_the_way, target)).start()


def _receive(source: socket.socket, on_the_way: SimpleQueue, delay: float) -> None:
    with suppress(OSError):
        while data := source.recv(2**20):
            on_the_way.put((time.monotonic() + delay, data))
    on_the_way.put(None)


def _deliver(on_the_way: SimpleQueue, target: socket.socket) -> None:
    with suppress(OSError):
        for due, data in iter(on_the_way.get, None):
            if (early := due - time.monotonic()) > 0:
                time.sleep(early)
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
