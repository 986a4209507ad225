"""`migrate` from one model to another, under rows."""

from uuid import uuid4

import pytest

from starfeed.errors import ConfigError
from tests.support.harness import hour
from tests.support.models import assert_sound, edited, layout, record, table, toml

SHOP, SALE = "dimensions.shop.columns", "facts.sale.columns"
TOWN = {"dimension": "town"}
WHOLE, TIME = {"type": "integer"}, {"type": "timestamptz"}
MODEL = {
    "warehouse": {"foreign_keys": True},
    "dimensions": {
        "town": table("town", {"id": {}, "name": {}}),
        "shop": table(
            "shop", {"id": WHOLE, "name": {"scd": 1}, "size": dict(WHOLE), "home": dict(TOWN)}
        ),
    },
    "facts": {
        "sale": table(
            "sale",
            {
                "id": dict(WHOLE),
                "sold": TIME,
                "paid": TIME,
                "sent": TIME,
                "by": {"dimension": "shop"},
                "to": TOWN | {"required": False},
                "units": dict(WHOLE),
                "double": {"type": "numeric", "sql": "units * 2"},
            },
            as_of="sold",
        )
    },
}
RECORDS = [
    record("town", 1, id="t", name="T"),
    record("shop", 1, id=100, name="A", size=1, home="t"),
    record("shop", 3, id=100, name="B"),
    record("shop", 5, id=100, size=2),
    *(
        record("sale", 1, id=n, sold=hour(sold).isoformat(), paid=hour(30).isoformat(), **rest)
        for n, sold, rest in [(10, 2, {"by": 100}), (20, 4, {"by": 100, "to": "t", "units": 3})]
    ),
]
NUMERIC = {"type": "numeric"}
SAFE = {
    "a table": {"dimensions.new": table("new", {"id": {}}), f"{SHOP}.x": {"dimension": "new"}},
    "columns": {
        f"{SHOP}.x": {"inferred": "?", "previous": True},
        f"{SHOP}.size.current": True,
        f"{SALE}.x": {"type": "date", "date_key": True},
        f"{SALE}.paid": TIME | {"date_key": True},
    },
    "a required reference": {f"{SALE}.x": {"dimension": "shop"}},
    "an optional parent": {f"{SHOP}.home.required": False},
    "wider types": {f"{t}.{c}": NUMERIC for t, c in [(SHOP, "size"), (SALE, "units")]},
    "wider keys": {f"{SHOP}.id": NUMERIC, f"{SALE}.id": NUMERIC},
    "another formula": {f"{SALE}.double.sql": "units + units"},
    "another type of key": {f"{SALE}.id": {}},
    "no foreign keys": {"warehouse.foreign_keys": False},
}
DESTRUCTIVE = {
    "columns": {f"{SHOP}.size": None, f"{SALE}.paid": None},
    "references": {f"{SHOP}.home": None, f"{SALE}.to": None},
    "a dimension": {"dimensions.town": None, f"{SHOP}.home": None, f"{SALE}.to": None},
    "a fact": {"facts.sale": None},
    "another type": {f"{SHOP}.name": WHOLE},
    "another key": {"dimensions.town.key": ["id", "name"]},
    "another type of key": {"dimensions.town.columns.id": WHOLE},
    "another dimension": {"dimensions.new": table("new", {"id": {}}), f"{SALE}.to.dimension": "new"}
    | {f"{SALE}.sent": None},
    "lines": {"facts.sale.lines": {"record": "line", "columns": {"x": {}}}},
}


@pytest.fixture
async def loaded(database):
    await database.migrate(toml(MODEL))
    await database.load(*RECORDS)
    return database


async def change(warehouse, edits, **options):
    await warehouse.migrate(toml(edited(MODEL, edits)), **options)
    await assert_sound(warehouse)


async def everything(warehouse):
    tables = await warehouse.rows(
        "SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname IN ('dw', 'etl')"
    )
    rows = {t: set(await warehouse.rows(f"SELECT t::text FROM {t} AS t")) for (t,) in tables}
    return rows, await layout(warehouse)


async def assert_as_fresh(warehouse, edits):
    model, migrated = toml(edited(MODEL, edits)), await layout(warehouse)
    assert await warehouse.migrate(model) is None
    await warehouse.reset(model)
    assert migrated == await layout(warehouse)


async def sold_by(warehouse):
    return await warehouse.rows(
        """SELECT name, size, date_key FROM dw.fact_sale AS sale
           JOIN dw.dim_shop ON shop_key = by_key ORDER BY sale.id"""
    )


@pytest.mark.parametrize("edits", SAFE.values(), ids=SAFE)
async def test_a_change_that_loses_nothing_makes_no_version(loaded, edits):
    before = await loaded.versions("shop_key, name, size", "dim_shop"), await sold_by(loaded)
    await change(loaded, edits)
    await loaded.load(*RECORDS[:4])
    versions = await loaded.versions("shop_key, name, size", "dim_shop", "shop_key <> 0")
    assert (versions, await sold_by(loaded)) == before
    await assert_sound(loaded)
    await assert_as_fresh(loaded, edits)


