"""A private PostgreSQL and RabbitMQ together, for as long as a `with` block lasts."""

import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import FrameType

from starfeed.sandbox.postgres import Postgres
from starfeed.sandbox.rabbitmq import RabbitMQ

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass(frozen=True)
class Servers:
    postgres: Postgres
    rabbitmq: RabbitMQ


@contextmanager
def private_servers() -> Iterator[Servers]:
    """Start both servers, and remove them afterwards. Call it from the main thread.

    Inside the block, SIGTERM and SIGHUP act as Ctrl-C does, unless they are handled already.
    """
    fatal = [each for each in ENDING_SIGNALS if signal.getsignal(each) == signal.SIG_DFL]
    with _handling(fatal, signal.default_int_handler):
        cleanup = ExitStack()
        try:
            rabbitmq = RabbitMQ()
            cleanup.callback(rabbitmq.close)
            rabbitmq.launch()  # The slower one boots while the other is set up.
            postgres = Postgres()
            cleanup.callback(postgres.close)
            postgres.start()
            rabbitmq.start()
            yield Servers(postgres, rabbitmq)
        finally:
            # A second Ctrl-C here would leave a server running.
            with _handling(ENDING_SIGNALS, signal.SIG_IGN):
                cleanup.close()


@contextmanager
def _handling(
    signals: Iterable[signal.Signals],
    handler: Callable[[int, FrameType | None], object] | signal.Handlers,
) -> Iterator[None]:
    with ExitStack() as restore:
        for each in signals:
            restore.callback(signal.signal, each, signal.signal(each, handler))
        yield
