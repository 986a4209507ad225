"""Children follow their parents' versions; `test_every_kind` has the same in any order."""

import asyncio
from random import Random

from starfeed.model.weight import LIGHT
from tests.support.harness import hour
from tests.support.models import assert_sound, record, table, toml
from tests.support.snowflake import SNOWFLAKE, expected, made_up_events, message, snapshot

TOWN, BOSS = {"dimension": "town"}, {"dimension": "shop"}
SALE = {"id": {}, "sold": {"type": "timestamptz"}, "shop": {"dimension": "shop"}}
MODEL = toml(
    {
        "dimensions": {
            "town": table("town", {"id": {}, "name": {}}),
            "shop": table("shop", {"id": {}, "town": TOWN, "boss": BOSS}),
        },
        "facts": {"sale": table("sale", SALE, as_of="sold")},
    }
)
SHOPS = "(SELECT shop.*, name FROM dw.dim_shop AS shop JOIN dw.dim_town USING (town_key))"


def town(at, name, **values):
    return record("town", at, id="t", name=name, **values)


def shop(at, id="s", **values):
    return record("shop", at, id=id, town="t", **values)


async def spans(warehouse):
    sql = f"SELECT name, valid_from, valid_to FROM {SHOPS} AS shops ORDER BY valid_from"
    return await warehouse.rows(sql)


async def test_a_fact_sees_the_parent_as_it_was_even_when_the_parent_comes_late(database):
    await database.migrate(MODEL)
    await database.load(town(1, "A"), shop(2), record("sale", 0, id=1, sold=hour(4), shop="s"))
    await database.load(town(5, "C"))
    await database.load(town(3, "B"))
    assert await spans(database) == [
        ("A", hour(2), hour(3)),
        ("B", hour(3), hour(5)),
        ("C", hour(5), None),
    ]
    assert (
        await database.value(f"SELECT name FROM dw.fact_sale JOIN {SHOPS} AS s USING (shop_key)")
        == "B"
    )
    await assert_sound(database)


async def test_neither_a_parents_delete_nor_a_childs_gap_opens_a_version(database):
    await database.migrate(MODEL)
    await database.load(shop(2), shop(4, gone="true"), shop(6))
    await database.load(town(3, "A"), town(5, "B"), town(7, None, gone="true"))
    assert await spans(database) == [("A", hour(2), hour(4)), ("B", hour(6), None)]
    await assert_sound(database)


async def test_a_member_points_at_the_latest_version_of_its_own_kind(database):
    await database.migrate(MODEL)
    await database.load(
        town(0, "A"), shop(1, "a", boss="b"), shop(1, "b", boss="b"), shop(1, "c", boss="x")
    )
    await database.load(town(2, "B"))
    assert await database.rows(
        """SELECT DISTINCT shop.id, boss.id, boss.is_current, boss.is_inferred
           FROM dw.dim_shop AS shop JOIN dw.dim_shop AS boss ON boss.shop_key = shop.boss_key
           ORDER BY 1"""
    ) == [("a", "b", True, False), ("b", "b", True, False), ("c", "x", True, True)]
    await assert_sound(database)


async def test_more_children_than_one_page_all_follow(database):
    await database.migrate(MODEL)
    children = LIGHT // 40
    await database.load(town(0, "A"), *(shop(1, id) for id in range(children)))
    await database.load(town(2, "B"))
    counts = await database.rows(f"SELECT name, count(*) FROM {SHOPS} AS s GROUP BY 1 ORDER BY 1")
    assert counts == [("A", children), ("B", children)]


async def test_parents_and_children_may_be_written_at_the_same_time(database):
    await database.migrate(toml(SNOWFLAKE))
    events = made_up_events(Random(3), 200)
    Random(3).shuffle(events)

    async def feed(name):
        async with database.beside() as own:
            for event in events:
                if event.dimension == name:
                    await own.load(message(event))

    await asyncio.gather(*map(feed, ["region", "country", "shop", "sale"]))
    assert await snapshot(SNOWFLAKE, database.connection) == expected(SNOWFLAKE, events)
    await assert_sound(database)