@pytest.mark.parametrize("edits", DESTRUCTIVE.values(), ids=DESTRUCTIVE)
async def test_a_change_that_loses_data_needs_leave(loaded, edits):
    before = await everything(loaded)
    with pytest.raises(ConfigError, match="--allow-destructive"):
        await change(loaded, edits)
    assert await everything(loaded) == before
    await change(loaded, edits, allow_destructive=True)
    await assert_as_fresh(loaded, edits)


async def test_type_1_becomes_type_2_and_goes_back(loaded):
    before = await loaded.versions("shop_key, name, size", "dim_shop")
    await change(loaded, {f"{SHOP}.name.scd": 2})
    migrated = await loaded.versions("name, size", "dim_shop"), await sold_by(loaded)
    assert migrated == (
        [("A", 1, 1, 3), ("B", 1, 3, 5), ("B", 2, 5, None)],
        [("A", 1, 20240101), ("B", 1, 20240101)],
    )
    await change(loaded, {})
    assert await loaded.versions("shop_key, name, size", "dim_shop") == before
    await loaded.reset(toml(edited(MODEL, {f"{SHOP}.name.scd": 2})))
    await loaded.load(*RECORDS)
    assert (await loaded.versions("name, size", "dim_shop"), await sold_by(loaded)) == migrated


async def test_another_as_of_or_zone_moves_the_facts(loaded):
    await change(loaded, {"warehouse.timezone": "America/New_York"})
    assert await sold_by(loaded) == [("B", 1, 20231231)] * 2
    await change(loaded, {"facts.sale.as_of": "paid", "warehouse.foreign_keys": False})
    assert await sold_by(loaded) == [("B", 2, 20240102)] * 2
    await change(loaded, {})
    await assert_as_fresh(loaded, {})


async def test_an_as_of_that_some_rows_lack_is_refused(loaded):
    before = await everything(loaded)
    with pytest.raises(ConfigError, match="rows without sent"):
        await change(loaded, {"facts.sale.as_of": "sent"})
    assert await everything(loaded) == before


async def test_the_unknown_member_goes_with_the_last_need_for_it(loaded):
    await change(loaded, {f"{SALE}.to": dict(TOWN)})
    assert await loaded.value("SELECT min(town_key) FROM dw.dim_town") == 0
    await change(loaded, {f"{SALE}.to": None}, allow_destructive=True)
    assert await loaded.rows("SELECT id FROM dw.dim_town") == [("t",)]


async def test_users_indexes_views_and_grants_stay(loaded):
    role = f"reader_{uuid4().hex}"
    await loaded.connection.execute(
        f"""BEGIN; CREATE ROLE {role}; GRANT SELECT ON ALL TABLES IN SCHEMA dw TO {role};
            CREATE INDEX mine_size ON dw.dim_shop (size);
            CREATE INDEX mine_double ON dw.fact_sale (double);
            CREATE VIEW dw.mine AS SELECT name FROM dw.dim_town_current; COMMIT"""
    )
    try:
        await change(loaded, SAFE["wider types"] | {"dimensions.town.columns.x": {}})
        assert await loaded.rows("SELECT name FROM dw.mine WHERE name > ''") == [("T",)]
        assert sum("INDEX mine_" in each for each in await layout(loaded)) == 2
        for name in ("dim_shop", "dim_shop_current", "dim_town_current", "fact_sale"):
            assert await loaded.value(
                f"SELECT has_table_privilege('{role}', 'dw.{name}', 'SELECT')"
            )
    finally:
        await loaded.connection.execute(f"DROP OWNED BY {role}; DROP ROLE {role}")


async def test_a_users_view_in_the_way_is_named_and_stays(loaded):
    await loaded.connection.execute("CREATE VIEW dw.mine AS SELECT size FROM dw.dim_shop")
    before = await everything(loaded)
    for size in (None, NUMERIC):
        with pytest.raises(ConfigError, match=r"view dw\.mine"):
            await change(loaded, {f"{SHOP}.size": size}, allow_destructive=True)
    assert await everything(loaded) == before


@pytest.mark.parametrize("name", ["dw.dim_shop", "dw.dim_shop_current", "etl.batch"])
async def test_a_table_that_starfeed_did_not_create_is_never_altered(database, name):
    await database.connection.execute(
        f"CREATE SCHEMA dw; CREATE SCHEMA etl; CREATE TABLE {name} AS SELECT 1 AS mine"
    )
    before = await everything(database)
    with pytest.raises(ConfigError, match="never alters"):
        await change(database, {}, allow_destructive=True)
    assert await everything(database) == before


async def test_sql_only_prints(loaded, starfeed):
    before = await everything(loaded)
    starfeed.use_model(toml(edited(MODEL, {f"{SHOP}.size": None})))
    printed = starfeed("migrate", "--sql").stdout
    assert 'DROP COLUMN "size"' in printed
    assert await everything(loaded) == before
