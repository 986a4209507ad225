"""Connections to RabbitMQ, and the one place where its errors become starfeed's."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, cast

import aio_pika
import aiormq
from aiormq.connection import TCPTransportFactory, TLSTransportFactory, TransportFactory
from pamqp.commands import Connection
from pamqp.frame import unmarshal
from yarl import URL

from starfeed.broker.frames import FrameSorter
from starfeed.errors import ConfigError, OutageError, StarfeedError

SERVER = "RabbitMQ"
ANSWER_SECONDS = 10
# The client gives up after three missed beats and the broker after two, so well within 30 s.
_HEARTBEAT_SECONDS = 5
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

    connection: aio_pika.Connection
    frames: FrameSorter
    transport: asyncio.Transport | None = None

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
        reader.feed_data = self.frames  # type: ignore[assignment,method-assign]
        self.transport = writer.transport  # type: ignore[assignment]
        return reader, writer

    async def open(self) -> None:
        try:
            await self.connection.connect()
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
        channel = await self.connection.channel(
            publisher_confirms=confirms, on_return_raises=confirms
        )
        return cast(aiormq.Channel, await channel.get_underlay_channel())


@asynccontextmanager
async def connected(url: str) -> AsyncIterator[Client]:
    try:
        address = URL(url)
    except ValueError:
        raise ConfigError(
            "STARFEED_AMQP_URL can't be read; percent-encode any @ : / ? # in the password"
        ) from None
    defaults = {"heartbeat": str(_HEARTBEAT_SECONDS), "name": "starfeed"}
    client = Client()
    client.connection = aio_pika.Connection(address.with_query(defaults | dict(address.query)))
    client.connection.kwargs["transport_factory"] = client
    try:
        async with answered():
            await client.open()
        yield client
    finally:
        # A frozen broker never answers the farewell, so the socket is cut in any case.
        closing = asyncio.create_task(_close(client))
        try:
            await asyncio.wait([closing], timeout=2)
        finally:
            if client.transport:
                client.transport.abort()


async def _close(client: Client) -> None:
    with suppress(Exception):
        if client.transport and not client.transport.is_closing():
            client.transport.resume_reading()
        await client.connection.close()
