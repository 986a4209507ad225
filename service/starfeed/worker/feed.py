"""How a queue worker gets its messages over one connection. This kind shares its queue."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import contextmanager

from starfeed.broker.client import Client
from starfeed.broker.consumer import Answer, Consumer
from starfeed.broker.delivery import Delivery
from starfeed.control.checkpoints import Position

Take = Callable[[], Awaitable[list[Delivery]]]


class Feed:
    has_lease = False

    def __init__(self, client: Client, queue: str, consumer: Consumer) -> None:
        self.client, self.queue, self.consumer = client, queue, consumer
        self.position = Position()

    async def try_to_start(self) -> bool:
        """False while the worker has to stand by."""
        await self.consumer.start({})
        return True

    async def is_drained(self) -> bool:
        """While it stands by: whether all that the broker held has been committed."""
        return False

    def backlog(self) -> int | None:
        """Messages that wait in the broker, if it has said."""
        return self.consumer.depth.ready if self.consumer.depth else None

    def own_share(self, answer: Answer) -> Answer | None:
        """With what this consumer has yet to get, and how many consumers may hold the rest.

        None if that isn't known: here, a message that is still unsent may go to any of them.
        """
        return None if answer.depth.ready else answer

    async def first_batches(self, take: Take) -> AsyncGenerator[tuple[list[Delivery], int], None]:
        """Those that may have been committed before, each with how many of its deliveries were."""
        return
        yield

    def watch(self, deliveries: list[Delivery]) -> None:
        """Is shown whatever the worker takes."""

    @contextmanager
    def without_lease(self) -> Iterator[None]:
        """While the worker waits for the database."""
        yield

    async def regain_lease(self) -> None:
        """The worker has the lease again after a database outage."""

    async def stop(self) -> None:
        """All that was committed has been acknowledged."""
        await self.consumer.cancel()

    async def leave_word(self) -> None:
        """The broker was lost, and the connection is closed."""
