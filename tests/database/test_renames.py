"""`was` renames with the history, and a change of type converts it or is refused."""

from copy import deepcopy
from decimal import Decimal

import pytest

from starfeed.errors import ConfigError
from starfeed.settings import KeyRange
from tests.support.harness import hour
from tests.support.loading import load_fixture as load_fixture
from tests.support.loading import replayed
from tests.support.mending import erased, numbered, reprocessed, retracted, undone
from tests.support.models import assert_sound, edited, layout, record, table, toml

SHOP, SALE = "dimensions.shop.columns", "facts.sale.columns"
WHOLE, TIME = {"type": "integer"}, {"type": "timestamptz"}
LINES = {"record": "line", "key": "n", "deleted": "gone", "columns": {"n": {}, "units": {}}}
MODEL = {
    "warehouse": {"foreign_keys": True},
    "dimensions": {
        "shop": table(
            "shop",
            {"id": {}, "size": {"previous": True, "current": True}, "boss": {"dimension": "shop"}},
        )
    },
    "facts": {
        "sale": table(
            "sale",
            {
                "id": {},
                "sold": dict(TIME),
                "paid": TIME | {"date_key": True},
                "shop": {"dimension": "shop"},
                "note": {"personal": "shop"},
                "length": WHOLE | {"sql": "length(note)"},
            },
            as_of="sold",
            absent="keep",
            lines=LINES,
        )
    },
}


def sale(id, at, line="<n>1</n><units>2</units>", **values):
    return record("sale", at, id=id, line=line, **values)


def moved(path, name, **keys):
    """The edits that rename a column, which still reads what it did."""
    *steps, old = path.split(".")
    spec = MODEL
    for step in [*steps, old]:
        spec = spec[step]
    reading = {} if "sql" in spec else {"from": old}
    return {path: None, ".".join([*steps, name]): spec | reading | {"was": old} | keys}


RENAMES = {
    "columns": moved(f"{SHOP}.size", "area")
    | moved(f"{SALE}.paid", "settled")
    | moved(f"{SALE}.note", "remark")
    | moved(f"{SALE}.length", "letters", sql="length(remark)")
    | moved("facts.sale.lines.columns.units", "count"),
    "keys": moved(f"{SHOP}.id", "code")
    | moved(f"{SALE}.id", "number")
    | moved(f"{SALE}.sold", "day")
    | moved("facts.sale.lines.columns.n", "line")
    | {"dimensions.shop.key": "code", "facts.sale.key": "number", "facts.sale.as_of": "day"}
    | {"facts.sale.lines.key": "line"},
    "references": moved(f"{SHOP}.boss", "owner")
    | moved(f"{SALE}.shop", "seller")
    | {f"{SALE}.note.personal": "seller"},
    "tables": {"dimensions.store": deepcopy(MODEL["dimensions"]["shop"]) | {"was": "shop"}}
    | {"facts.deal": deepcopy(MODEL["facts"]["sale"]) | {"was": "sale"}}
    | {"dimensions.shop": None, "facts.sale": None}
    | {"dimensions.store.columns.boss.dimension": "store"}
    | {"facts.deal.columns.shop.dimension": "store"},
}


@pytest.fixture
async def warehouse(database):
    await database.migrate(toml(MODEL))
    await database.load(
        *(record("shop", at, id=7, size=size, boss=8) for at, size in enumerate(["1", "01", "2"])),
        sale(1, 1, sold=hour(1).isoformat(), paid=hour(24).isoformat(), shop=7, note="Secret"),
        sale(1, 2, "<n>2</n><gone>true</gone>"),
        sale(2, 1, note="It waits"),
    )
    return database


async def cells(warehouse):
    """Each table's values, whatever it and its columns are called."""
    return [
        sorted(sorted(map(str, row)) for row in await warehouse.rows(f"SELECT * FROM dw.{name}"))
        for name in warehouse.star.tables
    ]


async def assert_as_fresh(warehouse, model):
    migrated = await layout(warehouse)
    await warehouse.reset(model)
    # Only the constraints that starfeed never names again may keep their old names.
    differing = migrated ^ await layout(warehouse)
    assert [each for each in differing if " CHECK " not in each and " NOT NULL " not in each] == []


