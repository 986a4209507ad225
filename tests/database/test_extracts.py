"""A full extract is a statement about every key at its time."""

from datetime import timedelta
from decimal import Decimal
from random import Random

import pytest

from starfeed.errors import StarfeedError
from starfeed.operations.mend.choices import OneLoad
from tests.support.harness import customer, hour, order
from tests.support.histories import batched
from tests.support.loading import load_fixture as load_fixture
from tests.support.loading import replayed
from tests.support.mending import all_rows, emptied, pruned, retracted, undone
from tests.support.models import assert_sound
from tests.support.reference import Change, Item, Revision, expected
from tests.support.translation import MODEL, message, snapshot

ORDERS = "id,customerid,orderdate,product,quantity,unitprice"
SEEDS = range(12)


def people(numbers, city="A"):
    return "id,city\n" + "".join(f"{number},{city}\n" for number in numbers)


async def test_extracts_give_the_same_in_either_order(warehouse, load):
    await load("customer", people([1]), at=hour(2), full=True)
    await load("customer", people([1, 2]), at=hour(1), full=True)
    await warehouse.load(customer(3, 0, city="late"))
    assert await warehouse.versions("customer_id", where="customer_id > 1") == [
        (3, 0, 1),
        (2, 1, 2),
    ]


async def test_an_extract_that_would_end_too_many_is_refused(warehouse, load):
    await load("customer", people(range(1003)), at=hour(1), full=True)
    before = await all_rows(warehouse, "dw", "etl")
    with pytest.raises(StarfeedError, match=r"1,002 of the 1,003 .*--allow-destructive"):
        await load("customer", people([1], "B"), at=hour(2), full=True)
    trial = await load("customer", people([1], "B"), at=hour(2), full=True, dry_run=True)
    assert "--allow-destructive" in trial.notes[-1]
    assert await all_rows(warehouse, "dw", "etl") == before
    await load("customer", people(range(903)), at=hour(2), full=True)
    await load("customer", people([1]), at=hour(3), full=True, allow_destructive=True)
    assert await warehouse.value("SELECT count(*) FROM dw.dim_customer_current") == 1


async def test_a_key_that_an_extract_has_twice_is_left_as_it_was(warehouse, load):
    await warehouse.load(customer(1, 0, city="Old"))
    await load("customer", "id,city\n1,A\n2,B\n2,B\n1,C\n", at=hour(1), full=True, batch_size=1)
    assert await warehouse.rows("SELECT kind FROM etl.reject") == [("duplicate_key",)] * 2
    assert await replayed(warehouse) == []
    assert await warehouse.versions() == [("Old", 0, None), ("B", 1, None)]
    assert await replayed(warehouse, 1) == [None]
    assert await warehouse.versions(where="customer_id = 1") == [("Old", 0, 1), ("A", 1, None)]


async def test_a_replay_counts_for_the_rerun_of_a_killed_load(warehouse, load, monkeypatch):
    await load("customer", people([1, 2, 3]), at=hour(1), full=True)
    broken = people([1, "2?"])
    with monkeypatch.context() as killed:
        killed.setattr("starfeed.operations.backfill.load.finish_extract", None)
        with pytest.raises(TypeError):
            await load("customer", broken, at=hour(2), full=True)
    await load("customer", broken, at=hour(2), full=True)
    alive = "SELECT customer_id FROM dw.dim_customer_current ORDER BY 1"
    assert await warehouse.rows(alive) == [(1,), (2,), (3,)]
    assert await replayed(warehouse, 1, corrected=people([2])) == [None]
    assert await warehouse.rows(alive) == [(1,), (2,)]
    await assert_sound(warehouse)


async def test_unchanged_nights_take_little_room_and_still_end_a_late_change(warehouse, load):
    size = """SELECT sum(pg_total_relation_size(oid)) FROM pg_class
              WHERE relkind = 'r' AND relnamespace::regnamespace::text IN ('dw', 'etl')"""
    members, sizes = 4000, []
    for night in range(10):
        await load("customer", people(range(members)), at=hour(24 * night), full=True)
        sizes.append(await warehouse.value(size))
    assert (sizes[-1] - sizes[1]) / 8 / members < 32
    await warehouse.load(customer(1, 30, city="B"), customer(1, 100, city="C"))
    await pruned(warehouse, hour(130))
    await warehouse.load(customer(1, 200, city="D"), customer(2, 200, deleted="true"))
    assert await warehouse.versions(where="customer_id = 1") == [
        *(("A", 0, 30), ("B", 30, 48), ("A", 48, 100), ("C", 100, 120)),
        *(("A", 120, 200), ("D", 200, 216), ("A", 216, None)),
    ]
    assert await warehouse.versions(where="customer_id = 2") == [("A", 0, 200), ("A", 216, None)]


async def test_a_dry_run_reconciles_facts_and_full_deletes_those_that_are_gone(warehouse, starfeed):
    await warehouse.load(
        *(order(id, 0, lines=[("P", 1, "10"), ("Q", 2, "5")], at=1, status="new") for id in "ABC")
    )
    rows = ["A,P,1,10", "A,Q,2,5", "B,P,1,10", "B,Q,3,5", "D,P,7,1"]
    text = ORDERS + "".join(f"\n{row[0]},1,2024-01-01,{row[2:]}" for row in rows)
    command = "load", "order_line", "--file", "-", "--full", "--at", "2024-02-01"
    report = starfeed.json(*command, "--dry-run", input=text)["reconciliation"]["fact_order_line"]
    assert report["counts"] == {"missing": 1, "extra": 1, "differing": 1, "equal": 1}
    assert report["examples"] == {"missing": [["D"]], "extra": [["C"]], "differing": [["B"]]}
    assert report["sums"]["amount"] == {"source": "52", "warehouse": "60"}
    assert "differing" in starfeed(*command, "--dry-run", input=text).stdout
    starfeed(*command, input=text)
    sums = "SELECT string_agg(DISTINCT order_id, ''), sum(amount) FROM dw.fact_order_line"
    assert await warehouse.rows(sums) == [("ABD", 52)]
    await assert_sound(warehouse)


