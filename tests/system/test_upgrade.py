"""A warehouse that release 0.1 wrote opens whole, and goes on as if it had always been this one."""

from pathlib import Path

import pytest

from starfeed.model.load import parse_model
from tests.support.format_1 import story
from tests.support.harness import Warehouse, customer
from tests.support.loading import replayed, stored
from tests.support.models import assert_sound
from tests.support.reference import expected, in_effect
from tests.support.translation import MODEL, message, snapshot

STAR = [f"dw.{name}" for name in (*parse_model(story.MODEL).tables, "dim_date")]
OPEN_REJECTS = len(story.REJECTED) + 1
# Each table, view and index, with its comments.
_SHAPE = """SELECT relname, description FROM pg_class LEFT JOIN pg_description ON objoid = oid
            WHERE relnamespace = to_regnamespace($1) ORDER BY 1, 2"""


@pytest.fixture
async def old(database, starfeed):
    dump = Path(story.__file__).with_name("warehouse.sql").read_text()
    await database.connection.execute(dump)
    starfeed.use_model(story.MODEL)
    database.star = parse_model(story.MODEL)
    return database


async def test_the_upgrade_changes_no_row_and_traffic_goes_on(old, starfeed):
    before = await stored(old, *STAR)
    assert "starfeed migrate" in starfeed("run", "--drain", code=2).stderr
    starfeed("migrate")
    assert await stored(old, *STAR) == before
    await assert_sound(old, OPEN_REJECTS)
    assert await old.value("SELECT last_commit_at FROM dw.freshness WHERE queue = 'order'")
    upgraded = await old.rows(_SHAPE, "dw")
    await Warehouse(None, old.connection).migrate(
        story.MODEL.replace('"dw"', '"new"').replace('"etl"', '"new_etl"')
    )
    assert upgraded == await old.rows(_SHAPE, "new")

    # What was in flight at the last stop comes back, with one message that was not committed.
    for event, time in [*story.BEFORE[-len(story.IN_FLIGHT) :], story.AFTER[0]]:
        starfeed.publish(message(event), timestamp=int(time.timestamp()))
    with starfeed.channel() as channel:
        deliveries = channel.consume("customer")
        for _ in range(len(story.IN_FLIGHT) + 1):
            next(deliveries)
    starfeed("run", "--drain")
    for event, time in story.AFTER[1:]:
        await old.load(message(event), timestamp=time)
    await old.load(customer(story.ERASED, 5, city="Xanadu"))

    (row,) = starfeed.json("rejects", "show", "--reason", "line 3: ")
    mended = row["body"].replace("NULL", "B")
    assert await replayed(old, row["reject_id"], corrected=mended) == [None]
    await old.connection.execute("UPDATE etl.reject SET body = substr(body, 2)")
    assert await replayed(old) == [None] * len(story.REJECTED)

    found = await snapshot(old.connection)
    erased = found.versions.pop(("customer", story.ERASED))
    assert [set(version.values.values()) for version in erased] == [{None}, {None}]
    assert found == expected(MODEL, [*in_effect(story.BEFORE + story.AFTER), *story.LOADED])
    await assert_sound(old)


async def test_what_it_had_loaded_is_known_for_a_repeat(old, starfeed):
    starfeed("migrate")
    before = await stored(old, *STAR, "etl.reject")
    starfeed("load", "customer", "--file", "-", *story.EXTRACT_OPTIONS, input=story.EXTRACT, code=1)
    entries = await old.value("SELECT count(*) FROM etl.change")
    assert entries == await old.value(
        "SELECT count(*) FROM etl.change WHERE batch_id < (SELECT max(batch_id) FROM etl.batch)"
    )
    # Its entries name no message, so the first repeat of each is logged, to stand in for it.
    for _ in range(2):
        await old.load(*story.READINGS[:2])
        assert await old.value("SELECT count(*) FROM etl.change") == entries + 2
    assert await stored(old, *STAR, "etl.reject") == before
    # Of four readings with one key and time it kept the winner. The losers are news, listed once.
    for _ in range(2):
        await old.load(*story.READINGS)
        *star, rejects = await stored(old, *STAR, "etl.reject")
        assert [*star, [row for row in rejects if row in before[-1]]] == before
        added = [text for text, _ in set(rejects) - set(before[-1])]
        assert [",conflict," in text and "tied" in text for text in added] == [True] * 3
    assert await old.rows(
        """SELECT table_name, count(*) FROM etl.change
           WHERE load_id IS NOT NULL GROUP BY 1 ORDER BY 1"""
    ) == [("dim_customer", 3), ("fact_order_line", 1)]


async def test_what_it_stored_is_left_by_reprocess_and_a_facts_record_by_retract(old, starfeed):
    starfeed("migrate")
    before = await stored(old, *STAR)
    assert starfeed.json("reprocess")["messages"] == 0
    order_id = await old.value("SELECT min(order_id) FROM dw.fact_order_line")
    assert "release 0.1 stored it" in starfeed("retract", "order_line", order_id, code=1).stdout
    assert await stored(old, *STAR) == before

    shown = await snapshot(old.connection)
    member = await old.value("SELECT min(customer_id) FROM dw.dim_customer WHERE NOT is_inferred")
    retraction = starfeed.json("retract", "customer", member)
    assert await snapshot(old.connection) != shown
    starfeed("retract", "--undo", retraction["retraction_id"])
    assert await snapshot(old.connection) == shown
    starfeed("prune", "--before", "0s")
    assert await snapshot(old.connection) == shown
    await assert_sound(old, OPEN_REJECTS)


async def test_the_model_may_change_in_the_same_step(old, starfeed):
    model = story.MODEL.replace("status = {}", "channel = {}").replace(
        "city = { scd = 2", "city = { scd = 1"
    )
    await old.migrate(model, allow_destructive=True)
    await assert_sound(old, OPEN_REJECTS)
    assert await old.value("""SELECT count(*) FROM etl.change WHERE "values" ? 'status'""") == 0


async def test_a_type_2_reference_must_say_what_it_follows(old, starfeed):
    towns = "SELECT name FROM dw.dim_shop AS shop JOIN dw.dim_town USING (town_key)"
    starfeed.use_model(story.OLD_MODEL)
    assert 'columns.town: add follow = "latest"' in starfeed("migrate", code=2).stderr
    assert await old.rows(towns) == [("New",)]
    await old.migrate(story.MODEL.replace('"latest"', '"versions"'))
    assert await old.rows(f"{towns} ORDER BY shop.valid_from") == [("Old",), ("New",)]
    await assert_sound(old, OPEN_REJECTS)
