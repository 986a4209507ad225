"""What orders a member's changes and a fact's revisions: own times, messages' times, or both."""

import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from starfeed.model.load import builtin_text
from tests.support.harness import customer, hour, order
from tests.support.queues import declare_queues

MICROSECOND = timedelta(microseconds=1)


async def starts(warehouse, id=1):
    """{city: its start}, oldest first."""
    sql = "SELECT city, valid_from FROM dw.dim_customer WHERE customer_id = $1 ORDER BY 2"
    return dict(await warehouse.rows(sql, id))


async def status(warehouse):
    return await warehouse.value("SELECT status FROM dw.fact_order_line")


async def test_an_own_time_is_exact_whatever_the_timestamp(warehouse):
    exact = hour(1) + MICROSECOND
    await warehouse.load(customer(city="B", updatedat=exact.isoformat()), timestamp=hour(9))
    await warehouse.load(customer(at=1, city="A"), timestamp=hour(10))
    assert await starts(warehouse) == {"A": hour(1), "B": exact}


async def test_equal_times_apply_in_order_of_arrival_and_make_one_version(warehouse):
    await warehouse.load(customer(at=1, city="A", country="X"), customer(at=1, city="B"))
    assert await warehouse.versions("city, country") == [("B", "X", 1, None)]
    await warehouse.load(customer(at=1, deleted="true"), customer(at=1, city="A"))
    assert await warehouse.versions("city, country") == [("A", "X", 1, None)]
    for name in ("new", "paid", "new"):
        await warehouse.load(order(1, 1, at=1, status=name))
        assert await status(warehouse) == name


async def test_a_sequence_outranks_arrival(database):
    timed = 'time = "updatedat"'
    await database.migrate(builtin_text().replace(timed, f'sequence = "seq"\n{timed}'))
    for seq, name in [(9, "A"), (10, "B"), (2, "C")]:
        await database.load(
            customer(at=1, city=name, seq=seq), order(1, 1, at=1, status=name, seq=seq)
        )
    assert await database.versions() == [("B", 1, None)]
    assert await status(database) == "B"


async def test_untimed_changes_never_merge_and_never_overtake(warehouse):
    await warehouse.load(customer(city="A"), customer(city="B"), timestamp=hour(5))
    await warehouse.load(customer(city="C"), timestamp=hour(5))
    await warehouse.load(customer(city="D"), timestamp=hour(2))
    began = await starts(warehouse)
    assert list(began) == ["A", "B", "C", "D"]
    assert began["A"] == hour(5)
    assert all(MICROSECOND <= b - a < timedelta(seconds=1) for a, b in pairwise(began.values()))


async def test_a_messages_time_is_the_timestamp_if_it_is_usable_or_else_the_receipt(
    starfeed, database
):
    declare_queues(starfeed)
    starfeed.publish(customer(0, city="A"), timestamp=int(hour(5).timestamp()))
    unusable = {1: None, 2: int(time.time()) + 3600, 3: time.time_ns() // 1000}
    for id, timestamp in unusable.items():
        starfeed.publish(customer(id, city="A"), timestamp=timestamp)
    before = datetime.now(UTC)
    starfeed("run", "--drain")
    assert await starts(database, 0) == {"A": hour(5)}
    for id in unusable:
        assert before < (await starts(database, id))["A"] < datetime.now(UTC)


async def test_another_members_message_shifts_no_time(warehouse):
    await warehouse.load(customer(1, city="June"), timestamp=hour(4000))
    await warehouse.load(customer(2, city="A"), customer(3, city="A"), timestamp=hour(800))
    assert await starts(warehouse, 2) == await starts(warehouse, 3) == {"A": hour(800)}


@pytest.mark.parametrize("days", [365, -365])
async def test_a_workers_wrong_clock_shifts_no_time(starfeed, database, tmp_path, days):
    (tmp_path / "sitecustomize.py").write_text(
        f"""import time
seconds, nanoseconds = time.time, time.time_ns
time.time = lambda: seconds() + {days} * 86400
time.time_ns = lambda: nanoseconds() + {days} * 86400 * 10**9"""
    )
    declare_queues(starfeed)
    before, sent = datetime.now(UTC), int(time.time()) - 60
    starfeed.publish(customer(1, city="A"))
    starfeed.publish(customer(2, city="A"), timestamp=sent)
    paths = [str(tmp_path), starfeed.environment.get("PYTHONPATH", "")]
    starfeed.environment["PYTHONPATH"] = ":".join(filter(None, paths))
    starfeed("run", "--drain")
    assert before < (await starts(database, 1))["A"] < datetime.now(UTC)
    assert (await starts(database, 2))["A"].timestamp() == sent


@pytest.mark.parametrize("size", [1, 4], ids=["a batch each", "one batch"])
async def test_timed_and_untimed_records_keep_their_order(warehouse, size):
    times = {"A": None, "B": 3, "C": None, "D": 4}
    changes = [customer(at=at, city=name) for name, at in times.items()]
    revisions = [order(1, 1, at=at, status=name) for name, at in times.items()]
    for end in range(size, 5, size):
        await warehouse.load(*changes[end - size : end], *revisions[end - size : end])
        assert list(await starts(warehouse)) == list(times)[:end]
        assert await status(warehouse) == list(times)[end - 1]


async def test_an_untimed_record_follows_a_change_that_is_timed_after_its_message(warehouse):
    await warehouse.load(customer(at=9, city="A"), order(1, 1, at=9, status="A"), timestamp=hour(1))
    await warehouse.load(customer(city="B"), order(1, 1, status="B"), timestamp=hour(2))
    began = await starts(warehouse)
    assert (list(began), began["A"]) == (["A", "B"], hour(9))
    assert await status(warehouse) == "B"


async def test_a_record_older_than_an_own_time_is_not_moved(warehouse):
    await warehouse.load(customer(at=5, city="B"), order(1, 1, at=5, status="B"))
    await warehouse.load(customer(city="C"), order(1, 1, status="C"))
    await warehouse.load(customer(at=3, city="A"), order(1, 1, at=3, status="A"))
    began = await starts(warehouse)
    assert (list(began), began["A"], began["B"]) == (["A", "B", "C"], hour(3), hour(5))
    assert await status(warehouse) == "C"


async def test_a_time_more_than_a_day_ahead_is_rejected(warehouse):
    now = datetime.now(UTC)
    ahead = {"A": now + timedelta(hours=23), "B": now + timedelta(hours=25)}
    await warehouse.load(*(customer(city=c, updatedat=at.isoformat()) for c, at in ahead.items()))
    assert await starts(warehouse) == {"A": ahead["A"]}
    assert await warehouse.value("SELECT count(*) FROM etl.reject") == 1
