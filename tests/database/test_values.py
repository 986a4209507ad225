"""The steps from a message to a value, through the database, loads, erasure and replay."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

from starfeed.errors import StarfeedError
from starfeed.model.keys import typed_key
from starfeed.operations.erase import erase
from starfeed.operations.verify.rules import verify
from starfeed.settings import Settings
from tests.support.harness import hour
from tests.support.loading import load_fixture as load_fixture
from tests.support.loading import replayed

LEAST, GREATEST = "0001-01-01T00:00:00", "9999-12-31T23:59:59.9999999"
ENDS = """
warehouse.timezone = "{zone}"
[dimensions.c]
queue = "q"
key = "id"
time = "at"
columns = {{ id = {{}}, city = {{ scd = {scd} }}, due = {{ type = "timestamptz"{more} }} }}
[facts.f]
queue = "q"
key = "n"
as_of = "at"
columns = {{ n = {{}}, at.type = "date", due = {{ type = "timestamptz"{more} }} }}
"""


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Los_Angeles"])
async def test_infinities_survive_the_log_date_keys_and_a_rebuild(database, zone):
    def message(id, due, day, city="A"):
        values = f'due="{due}" at="2024-01-0{day}"'
        return "q", f'<e><c id="{id}" city="{city}" {values}/><f n="{id}" {values}/></e>'

    await database.migrate(ENDS.format(zone=zone, scd=2, more=""))
    await database.load(message(1, LEAST, 2), message(2, GREATEST, 2))
    await database.load(message(1, LEAST, 3), message(2, GREATEST, 1, "B"))
    await database.migrate(ENDS.format(zone=zone, scd=1, more=", date_key = true"))
    await database.load(message(3, GREATEST, 1))
    for table, key in (("dim_c", "id"), ("fact_f", "n")):
        rows = await database.rows(f"SELECT {key}, due::text, due_key FROM dw.{table} ORDER BY 1")
        assert rows == [("1", "-infinity", None), ("2", "infinity", None), ("3", "infinity", None)]
    assert (await verify(database.connection, database.star)).findings == []


SHOP = """
queues.q.keep = ["/"]
[dimensions.buyer]
queue = "q"
key = ["system", "id"]
time = { from = "{Day}{Clock}", format = "%Y%m%d%H%M" }
[dimensions.buyer.columns]
system = { from = "$headers/system", case = "lower" }
id = { replace = [["^0+", ""]] }
name = { from = "{First} {Last}" }
town = { from = "$headers/town | NewTown | Town" }
origin = { value = "shop" }
credit = { type = "numeric", format = "1.234,56", min = 0 }
"""
BUYERS = "SELECT system, id, name, town, origin, credit, valid_from FROM dw.dim_buyer ORDER BY 2, 7"
TEN = datetime(2024, 3, 5, 10, tzinfo=UTC)


async def test_rows_take_the_same_steps(warehouse, load):
    await warehouse.reset(SHOP)
    summary = await load(
        "buyer",
        "System;Id;Day;Clock;First;Last;NewTown;Town;Credit\n"
        "CRM;007;20240305;1000;Ann;Lee;;Ayton;1,50\n"
        "crm;7;20240305;1100;/;/;Beeton;Ayton;/\n"
        "crm;8;20240305;1000;Bo;Ek;;;5-\n",
    )
    assert summary.reasons[0].startswith("line 4: buyer crm, 8: credit '5-' is less than")
    assert await warehouse.rows(BUYERS) == [
        ("crm", "7", "Ann Lee", "Ayton", "shop", Decimal("1.5"), TEN),
        ("crm", "7", "Ann Lee", "Beeton", "shop", Decimal("1.5"), TEN.replace(hour=11)),
    ]


async def test_a_columns_format_is_settled_from_its_cleaned_cells(warehouse, load):
    await warehouse.reset(
        """[dimensions.item]
        key = "id"
        columns.id = {}
        columns.name.case = "upper"
        columns.price = { type = "numeric", null = ["9.99"], replace = [[" EUR", ""]] }"""
    )
    summary = await load("item", "id;name;price\n1;a;1.234 EUR\n2;b;5,5 EUR\n3;c;9.99\n4;NULL;1\n")
    assert "--null NULL" in summary.reasons[0]
    rows = await warehouse.rows("SELECT name, price FROM dw.dim_item ORDER BY id")
    assert rows == [("A", 1234), ("B", Decimal("5.5")), ("C", None)]


async def test_a_querys_numbers_ignore_a_format_and_a_column_may_replace_a_template(
    warehouse, load
):
    await warehouse.reset(SHOP)
    query = "SELECT 'crm' AS system, 7 AS id, 'Ann Lee' AS name, 1.234 AS credit"
    await load("buyer", query=query, at=TEN)
    row = ("crm", "7", "Ann Lee", None, "shop", Decimal("1.234"), TEN)
    assert await warehouse.rows(BUYERS) == [row]


async def test_a_reject_whose_key_is_in_a_header_is_redacted_and_can_be_replayed(database):
    await database.migrate(SHOP)
    body = "<buyer><Id>007</Id><Day>20240305</Day><Clock>1000</Clock><Last>Lee</Last></buyer>"
    await database.load(("q", body), headers={"system": "CRM", "town": "Ayton", "who": "Ann"})
    buyer = database.star.dimensions["buyer"]
    key = typed_key(buyer, ["CRM", "007"])
    assert (await erase(database.connection, database.star, Settings(), buyer, key, print)).rejects
    left = await database.value("SELECT concat(encode(body, 'escape'), properties) FROM etl.reject")
    assert not [word for word in ("Lee", "Ayton", "Ann") if word in left]
    # Half a name is still half a name, so the model has to allow it.
    await database.migrate(SHOP.replace("{First}", "{First?}"))
    assert await replayed(database) == [None]
    assert await database.rows(BUYERS) == [("crm", "7", None, None, None, None, TEN)]


FAR = """
[dimensions.item]
record = "list[kind='good']//item | extra"
key = "id"
columns = { id = { from = "@id", type = "integer" }, plant.from = "PATH", root.from = "$root" }
"""


def large(head=""):
    items = "".join(f'<item id="{n}"><pad>{"x" * 2000}</pad></item>' for n in range(1500))
    good = f"<list><kind>good</kind><head><in><plant>P</plant></in></head>{head}{items}</list>"
    return f'<all>{good}<list><kind>bad</kind><item id="-1"/></list><extra id="-2"/></all>'


@pytest.mark.parametrize("path", ["../head//plant", "..//plant", "{../gone | ../head/in/plant}"])
async def test_fuller_paths_in_a_file_that_is_read_in_pieces(warehouse, load, path):
    await warehouse.reset(FAR.replace("PATH", path).replace(" | extra", ""))
    summary = await load("item", large('<item id="x"/>'), at=hour(0))
    assert summary.rejected == 1
    assert b"<plant>P</plant>" in await warehouse.value("SELECT body FROM etl.reject")
    assert "'x' is not a number" in (await replayed(warehouse))[0]
    rows = await warehouse.rows("SELECT plant, root, count(*) FROM dw.dim_item GROUP BY 1, 2")
    assert rows == [("P", None, 1500)]


async def test_a_search_through_all_of_a_large_files_records_is_refused(warehouse, load):
    await warehouse.reset(FAR.replace("PATH", "..//pad"))
    with pytest.raises(StarfeedError, match=r"\.\.//pad would search all the records"):
        await load("item", large(), at=hour(0))
    await warehouse.reset(FAR.replace("PATH", "pad"))
    await load("item", large(), at=hour(0))
    assert await warehouse.rows("SELECT min(id), count(*) FROM dw.dim_item") == [(-2, 1501)]
