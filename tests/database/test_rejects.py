"""The `rejects` commands, and that a replay ends as if the message had never been rejected."""

import base64
import random

import pytest

from starfeed.control.rejects import Selection, list_rejects
from starfeed.operations.replay import replay
from starfeed.operations.verify.rules import verify
from starfeed.settings import Settings
from tests.support.harness import customer, hour, order

CONTROLS = b"<customer>\x1b[2J\x00\x0c\xff\xc2\x9b[red]"


@pytest.fixture
async def rejected(warehouse):
    """Rejects 1 to 3, the first of them an old one."""
    await warehouse.load(("customer", CONTROLS), app_id="shop\x1b\0")
    await warehouse.load(customer("x\x9b"), order(1, 1, lines=[]))
    await warehouse.connection.execute(
        "UPDATE etl.reject SET rejected_at = $1 WHERE reject_id = 1", hour(0)
    )
    return warehouse


def ids(rows):
    return [row["reject_id"] for row in rows]


async def test_selectors_narrow_each_other(rejected):
    for selection, wanted in [
        (Selection(), [3, 2, 1]),
        (Selection(ids=[1, 3]), [3, 1]),
        (Selection(reason="NOT A NUMBER"), [2]),
        (Selection(reason="%"), []),
        (Selection(queue="customer", since=hour(1)), [2]),
        (Selection(ids=[1], queue="order"), []),
    ]:
        assert ids(await list_rejects(rejected.connection, rejected.star, selection, 9)) == wanted


async def test_list_and_show(rejected, starfeed):
    assert ids(starfeed.json("rejects", "list", "--since", "2h", "--queue", "customer")) == [2]
    listed = starfeed("rejects", "list", "--limit", 2)
    assert "no_lines" in listed.stdout and "malformed" not in listed.stdout
    assert "--all" in listed.stderr
    shown = starfeed("rejects", "show", "--all").stdout
    assert r"<customer>\x1b[2J\x00\x0c\xff\x9b[red]" in shown
    assert (shown + listed.stdout).replace("\n", "").isprintable()
    (document,) = starfeed.json("rejects", "show", "--reason", "malformed")
    assert base64.b64decode(document["body_base64"]) == CONTROLS
    assert document["properties"]["app_id"] == "shop\x1b\\x00"
    assert starfeed("rejects", "show", 3, "--body").stdout == order(1, 1, lines=[])[1]


async def test_drop(rejected, starfeed):
    assert "--all" in starfeed("rejects", "drop", code=2).stderr
    dropped = starfeed.json("rejects", "drop", "--since", "2024-06-01", "--queue", "customer")
    assert dropped == {"dropped": 1}
    assert "no reject" in starfeed("rejects", "drop", 2, code=1).stderr
    assert await rejected.rows("SELECT reject_id FROM etl.reject ORDER BY 1") == [(1,), (3,)]


async def test_a_dropped_message_may_be_published_again_under_its_id(warehouse, starfeed):
    for _ in range(2):
        await warehouse.load(customer("x"), message_id="m")
    assert starfeed("rejects", "drop", "--all").stdout == "Dropped 1.\n"
    assert (await warehouse.load(customer("x"), message_id="m")).rejects == 1


async def test_replay_after_a_later_change(warehouse, starfeed, tmp_path):
    broken = customer(city="B", signupdate="soon")
    await warehouse.load(customer(city="A"), broken, customer(city="C"))
    file = tmp_path / "mended.xml"
    file.write_text("<customer>")
    starfeed("rejects", "replay", "--all", "--file", file, code=2)
    assert "not well-formed" in starfeed("rejects", "replay", 1, "--file", file, code=1).stdout
    kept = await warehouse.rows("SELECT kind, body FROM etl.reject")
    assert kept == [("bad_value", broken[1].encode())]
    file.write_text(customer(city="B")[1])
    assert starfeed.json("rejects", "replay", 1, "--file", file)["loaded"] == 1
    versions = await warehouse.versions("city, is_current")
    assert [row[:2] for row in versions] == [("A", False), ("B", False), ("C", True)]
    assert await warehouse.value("SELECT count(*) FROM etl.reject") == 0


