"""Connections to RabbitMQ, and the one place where its errors become starfeed's."""

import asyncio
import ssl
from asyncio import FIRST_COMPLETED
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, cast

import aio_pika
import aiormq
from aiormq.connection import TCPTransportFactory, TLSTransportFactory, TransportFactory
from pamqp.commands import Connection
from pamqp.frame import unmarshal
from yarl import URL

from starfeed.broker.addresses import addresses, may_be_cluster
from starfeed.broker.frames import FrameSorter
from starfeed.errors import ConfigError, OutageError, StarfeedError

SERVER = "RabbitMQ"
ANSWER_SECONDS = 10
_HEAD_START_SECONDS = 1
_NOT_ALLOWED = 530


@asynccontextmanager
async def answered(seconds: float | None = ANSWER_SECONDS) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except asyncio.CancelledError:
        # A connection that closes cancels whatever waits on it.
        task = asyncio.current_task()
        if task is None or task.cancelling():
            raise
        raise OutageError(SERVER, "the connection closed") from None
    except (aiormq.ProbableAuthenticationError, aiormq.AuthenticationError):
        raise ConfigError(f"{SERVER} refused the login; check STARFEED_AMQP_URL") from None
    except aiormq.ChannelAccessRefused as error:
        if "exclusive use" in str(error):
            raise OutageError(SERVER, str(error)) from None
        raise StarfeedError(f"{SERVER}: {error}; grant it to starfeed's user") from None
    except (aiormq.AMQPError, OSError, RuntimeError) as error:
        is_closed = isinstance(error, RuntimeError)  # whose text is only an object's repr
        cause = "the channel closed" if is_closed else str(error) or "no answer"
        raise OutageError(SERVER, cause) from None


class Client(TransportFactory):
    """A connection, with its socket at hand so that a full consumer can stop reading."""

    frames: FrameSorter

    def __init__(self, address: URL, may_be_cluster: bool) -> None:
        self.address, self.may_be_cluster = address, may_be_cluster
        self.transport: asyncio.Transport | None = None
        self.on_failure: Callable[[StarfeedError], None] = lambda _: None
        self.was_reset = False  # by the other end, which a node that froze or vanished can't do
        self._connection = aio_pika.Connection(address)
        self._connection.kwargs["transport_factory"] = self

    async def create(
        self, url: URL, **options: Any
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        factory = TLSTransportFactory() if url.scheme == "amqps" else TCPTransportFactory()
        try:
            reader, writer = await factory.create(url, **options)
        except aiormq.AMQPConnectionError as error:
            if isinstance(error.__cause__, ssl.SSLCertVerificationError):
                raise ConfigError(
                    f"{SERVER}'s certificate can't be verified ({error.__cause__.verify_message}); "
                    "check the host and cafile in STARFEED_AMQP_URL"
                ) from None
            raise
        except OSError as error:  # The factory wraps the socket's errors, so this is a file's.
            raise ConfigError(
                f"a TLS file can't be read ({error.strerror}); "
                "check cafile, certfile and keyfile in STARFEED_AMQP_URL"
            ) from None
        self.frames = FrameSorter(reader.feed_data)
        reader.feed_data = self._feed  # type: ignore[assignment,method-assign]
        self.transport = writer.transport  # type: ignore[assignment]
        self._notice_reset(reader)
        return reader, writer

    def _feed(self, data: bytes) -> None:
        try:
            self.frames(data)
        except StarfeedError as error:
            self.on_failure(error)
            self.cut()

    def _notice_reset(self, reader: asyncio.StreamReader) -> None:
        feed_eof, set_exception = reader.feed_eof, reader.set_exception

        def on_end() -> None:
            self.was_reset |= bool(self.transport and not self.transport.is_closing())
            feed_eof()

        def on_error(error: Exception) -> None:
            self.was_reset |= isinstance(error, ConnectionError)
            set_exception(error)

        reader.feed_eof = on_end  # type: ignore[method-assign]
        reader.set_exception = on_error  # type: ignore[assignment,method-assign]

    async def open(self) -> None:
        async with answered():
            await self._open()

    async def _open(self) -> None:
        try:
            await self._connection.connect()
        except StopAsyncIteration:  # aiormq's word for a socket that closed between two frames
            raise OutageError(SERVER, "the connection closed") from None
        except aiormq.InvalidFrameError:
            # aiormq doesn't say why the broker turned down the virtual host.
            answer = unmarshal(self.frames.last_passed)[2]
            if not isinstance(answer, Connection.Close):
                raise
            cause = answer.reply_text or ""
            if answer.reply_code == _NOT_ALLOWED and "limit" not in cause:
                raise ConfigError(f"{SERVER}: {cause}; check STARFEED_AMQP_URL") from None
            raise OutageError(SERVER, cause) from None

    async def channel(self, confirms: bool = False) -> aiormq.Channel:
        """aio-pika's underlay channel, which has no message objects to pay for."""
        channel = await self._connection.channel(publisher_confirms=confirms)
        return cast(aiormq.Channel, await channel.get_underlay_channel())

    async def close(self) -> None:
        with suppress(Exception):
            if self.transport and not self.transport.is_closing():
                self.transport.resume_reading()
            await self._connection.close()

    def cut(self) -> None:
        if self.transport:
            self.transport.abort()


@asynccontextmanager
async def connected(url: str, attempt: int = 0) -> AsyncIterator[Client]:
    """To the first host that answers. Each `attempt` starts at the next one, since a node that
    accepts connections may still be cut off from its cluster.
    """
    hosts = addresses(url)
    first = attempt % len(hosts)
    clients = [Client(host, may_be_cluster(hosts)) for host in hosts[first:] + hosts[:first]]
    try:
        client = await _first_to_open(clients)
        for other in clients:
            if other is not client:
                other.cut()
        try:
            yield client
        finally:
            await _leave(client)
    finally:
        for client in clients:
            client.cut()


async def _leave(client: Client) -> None:
    """A frozen or blocked broker never answers the farewell, so the socket is cut in any case."""
    closing = asyncio.create_task(client.close())
    try:
        await asyncio.wait([closing], timeout=2)
    finally:
        client.cut()
        # Once cancelled, aio-pika waits for a callback that may never come, and blocks the exit.
        while closing.cancel():
            await asyncio.wait([closing], timeout=0.05)


async def _first_to_open(clients: list[Client]) -> Client:
    """A silent host holds up the next for only a moment, and may still answer first."""
    untried = list(clients)
    opening: dict[asyncio.Task[None], Client] = {}
    errors: list[BaseException] = []
    try:
        while untried or opening:
            if untried:
                client = untried.pop(0)
                opening[asyncio.create_task(client.open())] = client
            patience = _HEAD_START_SECONDS if untried else None
            done, _ = await asyncio.wait(opening, timeout=patience, return_when=FIRST_COMPLETED)
            for task in done:
                client = opening.pop(task)
                if not (error := task.exception()):
                    return client
                errors.append(error)
    finally:
        for task, client in opening.items():
            client.cut()
            task.cancel()
        await asyncio.gather(*opening, return_exceptions=True)
    # A refused login says more than a host that is down.
    raise min(errors, key=lambda error: isinstance(error, OutageError))
