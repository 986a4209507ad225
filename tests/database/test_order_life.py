"""A fact is what its records give in time order, whichever sources they come from."""

import re
import tomllib
from pathlib import Path
from random import Random

import pytest

from starfeed.control.incomplete import count_waiting
from starfeed.errors import ConfigError
from starfeed.operations.verify.rules import verify
from tests.support.harness import among, eventually
from tests.support.histories import batched, disordered
from tests.support.loading import load_fixture as load_fixture
from tests.support.loading import replayed
from tests.support.mending import emptied
from tests.support.models import assert_sound
from tests.support.order_life import Event, expected, made_up_events, message, model

ROWS = """SELECT id, line_id, placed, buyer_id, status, note, qty, item_id, colour
          FROM dw.fact_sale"""
CASE = Path(__file__).parents[1] / "support" / "cases" / "order-life.toml"
CREATED = Event("whole", "x", 1, {"placed": 0, "buyer": "c1"}, {0: {"qty": 1}, 1: {"qty": 2}})
PAID = Event("part", "x", 2, {"status": "paid"}, {})


async def found(warehouse):
    waiting = await count_waiting(warehouse.connection, warehouse.star)
    return set(await warehouse.rows(ROWS)), waiting["fact_sale"]


@pytest.mark.parametrize("is_keyed", [True, False], ids=["keyed lines", "numbered lines"])
async def test_the_database_agrees_after_every_batch(database, subtests, is_keyed):
    await database.migrate(model(is_keyed))
    for seed in range(25):
        with subtests.test(seed=seed):
            await emptied(database)
            rng, arrived = Random(seed), []
            for batch in batched(rng, disordered(rng, made_up_events(rng, 16, is_keyed))):
                await database.load(*map(message, batch))
                arrived += batch
                assert await found(database) == expected(arrived, is_keyed)
            await assert_sound(database)


async def test_a_replayed_part_takes_its_place(database):
    await database.migrate(model(True))
    early = Event("part", "x", 2, {"status": "held", "note": "a"}, {1: {"qty": 7}})
    queue, body = message(early)
    await database.load(message(CREATED), (queue, body.replace(">7<", ">seven<")))
    await database.load(message(later := PAID._replace(at=3)))
    reject_id = await database.value("SELECT reject_id FROM etl.reject")
    assert await replayed(database, reject_id, corrected=body) == [None]
    assert await found(database) == expected([CREATED, early, later], True)
    await assert_sound(database)


async def test_one_message_may_have_several_parts_with_one_time(database):
    await database.migrate(model(True))
    parts = [CREATED, PAID._replace(at=1), PAID._replace(at=1, values={"note": "a"})]
    await database.load(among(*map(message, parts)))
    assert await found(database) == expected(parts, True)


async def test_a_required_value_that_is_empty_rejects_a_part(database):
    await database.migrate(model(True))
    await database.load(message(CREATED), message(PAID._replace(lines={1: {"qty": None}})))
    assert await found(database) == expected([CREATED], True)
    await assert_sound(database, rejects=1)


async def test_migrate_applies_a_new_default_and_frees_facts_that_waited(database):
    await database.migrate(model(True))
    unpriced = Event("part", "y", 1, {"placed": 0, "buyer": "c1"}, {0: {}})
    await database.load(message(CREATED), message(unpriced))
    await database.migrate(model(True).replace("required = true", "default = 9"))
    await database.migrate(model(True).replace("required = true", "default = 8"))
    assert await found(database) == expected(
        [CREATED, unpriced._replace(lines={0: {"qty": 8}})], True
    )
    await assert_sound(database)


async def test_migrate_refuses_to_take_a_facts_rows_away(database):
    await database.migrate(model(True))
    await database.load(message(CREATED))
    with pytest.raises(ConfigError, match="sale x would lose its rows, since it has no note"):
        await database.migrate(model(True).replace("from = false", "from = false, required = true"))
    assert await found(database) == expected([CREATED], True)


async def test_a_dropped_column_leaves_the_waiting_facts_too(database):
    await database.migrate(model(True))
    await database.load(message(PAID._replace(values={"status": "secret"})))
    await database.migrate(model(True).replace("status =", "state ="), allow_destructive=True)
    assert (
        await database.rows("SELECT FROM etl.incomplete_fact AS t WHERE t::text ~ 'secret'") == []
    )
    await assert_sound(database)


async def test_verify_finds_a_waiting_fact_that_was_lost(database):
    await database.migrate(model(True))
    await database.load(message(PAID))
    await database.connection.execute("DELETE FROM etl.incomplete_fact")
    verdict = await verify(database.connection, database.star)
    assert verdict.broken == {("fact_sale", "wrong waiting fact"): 1}


async def test_status_and_the_metrics_count_waiting_facts(database, starfeed):
    await database.migrate(model(True))
    await database.load(message(PAID))
    starfeed.use_model(model(True))
    assert starfeed.json("status")["waiting_facts"] == {"fact_sale": 1}
    assert "Waiting facts" in starfeed("status").stdout
    worker = starfeed.start()
    await eventually(worker.is_ready)
    series = 'starfeed_waiting_facts{table="fact_sale"} 1.0'
    await eventually(lambda: series in worker.get("/metrics")[1])


async def test_a_load_gives_parts_too(warehouse, load):
    await warehouse.reset(tomllib.loads(CASE.read_text())["model"])
    await load("sale", "id,at,status\n1,2024-03-04T10:00Z,shipped\n")
    lines = ["10,1,5", "20,2,6"]
    created = "".join(f"1,2024-03-01T10:00Z,2024-03-01T10:00Z,C1,{line}\n" for line in lines)
    await load("sale", f"id,at,placed_at,customer,line_id,qty,price\n{created}")
    amended = "1,2024-03-02T10:00Z,10,7,\n1,2024-03-02T10:00Z,20,,true\n"
    await load("sale", f"id,at,line_id,qty,removed\n{amended}")
    await load("sale", "id,at,status\n1,2024-03-05T10:00Z,lost\n1,2024-03-05T10:00Z,found\n")
    rows = await warehouse.printed("SELECT line_id, qty, price, status FROM dw.fact_sale")
    assert rows == ["10|7|5|shipped"]
    assert await warehouse.rows("SELECT kind FROM etl.reject") == [("duplicate_key",)]


def test_check_shows_the_lines_that_a_record_removes(starfeed):
    starfeed.use_model(model(True))
    queue, body = message(PAID._replace(lines={7: None}))
    shown = starfeed("check", queue, "-", input=body).stdout
    assert re.search(r"line_id .*\(line deleted\).*\n.*\nx +paid +7 +true", shown)