def _event(rng, table, key, time, deleted=False):
    if table == "customer":
        return Change(table, key, time, {} if deleted else {"city": rng.choice("AAB")}, deleted)
    if deleted:
        return Revision(str(key), time, deleted=True)
    items = tuple(Item(code, 1, Decimal(1)) for code in rng.choice(["P", "P", "PQ"]))
    return Revision(str(key), time, hour(3), 1, items)


def _text(events, is_timed, spoil=lambda _, cells: cells):
    lines = [("id,city" if isinstance(events[0], Change) else ORDERS) + ",updatedat"]
    for event in events:
        if isinstance(event, Change):
            rows = [[event.member, event.values["city"]]]
        else:
            rows = [[event.order, 1, event.as_of.isoformat(), *item] for item in event.items]
        rows = [[*row, event.time.isoformat() if is_timed else ""] for row in rows]
        lines += [",".join(map(str, row)) for row in [*rows[:-1], spoil(event, rows[-1])]]
    return "\n".join(lines) + "\n"


def _key(event):
    return event.member if isinstance(event, Change) else int(event.order)


def _with_extracts(events, extracts):
    """The events with the ends and returns that (table, time, keys) call for."""
    events = list(events)
    for table, time, keys in sorted(extracts, key=lambda each: each[1]):
        kind = Change if table == "customer" else Revision
        own = sorted((e for e in events if isinstance(e, kind)), key=lambda e: e.time)
        for key in {_key(event) for event in own}:
            past = [e for e in own if _key(e) == key and e.time <= time]
            lived = [event for event in past if not event.deleted]
            if lived and past[-1].deleted == (key in keys):
                last = lived[-1]._replace(time=time, deleted=key not in keys)
                events.append(last._replace(values={}) if kind is Change else last)
    return events


async def any_order_case(warehouse, load, folder, rng):
    await emptied(warehouse)
    times = iter(rng.sample([hour(n / 4) for n in range(200)], 200))
    tables, keys = ["customer", "order_line"], [1, 2, 3]
    messages = [
        _event(rng, rng.choice(tables), rng.choice(keys), next(times), rng.random() < 0.25)
        for _ in range(8)
    ]
    steps = [("messages", batch) for batch in batched(rng, messages)]
    for _ in range(6):
        table, at, is_timed = rng.choice(tables), next(times), rng.random() < 0.4
        rows = [
            _event(rng, table, key, min(next(times), at) if is_timed else at)
            for key in rng.sample(keys, rng.randint(1, 3))
        ]
        steps.append(("full" if rng.random() < 0.8 else "plain", (table, at, is_timed, rows)))
    steps += rng.sample(steps, 3)
    rng.shuffle(steps)
    if rng.random() < 0.4:  # as nights come
        steps.sort(key=lambda step: step[1][0].time if step[0] == "messages" else step[1][1])
    growing = sorted(
        (_event(rng, "customer", rng.choice(keys), next(times)) for _ in range(3)),
        key=lambda event: event.time,
    )
    for count, place in enumerate(sorted(rng.choices(range(len(steps)), k=3))):
        steps.insert(place + count, ("incremental", growing[: count + 1]))

    said, broken = {}, rng.choice([None, 0, -1])  # which cell of one row is spoilt

    def spoil(event, cells):
        if broken is not None and _key(event) == 2:
            cells[broken] = f"{cells[broken]}?" if broken or isinstance(event, Change) else ""
        return cells

    for kind, what in steps:
        if kind == "messages":
            await warehouse.load(*map(message, what))
        elif kind == "incremental":
            (path := folder / "growing.csv").write_text(_text(what, True))
            await load("customer", file=path, incremental="updatedat", look_back=timedelta(0))
        else:
            table, at, is_timed, rows = what
            text = _text(rows, is_timed, spoil)
            summary = await load(table, text, rng.choice([1, 9]), at=at, full=kind == "full")
            said[summary.load_id] = rows, [(table, at, {*map(_key, rows)})] * (kind == "full")

    async def agrees(loads):
        events = [*messages, *growing, *(row for rows, _ in loads for row in rows)]
        wanted = _with_extracts(events, [each for _, some in loads for each in some])
        assert await snapshot(warehouse.connection) == expected(MODEL, wanted)

    for reject_id, body in await warehouse.rows("SELECT reject_id, body FROM etl.reject"):
        mended = body.decode().replace("?", "").replace("\n,", "\n2,")
        assert await replayed(warehouse, reject_id, corrected=mended) == [None]
    await agrees(said.values())
    if broken is None:
        gone = rng.choice(list(said))
        retraction = await retracted(warehouse, OneLoad(gone))
        await agrees([each for load_id, each in said.items() if load_id != gone])
        await warehouse.load(message(late := _event(rng, "customer", 4, next(times))))
        messages.append(late)
        await undone(warehouse, retraction)
        await agrees(said.values())
    await pruned(warehouse, hour(25))
    later = [time for time in times if time >= hour(25)][:3]
    messages += [_event(rng, rng.choice(tables), rng.choice(keys), t, t is later[0]) for t in later]
    await warehouse.load(*map(message, messages[-3:]))
    await agrees(said.values())
    await assert_sound(warehouse)


async def test_any_order_of_extracts_loads_and_messages(warehouse, load, tmp_path, subtests):
    for seed in SEEDS:
        with subtests.test(seed=seed):
            await any_order_case(warehouse, load, tmp_path, Random(seed))