async def test_replay_loads_what_now_fits_and_keeps_the_rest(warehouse, starfeed):
    execute = warehouse.connection.execute
    await execute("ALTER TABLE dw.dim_customer ADD CONSTRAINT closed CHECK (city <> 'B')")
    await warehouse.load(customer(city="B"), customer("x"), order(1, 1, lines=[]))
    await execute("ALTER TABLE dw.dim_customer DROP CONSTRAINT closed")
    report = starfeed.json("rejects", "replay", "--queue", "customer", code=1)
    assert (report["loaded"], ids(report["failures"])) == (1, [2])
    assert await warehouse.rows("SELECT reject_id FROM etl.reject ORDER BY 1") == [(2,), (3,)]


async def replayed_and_not(warehouse, build, times, seeds):
    """Loads each seed's history twice: whole as id 2n, and with rejects as id 2n + 1."""
    histories, mended = [], []
    for seed in range(seeds):
        chance = random.Random(seed)
        history = [(chance.choice(times), chance.random() < 0.4) for _ in range(4)]
        histories.append(history)
    for step in range(4):
        messages = []
        for n, history in enumerate(histories):
            at, is_rejected = history[step]
            twin = build(2 * n + 1, at, f"step {step}")
            messages += [build(2 * n, at, f"step {step}"), (twin[0], "<") if is_rejected else twin]
            mended += [twin[1].encode()] * is_rejected
        await warehouse.load(*messages, timestamp=hour(10 * step + 10))
    numbered = list(enumerate(mended, 1))
    await warehouse.connection.executemany(
        "UPDATE etl.reject SET body = $2 WHERE reject_id = $1", numbered
    )
    # In two rounds, so that some come back before an earlier one of their member.
    some = random.Random(0).sample(range(1, len(mended) + 1), len(mended) // 2)
    for selection in (Selection(ids=some), Selection()):
        async for outcome in replay(warehouse.connection, warehouse.star, Settings(), selection):
            assert outcome.rejects == []
    assert (await verify(warehouse.connection, warehouse.star)).findings == []
    return histories


TIMES = [
    pytest.param([None], id="untimed"),
    pytest.param([1, 2, 3, 25], id="timed"),
    pytest.param([None, None, 1, 2, 3, 25], id="mixed"),
]


@pytest.mark.parametrize("times", TIMES)
async def test_replayed_changes_take_the_places_that_they_would_have_had(warehouse, times):
    histories = await replayed_and_not(
        warehouse, lambda id, at, text: customer(id, at, city=text), times, 200
    )
    rows = await warehouse.rows(
        """SELECT array_agg((city, valid_from)::text ORDER BY valid_from)
           FROM dw.dim_customer GROUP BY customer_id ORDER BY customer_id"""
    )
    assert differences(histories, rows) == []


@pytest.mark.parametrize("times", TIMES)
async def test_replayed_revisions_leave_the_one_that_would_have_stood(warehouse, times):
    histories = await replayed_and_not(
        warehouse, lambda id, at, text: order(id, 1, at=at, status=text), times, 200
    )
    rows = await warehouse.rows("SELECT status FROM dw.fact_order_line ORDER BY order_id::int")
    assert differences(histories, rows) == []


def differences(histories, rows):
    return [
        each for each in zip(histories, rows[::2], rows[1::2], strict=True) if each[1] != each[2]
    ]


async def test_a_message_out_of_turn_loads_only_if_its_place_makes_no_difference(warehouse):
    first = [customer(2, 3, city="A"), customer(2, 7, city="C"), customer(3, 5, city="A")]
    first += [customer(4, city="A"), customer(5, 3, city="A")]
    late = [customer(1, city="A"), customer(1, city="B"), customer(2, 5, city="B")]
    late += [customer(3, 5, city="B"), customer(4, 5, city="B"), customer(5, city="B")]
    await warehouse.load(*first, *((*each, {"is_displaced": True}) for each in late))
    assert await warehouse.rows(
        """SELECT string_agg(city, '' ORDER BY valid_from) FROM dw.dim_customer
           GROUP BY customer_id ORDER BY customer_id"""
    ) == [("AB",), ("ABC",), ("A",), ("A",), ("A",)]
    rejects = await warehouse.rows("SELECT kind, left(reason, 10) FROM etl.reject ORDER BY 2")
    assert rejects == [("out_of_order", f"customer {key}") for key in (3, 4, 5)]
