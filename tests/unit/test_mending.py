"""The pure rules behind `retract` and `prune`, on many more histories than a database could try."""

from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from starfeed.control.blocks import Kept, pack, unpack
from starfeed.history.entry import entries_of, history_order
from starfeed.history.fold import fold, rules_of
from starfeed.history.frozen import compacted
from starfeed.history.order import merge
from starfeed.history.placing import place_again
from starfeed.model.envelope import Arrival, ArrivalKind
from starfeed.model.load import parse_model
from starfeed.model.records import Reading, Record
from tests.support.harness import hour
from tests.support.models import table, toml
from tests.support.reference import Change, in_effect, member_versions
from tests.support.snowflake import DEFAULTED, KINDS

COLUMNS = KINDS | DEFAULTED
STAR = parse_model(toml({"dimensions": {"d": table("d", {"id": {}} | COLUMNS)}}))
DIMENSION = STAR.dimensions["d"]
seeded = given(seed=st.integers(0, 2**32), count=st.integers(1, 14))


def messages(rng, count, earliest=0):
    """(change, its message's time), of which some tie, repeat, or have no time."""
    made = []
    for _ in range(count):
        names = rng.sample(sorted(COLUMNS), rng.randint(1, 3))
        values = {name: rng.choice(["A", "B", None]) for name in names}
        time = None if rng.random() < 0.3 else hour(earliest + rng.randrange(10))
        change = Change("d", "k", time, *(({}, True) if rng.randrange(6) == 0 else (values,)))
        change = rng.choice(made)[0] if made and rng.random() < 0.2 else change
        made.append((change, hour(earliest + rng.randrange(10) + 0.5)))
    return made


def entries(arrived, first=1):
    readings = [
        (
            Reading([Record("dim_d", "k", ("k",), each.values, each.time, None, each.deleted)]),
            Arrival(ArrivalKind.QUEUE, number, number, time),
        )
        for number, (each, time) in enumerate(arrived, first)
    ]
    return entries_of(readings)["dim_d"]


def shown(log):
    return [(v.valid_from, v.valid_to, v.values) for v in fold(rules_of(DIMENSION), log)]


def wanted(arrived):
    return [version[:3] for version in member_versions(COLUMNS, in_effect(arrived))]


@settings(max_examples=300)
@seeded
def test_a_log_without_some_entries_is_as_if_they_had_never_arrived(seed, count):
    rng = Random(seed)
    arrived = messages(rng, count)
    merged = merge([], entries(arrived))
    for repeat, twin in merged.repeats:
        repeat.effective_at = twin.effective_at
    whole = sorted([*merged.log, *(each for each, _ in merged.repeats)], key=history_order)
    assert shown(whole) == wanted(arrived)
    stays = [rng.random() < 0.7 for _ in arrived]
    log = [entry for entry in whole if stays[entry.arrival.batch_id - 1]]
    assert shown(place_again(log, None).log) == wanted(
        [each for each, does in zip(arrived, stays, strict=True) if does]
    )


@settings(max_examples=500)
@seeded
def test_a_compacted_log_gives_the_same_versions_now_and_later(seed, count):
    rng = Random(seed)
    arrived, before = messages(rng, count), rng.randrange(12)
    log = merge([], entries(arrived)).log
    short = compacted(DIMENSION, log, hour(before), [start for start, *_ in shown(log)])
    assert shown(sorted(short, key=history_order)) == wanted(arrived)
    later = messages(rng, 4, before)
    longer = merge(short, entries(later, count + 1), hour(before)).log
    assert shown(longer) == wanted(arrived + later)


@given(st.lists(st.tuples(st.text(), st.binary(), st.binary()), min_size=1, max_size=4))
def test_a_block_gives_its_messages_back(parts):
    kept = [Kept(n, hour(n / 7), hour(-n), *each) for n, each in enumerate(parts)]
    assert unpack(pack(kept)) == kept
