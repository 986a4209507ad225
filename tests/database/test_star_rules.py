"""Dimensions and facts of users' own models, before and after some records."""

import pytest

from tests.support.harness import hour, xml
from tests.support.models import assert_sound, layout, record, table, toml

TIME, DAY = {"type": "timestamptz"}, {"type": "date"}
SHOP = {"dimension": "shop"}


def star(shop, sale=None, shop_key=("id",), **warehouse):
    sale = {"id": {}, "sold": TIME} | (sale or {})
    return toml(
        {
            "warehouse": warehouse,
            "dimensions": {
                "town": table("town", {"id": {}, "name": {}}),
                "shop": table("shop", {"id": {}} | shop, shop_key),
            },
            "facts": {"sale": table("sale", sale, as_of="sold")},
        }
    )


def shop(at, id="s", **values):
    return record("shop", at, id=id, **values)


def sale(id, sold, at=0, **values):
    sold = sold if isinstance(sold, str) else hour(sold).isoformat()
    return record("sale", at, id=id, sold=sold, **values)


async def names(warehouse, column="shop_key"):
    sql = f"""SELECT name FROM dw.fact_sale AS sale
              JOIN dw.dim_shop AS shop ON shop.shop_key = sale.{column} ORDER BY sale.id"""
    return [name for (name,) in await warehouse.rows(sql)]


async def test_types_3_and_6_and_both_scopes(database):
    tier = {"previous": True, "current": True}
    await database.migrate(
        star({"tier": tier, "phone": {"scd": 1, "scope": "version"}, "name": {"scd": 1}})
    )
    for change in (shop(1, tier="A", phone=1), shop(4, tier="C", name="N"), shop(2, phone=2)):
        await database.load(change)
    await database.load(shop(3, tier="B", name="O"), shop(5, phone=3))
    assert await database.versions(
        "tier, previous_tier, current_tier, phone, name", "dim_shop"
    ) == [
        ("A", None, "C", "2", "N", 1, 3),
        ("B", "A", "C", "2", "N", 3, 4),
        ("C", "B", "C", "3", "N", 4, None),
    ]


async def test_other_values_of_a_fixed_column_are_counted_or_rejected(database):
    strict = {"scd": 0, "on_change": "reject"}
    await database.migrate(star({"born": {"scd": 0}, "vat": strict, "name": {}}))
    await database.load(shop(1, name="A"), shop(2, born="x", vat="1"))
    await database.load(shop(3, born="y", vat=None), shop(4, vat="2", name="B"), shop(5, vat="1"))
    await database.load(shop(0, vat="3"))
    assert await database.versions("born, vat, name", "dim_shop") == [("x", "1", "A", 1, None)]
    assert await database.value("SELECT sum(ignored) FROM etl.batch_table") == 1
    await assert_sound(database, rejects=2)


async def test_a_parent_is_inferred_in_its_childs_batch_and_followed_afterwards(database):
    await database.migrate(star({"home": {"dimension": "town", "follow": "latest"}}))
    await database.load(shop(1, home="t"), shop(1, "other", home="t"))
    sql = "SELECT DISTINCT name, town.is_inferred FROM dw.dim_shop, dw.dim_town AS town"
    sql += " WHERE town_key = home_key"
    assert await database.rows(sql) == [(None, True)]
    await database.load(
        record("town", 5, id="t", name="New"), record("town", 3, id="t", name="Old")
    )
    assert await database.rows(sql) == [("New", False)]
    assert await database.value("SELECT count(*) FROM dw.dim_shop") == 2
    await assert_sound(database)


async def test_an_inferred_member_brings_the_parent_that_is_part_of_its_key(database):
    await database.migrate(star({"home": {"dimension": "town"}}, {"by": SHOP}, ("home", "id")))
    await database.load(sale(1, 1, by_home_id="t", by_id="s"))
    assert await database.rows(
        """SELECT shop.id, town.id, town.is_inferred FROM dw.fact_sale
           JOIN dw.dim_shop AS shop ON shop_key = by_key
           JOIN dw.dim_town AS town ON town_key = home_key"""
    ) == [("s", "t", True)]
    await assert_sound(database)


async def test_a_fact_without_lines_is_one_row_that_revisions_replace(database):
    await database.migrate(star({}, {"note": {}, "total": {"type": "integer"}}))
    await database.load(sale(1, 1, at=1, note="n", total=5), sale(2, 1, at=1))
    await database.load(sale(1, 1, at=3, total=6), record("sale", 3, id=2, gone="true"))
    await database.load(sale(1, 1, at=2, total=7), sale(2, 1, at=2))
    assert await database.rows("SELECT id, note, total FROM dw.fact_sale") == [("1", None, 6)]
    await assert_sound(database)


async def test_roles_move_apart_under_late_changes_and_foreign_keys(database):
    roles = {"seller": SHOP, "pickup": SHOP | {"required": False}}
    await database.migrate(star({"name": {"inferred": "?"}}, roles, foreign_keys=True))
    await database.load(shop(1, name="A"), shop(5, name="B"), shop(1, "far", name="F"))
    await database.load(sale(1, 4, seller="s", pickup="s"), sale(2, 6, seller="far", pickup="s"))
    await database.load(sale(3, 6, seller="s"), sale(4, 6, pickup="s"))
    assert await names(database, "pickup_key") == ["A", "B", "?"]
    await database.load(shop(3, name="C"), shop(5, name="C"))
    assert await names(database, "seller_key") == ["C", "F", "C"]
    assert await names(database, "pickup_key") == ["C", "C", "?"]
    assert await database.rows("SELECT pickup_key FROM dw.fact_sale WHERE id = '3'") == [(0,)]
    assert await database.value("SELECT count(*) FROM dw.dim_town") == 0
    assert sum("FOREIGN KEY" in each for each in await layout(database)) == 3
    await assert_sound(database, rejects=1)


