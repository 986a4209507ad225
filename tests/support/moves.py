"""One customer's moves, with no time and no id: any loss, repeat or swap shows in the versions."""

from starfeed.postgres.connection import connected
from tests.support.harness import Warehouse, customer, eventually

ONLY_CUSTOMERS = ("--queue", "customer")


def cities(count, start=0):
    return [f"C{number}" for number in range(start, start + count)]


def move(starfeed, names, **properties):
    starfeed.publish(*(customer(city=city) for city in names), **properties)


async def consuming(starfeed, *arguments):
    worker = starfeed.start(*ONLY_CUSTOMERS, *arguments)
    await eventually(lambda: worker.events("consuming") and worker.is_ready())
    return worker


async def assert_history(url, names):
    """Waits for the last move. It connects anew, since the server may have restarted."""
    async with connected(url) as connection:
        warehouse = Warehouse(url, connection)
        last = "SELECT count(*) FROM dw.dim_customer WHERE is_current AND city = $1"
        await eventually(lambda: warehouse.value(last, names[-1]), 60)
        assert [city for city, *_ in await warehouse.versions()] == list(names)
        assert await warehouse.value("SELECT count(*) FROM etl.reject") == 0
