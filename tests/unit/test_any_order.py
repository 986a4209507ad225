"""starfeed's planning gives the reference's tables, in any order, batching and repetition."""

from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from starfeed.model.load import parse_model
from tests.support.harness import hour
from tests.support.histories import arrivals, batched, either_way, histories, mixed, with_rejects
from tests.support.models import table, toml
from tests.support.paper_star import PaperStar
from tests.support.reference import Change, expected, in_effect, member_versions, version_as_of
from tests.support.snowflake import DEFAULTED, KINDS
from tests.support.translation import MODEL

COLUMNS = KINDS | DEFAULTED
EVERY_KIND = parse_model(toml({"dimensions": {"shop": table("shop", {"id": {}} | COLUMNS)}}))


def assert_keys_survive(before, after, ties):
    if before and before[0].inferred:
        assert after[0].key == before[0].key
        return
    keys = {version.valid_from: version.key for version in after}
    assert all(keys.get(old.valid_from, old.key) == old.key for old in before)
    # Without ties no change is undone, so a version lives on in the one that covers its start.
    for new in () if ties else after:
        sources = [old.key for old in before if version_as_of(after, old.valid_from) is new]
        assert not sources or new.key in sources


def load_keeping_keys(star, batch, ties=False):
    members = {(e.dimension, e.member) for e in batch if isinstance(e, Change)}
    before = {member: star.versions(*member) for member in members}
    star.load(batch)
    for member in members:
        assert_keys_survive(before[member], star.versions(*member), ties)


@either_way
@settings(max_examples=300)
@histories
def test_the_engine_agrees_with_the_reference(ties, seed, count, members):
    star = PaperStar()
    for batch, wanted in arrivals(seed, count, members, ties):
        load_keeping_keys(star, batch, ties)
        assert star.snapshot() == wanted


def test_a_version_that_moves_keeps_its_key_beside_one_that_merges():
    def change(at, **values):
        return Change("customer", 1, hour(at), values)

    star = PaperStar()
    star.load([change(1, city="X"), change(3, marital_status="S"), change(6, city="Y")])
    load_keeping_keys(star, [change(0, marital_status="S"), change(5, city="Y")])


@settings(max_examples=300)
@histories
def test_untimed_records_and_replays_take_their_places(seed, count, members):
    rng, star = Random(seed), PaperStar()
    arrived, rejects = [], []
    for batch, time, rejected in with_rejects(rng, mixed(rng, count, members)):
        rejects += star.load(batch, [time] * len(batch), rejected)
        arrived += [(event, time) for event in batch]
        if rng.random() < 0.3:
            rng.shuffle(rejects)
            star.replay([rejects.pop() for _ in range(len(rejects) // 2)])
    star.replay(rejects)
    assert star.snapshot() == expected(MODEL, in_effect(arrived))


@settings(max_examples=150)
@given(seed=st.integers(0, 2**32), carried=st.sampled_from([0.05, 0.3, 0.9]))
def test_a_fold_from_the_middle_of_a_log_equals_one_from_its_start(seed, carried):
    def change(at):
        given = [name for name in COLUMNS if rng.random() < carried]
        values = {name: rng.choice(["A"] * 6 + ["B", "C", None]) for name in given}
        return Change(
            "shop", "s", hour(max(0, at - rng.choice([0, 0, 1, 3, 20]))), values, rng.random() < 0.1
        )

    rng, star = Random(seed), PaperStar(EVERY_KIND)
    changes = [change(at) for at in range(rng.randint(2, 45))]
    for batch in batched(rng, changes):
        star.load(batch)
    stored = [
        (v.valid_from, v.valid_to, v.values) for v in star.versions("shop", "s") if not v.inferred
    ]
    assert stored == [version[:3] for version in member_versions(COLUMNS, changes)]


@pytest.mark.parametrize("nights_late", [0, 2, 100])
def test_a_late_record_reads_only_as_far_back_as_it_is_late(nights_late):
    def night(number, **values):
        return Change("shop", "s", hour(24 * number), dict.fromkeys(COLUMNS, "A") | values)

    star = PaperStar(EVERY_KIND)
    star.load([night(number) for number in range(1, 1001)])
    star.load([night(1000 - nights_late, tracked="B")])
    assert star.entries_read == nights_late + 2
