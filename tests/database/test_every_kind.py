"""Every kind of column, in a snowflake, agrees with the reference in any order of arrival."""

from random import Random

import pytest

from starfeed.operations.erase import erase
from starfeed.operations.verify.rules import verify
from starfeed.settings import Settings
from tests.support.histories import batched, disordered
from tests.support.mending import emptied
from tests.support.models import assert_sound, edited, toml
from tests.support.snowflake import (
    DEFAULTED,
    KINDS,
    MEMBERS,
    SNOWFLAKE,
    expected,
    made_up_events,
    message,
    snapshot,
)

SHOP = "dimensions.shop.columns"


async def arrive(warehouse, model, rng, arrived, events):
    for batch in batched(rng, disordered(rng, events)):
        await warehouse.load(*map(message, batch))
        arrived += batch
        assert await snapshot(model, warehouse.connection) == expected(model, arrived)
    await assert_sound(warehouse)


@pytest.mark.parametrize("ties", [False, True], ids=["distinct times", "ties"])
async def test_the_database_agrees_after_every_batch(database, subtests, ties):
    await database.migrate(toml(SNOWFLAKE))
    for seed in range(8):
        with subtests.test(seed=seed):
            await emptied(database)
            rng = Random(seed)
            await arrive(database, SNOWFLAKE, rng, [], made_up_events(rng, 24, ties))


def retyped(rng):
    """The snowflake with another kind for each of its columns."""
    kinds = [{"scd": 0}, {"scd": 1}, {"scd": 1, "scope": "version"}, {"scd": 2}]
    return edited(
        SNOWFLAKE,
        {f"{SHOP}.{name}": rng.choice([*kinds, *KINDS.values()]) for name in KINDS}
        | {f"{SHOP}.{name}.default": rng.choice("AB") for name in DEFAULTED}
        | {f"{SHOP}.supplier.follow": rng.choice(["latest", "versions"])}
        | {f"{SHOP}.{n}": {"dimension": "country"} | rng.choice(kinds) for n in ("site", "origin")}
        | {f"dimensions.{name}.columns.name": rng.choice(kinds) for name in ("region", "country")}
        | {"dimensions.country.columns.area.scd": rng.randrange(3)}
        | {"dimensions.region.first_valid_from": f"{rng.choice([1900, 2000])}-01-01T00:00:00Z"}
        | {"warehouse.foreign_keys": rng.choice([True, False])},
    )


@pytest.mark.parametrize("seed", range(3))
async def test_a_migrated_warehouse_equals_one_loaded_under_the_new_model(database, seed):
    rng, arrived = Random(seed), []
    events = made_up_events(rng, 60, ties=seed == 0)
    rng.shuffle(events)
    for step, model in enumerate([retyped(rng), retyped(rng), SNOWFLAKE, retyped(rng)]):
        await database.migrate(toml(model))
        assert await snapshot(model, database.connection) == expected(model, arrived)
        await database.load(*map(message, events[step::4]))
        arrived += events[step::4]
        assert await snapshot(model, database.connection) == expected(model, arrived)
        await assert_sound(database)


async def test_erasing_keeps_every_version_and_its_key(database):
    await database.migrate(toml(SNOWFLAKE))
    await database.load(*map(message, made_up_events(Random(2), 80)))
    spans = [
        f"SELECT {n}_key, valid_from, valid_to FROM dw.dim_{n} WHERE NOT is_inferred ORDER BY 1"
        for n in SNOWFLAKE["dimensions"]
    ]
    before = [await database.rows(each) for each in spans]
    for name in ("shop", "country", "region"):
        for key in MEMBERS[name]:
            dimension = database.star.dimensions[name]
            await erase(database.connection, database.star, Settings(), dimension, key, print)
            assert [await database.rows(each) for each in spans] == before
    await assert_sound(database)


async def test_verify_finds_damage_to_every_kind_of_column(database, subtests):
    await database.migrate(toml(edited(SNOWFLAKE, {"warehouse.foreign_keys": False})))
    *changes, sale = [e for e in made_up_events(Random(1), 60) if not e.deleted]
    unseen = {"sold": sale.time, "seller": ("not", "seen"), "sent_to": ("c1",)}
    sale = sale._replace(dimension="sale", member=("s9",), values=unseen)
    await database.load(*map(message, [*changes, sale]))
    await assert_sound(database)
    real = "NOT is_inferred AND id IS NOT NULL"
    values = [*KINDS, "previous_latest", "previous_spanned", "previous_tracked", "previous_site_id"]
    values += ["current_fixed", "current_spanned", "current_tracked", "site_id", "origin_id"]
    damages = [("dim_shop", f"{name} = 'X'", real, "wrong value") for name in values]
    damages += [
        ("dim_shop", "latest = NULL", "is_inferred", "wrong placeholder"),
        ("dim_shop", "current_tracked = NULL", "shop_key = 0", "wrong placeholder"),
        ("dim_shop", "origin_key = NULL", "shop_key = 0", "wrong key"),
        ("dim_shop", "site_key = 0", real, "wrong key"),
        ("dim_shop", "tracked_or_a = NULL", real, "wrong value"),
        ("dim_country", "neighbour_key = NULL", "neighbour_id IS NOT NULL", "wrong key"),
        ("dim_shop", "market_key = -1", real, "dangling key"),
        ("dim_shop", "chain = 'other'", real, "stray row"),
        ("dim_country", "motto = 'X'", real, "wrong value"),
        ("dim_country", "area_key = NULL", "area_id IS NOT NULL", "wrong key"),
        ("dim_region", "valid_from = '1999-01-01'", real, "missing version"),
        ("fact_sale", "seller_key = 0", "true", "wrong key"),
        ("fact_sale", "pickup_key = seller_key", "pickup_key = 0", "wrong key"),
    ]
    for table, change, where, rule in damages:
        with subtests.test(f"{table}: {change}"):
            await database.connection.execute(
                f"""CREATE TEMP TABLE kept AS TABLE dw.{table};
                    UPDATE dw.{table} SET {change}
                    WHERE ctid = (SELECT min(ctid) FROM dw.{table} WHERE {where})"""
            )
            verdict = await verify(database.connection, database.star)
            await database.connection.execute(
                f"DELETE FROM dw.{table}; INSERT INTO dw.{table} TABLE kept; DROP TABLE kept"
            )
            assert verdict.broken[table, rule] == 1
    await assert_sound(database)