async def test_composite_keys_and_references(database):
    reference = {"by": SHOP | {"from": ["doc", "no"]}}
    await database.migrate(star({"part": {}, "name": {}}, reference, ("id", "part")))
    await database.load(shop(1, "doc-7", part=12, name="A"), shop(1, "doc-71", part=2, name="B"))
    await database.load(sale(1, 2, doc="doc-71", no=2), sale(2, 2, doc="doc-7", no=12))
    await database.load(sale(3, 2, doc="doc-7"))
    assert await names(database, "by_key") == ["B", "A"]
    assert await database.value("SELECT count(*) FROM dw.dim_shop") == 2
    await assert_sound(database, rejects=1)


async def test_more_date_keys(database):
    keyed = {"date_key": True}
    await database.migrate(
        star(
            {"opened": DAY | keyed | {"scd": 1}, "name": {}},
            {"paid": TIME | keyed, "due": DAY | keyed},
            timezone="Asia/Tokyo",
            foreign_keys=True,
        )
    )
    await database.load(sale(1, 0, paid="2024-12-31T16:00:00Z"), shop(1), shop(2, name="B"))
    await database.load(shop(3, opened="1999-05-06"))
    assert await database.rows("SELECT date_key, paid_key, due_key FROM dw.fact_sale") == [
        (20240101, 20250101, None)
    ]
    assert await database.rows("SELECT opened_key FROM dw.dim_shop") == [(19990506,)] * 2
    assert await database.value("SELECT count(*) FROM dw.dim_date") == 365 + 366 + 365
    await assert_sound(database)


@pytest.mark.parametrize(
    ("zone", "day", "midnight"),
    [
        ("America/New_York", "2024-01-02", 29),
        ("America/Havana", "2024-03-10", 69 * 24 + 5),  # the clocks skip midnight
        ("America/Havana", "2024-11-03", 307 * 24 + 5),  # they show it twice
    ],
)
async def test_a_date_as_of_is_one_moment_whichever_comes_first(database, zone, day, midnight):
    await database.migrate(star({"name": {}}, {"sold": DAY, "by": SHOP}, timezone=zone))
    await database.load(sale(1, day, by="s"))
    await database.load(shop(0, name="A"), shop(midnight, name="B"), shop(midnight + 0.5, name="C"))
    await database.load(sale(2, day, by="s"))
    assert await names(database, "by_key") == ["B", "B"]
    await assert_sound(database)


AWKWARD = ["order", "user", "Mixed Case", 'a"b', "it's", "100%", "%(x)s", ":x", "$1", "a.b", "é\\"]
ALIASES = ["key", "values", "version", "given", "fact", "linked", "found", "excluded", "target"]


@pytest.mark.parametrize(
    ("name", "schema"),
    [("order", "user"), ("A\"b'%s %(x)s :y $1.é\\", "S\"c'%s %(x)s :y $1.é\\")],
    ids=["reserved", "punctuation"],
)
async def test_any_legal_name_works_everywhere(database, name, schema):
    def model(scd, whole, extra):
        columns = {each: {"from": "v", "scd": 1, "previous": True} for each in AWKWARD + ALIASES}
        columns |= {"values": {"from": "id", "type": whole}, "version": {"from": "v", "scd": scd}}
        measures = {each: {"from": "id", "type": whole} for each in AWKWARD[1:] + ALIASES}
        measures |= {"given": TIME | {"from": "sold"}, "%": {"dimension": name, "from": "id"}}
        measures |= {"rest": {"type": "text", "sql": """("100%" % 2)::text || ' :x %s'"""}}
        lines = {"record": "line", "columns": {":": {"dimension": name, "from": "../id"}}}
        child = {"key": {"from": "id"}, "user": {"dimension": name, "from": "id"}}
        keys = {"key": ["key", "fact"], "as_of": "given", "lines": lines}
        return {
            "warehouse": {"schema": schema, "etl_schema": f"{schema}2", "foreign_keys": True},
            "dimensions": {
                name: table("shop", columns | extra, ["values"]),
                "version": table("shop", child, ["key"]),
            },
            "facts": {name: table("sale", measures, **keys)},
        }

    await database.migrate(toml(model(1, "integer", {"'%\"": {"from": "v"}})))
    line = xml("x")
    await database.load(sale(1, 4, line=line), sale(2, 4, line=line), shop(1, 1, v="A"))
    await database.load(shop(5, 1, v="C"), sale(1, 4, at=1, line=line))
    await database.load(shop(3, 1, v="B"))
    await assert_sound(database)
    await database.migrate(toml(model(2, "bigint", {})), allow_destructive=True)
    await assert_sound(database)
    dimension, fact = [
        await database.value("SELECT format('%I.%I', $1::text, $2::text)", schema, prefix + name)
        for prefix in ("dim_", "fact_")
    ]
    assert await database.rows(
        f"""SELECT d.version, d."a""b", d."previous_100%", rest
            FROM {fact} AS f JOIN {dimension} AS d ON d.values = 1
                AND (to_jsonb(d) ->> $1)::bigint = f."%_key" """,
        f"{name}_key",
    ) == [("B", "C", "B", "1 :x %s")]