@pytest.mark.parametrize("edits", RENAMES.values(), ids=RENAMES)
async def test_a_rename_keeps_rows_history_and_retractions(warehouse, load, edits):
    gone = await numbered(warehouse, record("shop", 5, id=7, size="9"), sale(1, 5, note="Late"))
    retraction = await retracted(warehouse, gone)
    await load("shop", "id,size,at\n9,1,never\n")
    await warehouse.connection.execute("GRANT SELECT ON dw.dim_shop_current TO PUBLIC")
    before, model = await cells(warehouse), toml(edited(MODEL, edits))
    await warehouse.migrate(model, key_range=KeyRange(1, 1000))
    assert await cells(warehouse) == before
    assert await warehouse.migrate(model) is None
    [dimension] = warehouse.star.dimensions.values()
    assert await warehouse.value(
        "SELECT has_table_privilege('public', $1, 'SELECT')", f"dw.{dimension.views[0]}"
    )
    assert (await reprocessed(warehouse)).totals["records"] == 0
    assert await replayed(warehouse, 1, corrected="id,size,at\n9,1,2024-01-01\n") == [None]
    await undone(warehouse, retraction)
    assert "'Late'" in str(await cells(warehouse))
    assert (await erased(warehouse, dimension.name, "7")).facts == 1
    assert "'Late'" not in str(await cells(warehouse))
    await assert_sound(warehouse)
    await assert_as_fresh(warehouse, model)


async def test_an_old_name_can_be_used_again_but_a_taken_one_cannot(warehouse):
    with pytest.raises(ConfigError, match="'note' exists already"):
        await warehouse.migrate(toml(edited(MODEL, {f"{SALE}.note.was": "paid"})))
    edits = moved(f"{SHOP}.size", "area") | {f"{SHOP}.size": {"from": "other"}}
    for more in ({}, {f"{SHOP}.x": {}}):
        await warehouse.migrate(toml(edited(MODEL, edits | more)))
        found = await warehouse.versions("area, size", "dim_shop", "id = '7'")
        assert found == [("1", None, 0, 1), ("01", None, 1, 2), ("2", None, 2, None)]


async def test_a_change_of_type_converts_the_history(warehouse):
    retraction = await retracted(
        warehouse, await numbered(warehouse, record("shop", 5, id=7, size="3"))
    )
    key = await warehouse.value("SELECT shop_key FROM dw.dim_shop WHERE size = '1'")
    edits = moved(f"{SHOP}.size", "area", type="integer") | {
        f"{SHOP}.id": WHOLE,
        f"{SALE}.paid.type": "date",
        "facts.sale.lines.columns.n": WHOLE,
        "facts.sale.lines.columns.units": {"type": "numeric"},
    }
    await warehouse.migrate(model := toml(edited(MODEL, edits)))
    await undone(warehouse, retraction)
    versions = await warehouse.versions("area, previous_area, current_area", "dim_shop", "id = 7")
    assert versions == [(1, None, 3, 0, 2), (2, 1, 3, 2, 5), (3, 2, 3, 5, None)]
    facts = await warehouse.rows("SELECT shop_key, n, units, paid, paid_key FROM dw.fact_sale")
    assert facts == [(key, 1, Decimal(2), hour(24).date(), 20240102)]
    assert (await reprocessed(warehouse)).totals["records"] == 0
    await assert_sound(warehouse)
    await assert_as_fresh(warehouse, model)


@pytest.mark.parametrize(
    ("edits", "complaint"),
    [
        ({f"{SHOP}.size.type": "integer"}, "'n/a' can't become integer"),
        ({f"{SHOP}.id": WHOLE}, "'007' can't become integer"),
        ({f"{SALE}.sold": {"type": "date"}}, "'2024-01-01T01:00:00Z' can't become date"),
    ],
)
async def test_a_value_that_does_not_convert_is_named(warehouse, edits, complaint):
    await warehouse.load(
        record("shop", 1, id="007", size="n/a"), record("shop", 1, id="007", size=1)
    )
    before = await cells(warehouse)
    with pytest.raises(ConfigError, match=complaint):
        await warehouse.migrate(toml(edited(MODEL, edits)))
    assert await cells(warehouse) == before
    await warehouse.migrate(toml(edited(MODEL, {f"{SHOP}.size": WHOLE | {"null": "n/a"}})))
    await assert_sound(warehouse)
