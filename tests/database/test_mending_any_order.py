"""`reprocess`, `retract` and `prune` agree with the references, in any order and batching."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

import pytest

from starfeed.model.load import builtin_text
from starfeed.operations.mend.choices import OneBatch
from tests.database.test_order_life import found
from tests.support import histories, order_life, snowflake, translation
from tests.support.harness import hour
from tests.support.histories import batched, disordered
from tests.support.mending import (
    all_rows,
    emptied,
    numbered,
    pruned,
    reprocessed,
    reprocessed_side_by_side,
    retracted,
    undone,
)
from tests.support.models import assert_sound, edited, toml
from tests.support.reference import expected, in_effect
from tests.support.snowflake import SNOWFLAKE

SEEDS = range(4)
COUNT = 24


class World(NamedTuple):
    """A model with its reference. What has arrived is a list of (event, its message's time)."""

    model: str
    wrong: Callable  # the same tables, misread
    events: Callable
    message: Callable
    stored: Callable
    wanted: Callable
    time_of: Callable = lambda event: event.time


def _misread(text, mistakes):
    def wrong(rng):
        model = text
        for right, mistake in rng.sample(mistakes, rng.randint(1, 3)):
            assert right in model
            model = model.replace(right, mistake, 1)
        return model

    return wrong


def _wrong_snowflake(rng):
    mistakes = [
        ("dimensions.region.columns.name.from", "nothing"),
        ("dimensions.country.columns.name.from", "motto"),
        ("dimensions.country.columns.zone.from", "area"),
        ("dimensions.region.deleted", None),
        ("dimensions.country.time", None),
        ("dimensions.shop.columns.site.from", "origin"),
        ("dimensions.shop.where", {"tracked": ["A"]}),
        ("facts.sale.columns.sold.from", "at"),
    ]
    return toml(edited(SNOWFLAKE, dict(rng.sample(mistakes, rng.randint(1, 4)))))


def _orders(is_keyed):
    model = order_life.model(is_keyed)
    mistakes = [
        ('{ note = "note" }', '{ note = "status" }'),
        ('record = "part"', 'record = "part"\nwhere = { status = ["paid"] }'),
        ('colour = { default = "red" }', 'colour = { default = "red", from = "item" }'),
        ('time = "at"', ""),
    ]
    return World(
        model,
        _misread(model, mistakes),
        lambda rng: disordered(rng, order_life.made_up_events(rng, COUNT, is_keyed)),
        order_life.message,
        found,
        lambda arrived: order_life.expected([event for event, _ in arrived], is_keyed),
        lambda event: hour(event.at),
    )


SHOP_MISTAKES = [
    ("city = { scd = 2 }", 'city = { scd = 2, from = "surname" }'),
    ("surname = { scd = 1 }", 'surname = { scd = 1, from = "nothing" }'),
    ('time = "updatedat"', ""),
    ('deleted = "deleted"', ""),
    ('record = "product"', 'record = "product"\nwhere = { name = ["Pen"] }'),
    ('{ from = "code" }', '{ from = "code", case = "lower" }'),
    ('from = "customerid"', 'from = "id"'),
]
WORLDS = {
    "timed and untimed": World(
        builtin_text(),
        _misread(builtin_text(), SHOP_MISTAKES),
        lambda rng: histories.mixed(rng, COUNT, rng.randint(1, 2)),
        translation.message,
        lambda warehouse: translation.snapshot(warehouse.connection),
        lambda arrived: expected(translation.MODEL, in_effect(arrived)),
    ),
    "snowflake": World(
        toml(SNOWFLAKE),
        _wrong_snowflake,
        lambda rng: disordered(rng, snowflake.made_up_events(rng, COUNT, rng.random() < 0.5)),
        snowflake.message,
        lambda warehouse: snowflake.snapshot(SNOWFLAKE, warehouse.connection),
        lambda arrived: snowflake.expected(SNOWFLAKE, [event for event, _ in arrived]),
    ),
    "keyed lines": _orders(True),
    "numbered lines": _orders(False),
}
in_each_world = pytest.mark.parametrize("world", WORLDS.values(), ids=WORLDS)


async def arrive(warehouse, world, rng, events, earliest=0):
    """By message number: each event, with its message's time."""
    arrived = {}
    for batch in batched(rng, events):
        time = hour(earliest + rng.randrange(COUNT) + 0.5)
        numbers = await numbered(warehouse, *map(world.message, batch), timestamp=time)
        arrived |= {number: (event, time) for number, event in zip(numbers, batch, strict=True)}
    return arrived


async def assert_as_if(warehouse, world, arrived, but=()):
    counted = [each for number, each in arrived.items() if number not in but]
    assert await world.stored(warehouse) == world.wanted(counted)


async def reprocess_case(database, world, rng):
    await database.migrate(world.wrong(rng))
    await emptied(database)
    events = world.events(rng)
    cut = rng.randint(len(events) // 2, len(events))
    arrived = await arrive(database, world, rng, events[:cut])
    gone = rng.sample(list(arrived), 3)
    retraction = await retracted(database, gone)
    await database.migrate(world.model)
    arrived |= await arrive(database, world, rng, events[cut:])
    is_forked = rng.random() < 0.6
    reports = (
        await reprocessed_side_by_side(database) if is_forked else [await reprocessed(database)]
    )
    assert not any(report.left for report in reports)
    await assert_as_if(database, world, arrived, but=gone)
    await undone(database, retraction)
    await assert_as_if(database, world, arrived)
    await assert_sound(database)
    rows = await all_rows(database)
    assert (await reprocessed(database)).totals["records"] == 0
    assert await all_rows(database) == rows


async def retract_case(database, world, rng):
    await emptied(database)
    events = world.events(rng)
    cut = rng.randint(len(events) // 2, len(events))
    arrived = await arrive(database, world, rng, events[:cut])
    some = rng.sample(list(arrived), rng.randint(1, len(arrived)))
    first = await retracted(database, some)
    await assert_as_if(database, world, arrived, but=some)
    arrived |= await arrive(database, world, rng, events[cut:])
    batch_id = rng.choice(list(arrived)) // 100_000
    others = [number for number in arrived if number // 100_000 == batch_id]
    second = await retracted(database, OneBatch(batch_id))
    await assert_as_if(database, world, arrived, but=some + others)
    await assert_sound(database)
    await undone(database, first)
    await assert_as_if(database, world, arrived, but=others)
    await undone(database, second)
    await assert_as_if(database, world, arrived)
    await assert_sound(database)


async def prune_case(database, world, rng):
    await emptied(database)
    events, before = world.events(rng), rng.randrange(COUNT)
    may_wait = [(world.time_of(e) or hour(before)) >= hour(before) for e in events]
    waits = [may and rng.random() < 0.7 for may in may_wait]
    early, later = (
        [event for event, own in zip(events, waits, strict=True) if own == wanted]
        for wanted in (False, True)
    )
    arrived = await arrive(database, world, rng, early)
    rows = await all_rows(database)
    for moment in (before // 2, before):
        await pruned(database, hour(moment))
        assert await all_rows(database) == rows
    await assert_sound(database)
    more = await arrive(database, world, rng, later, earliest=before)
    await assert_as_if(database, world, arrived | more)
    if gone := list(more)[::2]:
        await retracted(database, gone)
        await assert_as_if(database, world, arrived | more, but=gone)
    await assert_sound(database)


@in_each_world
@pytest.mark.parametrize("case", [reprocess_case, retract_case, prune_case])
async def test_the_database_agrees(database, subtests, world, case):
    await database.migrate(world.model)
    for seed in SEEDS:
        with subtests.test(seed=seed):
            await case(database, world, Random(seed))
