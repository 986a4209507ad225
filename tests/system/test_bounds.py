"""A worker's memory has a bound, however long the logs and however heavy the messages."""

from tests.support.harness import customer, eventually, hour
from tests.support.models import table, toml
from tests.support.moves import consuming

MEMBERS, NIGHTS = 200, 500
WIDE = {"id": {"type": "integer"}} | {f"c{number}": {} for number in range(200)}


async def commits(starfeed, worker, *messages):
    """How far they raise the worker's peak memory, in MB."""
    peak, count = worker.peak_megabytes(), worker.committed()
    starfeed.publish(*messages)
    await eventually(lambda: worker.committed() == count + len(messages), 90)
    return worker.peak_megabytes() - peak


async def test_a_late_record_takes_memory_for_its_lateness_alone(starfeed, database):
    starfeed("migrate")
    rows = [f"{n},Same,{hour(24 * night)}\n" for night in range(NIGHTS) for n in range(MEMBERS)]
    starfeed("load", "customer", "--file", "-", input="id,city,updatedat\n" + "".join(rows))
    worker, last = await consuming(starfeed), 24 * (NIGHTS - 1)

    def everyone(at, city):
        return [customer(n, at, city=city) for n in range(MEMBERS)]

    assert await commits(starfeed, worker, *everyone(last, "Same")) < 15
    assert await commits(starfeed, worker, *everyone(last - 47, "Late")) < 15
    assert await commits(starfeed, worker, *everyone(1, "Early")) < 70
    assert await database.versions(where="customer_id = 7") == [
        ("Same", 0, 1),
        ("Early", 1, 24),
        ("Same", 24, last - 47),
        ("Late", last - 47, last - 24),
        ("Same", last - 24, None),
    ]


async def test_short_records_for_a_wide_table_load_or_are_too_large(starfeed, database):
    def records(ids):
        return "customer", f"<all>{''.join(f'<c id={str(n)!r}/>' for n in ids)}</all>"

    starfeed.use_model(
        toml({"dimensions": {"c": table("c", WIDE, queue="customer", absent="null")}})
    )
    worker = await consuming(starfeed)
    light = [records(range(start, start + 1000)) for start in range(0, 8000, 1000)]
    assert await commits(starfeed, worker, *light) < 120
    heavy, too_heavy = records(range(8000, 14_000)), records(range(100_000))
    assert await commits(starfeed, worker, heavy, too_heavy) < 300
    assert await database.value("SELECT count(*) FROM dw.dim_c") == 14_000
    [(kind, reason)] = await database.rows("SELECT kind, reason FROM etl.reject")
    assert (kind, "weighs more than 5,000,000" in reason) == ("too_large", True)
    assert not worker.events("outage")


async def test_a_message_of_too_many_elements_is_never_parsed(starfeed, database):
    worker = await consuming(starfeed)
    assert await commits(starfeed, worker, ("customer", f"<a>{'<b/>' * 4_000_000}</a>")) < 150
    assert "1,000,000 elements" in await database.value("SELECT reason FROM etl.reject")
