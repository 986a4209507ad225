"""Seeded events for the built-in model, and the ways in which they may arrive.

Members, times and values are few, so that changes collide, repeat and come back.
"""

from datetime import date
from decimal import Decimal
from random import Random

import pytest
from hypothesis import given, note
from hypothesis import strategies as st

from tests.support.harness import hour
from tests.support.reference import Change, Item, Revision, expected
from tests.support.translation import MODEL, message

VALUES = {
    "customer": {
        "signup_date": [date(2020, 1, 1), date(2021, 2, 2), None],
        "surname": ["Old", "New", None],
        "marital_status": ["S", "M"],
        "city": ["A", "B", None],
    },
    "product": {
        "name": ["Pen", "Ink"],
        "list_price": [Decimal("60"), Decimal("60.00"), Decimal("9.99"), None],
    },
}


def _event(rng, time, members, span):
    kind = rng.choice(["customer", "customer", "product", "order"])
    deleted = rng.randrange(6) == 5

    def member(dimension):
        number = rng.randint(1, members)
        return number if dimension == "customer" else f"P{number}"

    if kind != "order":
        values = {name: rng.choice(some) for name, some in VALUES[kind].items() if rng.randrange(2)}
        return Change(kind, member(kind), time, values, deleted)
    order = str(rng.randint(1, 2 * members))
    if deleted:
        return Revision(order, time, deleted=True)
    items = tuple(
        Item(member("product"), rng.randint(1, 3), Decimal("1.50"))
        for _ in range(rng.randint(1, 3))
    )
    return Revision(order, time, hour(rng.randint(-1, span)), member("customer"), items)


def made_up_events(rng, count, members, ties=False):
    """Each at a time of its own, unless `ties`."""
    span = 1 + count // 6 if ties else count
    times = [rng.randrange(span) for _ in range(count)] if ties else range(count)
    return [_event(rng, hour(time), members, span) for time in times]


def disordered(rng, events):
    """The events with some repeated, from nearly in order to wholly shuffled."""
    reach = rng.choice([0, 3, 3 * len(events)])
    copies = [(at, e) for at, e in enumerate(events) for _ in range(rng.choice([1, 1, 1, 2, 3]))]
    return [e for _, e in sorted(copies, key=lambda copy: copy[0] + rng.randint(0, reach))]


def batched(rng, events):
    batches, size = [], rng.choice([1, 4, len(events)])
    while events:
        cut = rng.randint(1, size)
        batches.append(events[:cut])
        events = events[cut:]
    return batches


either_way = pytest.mark.parametrize("ties", [False, True], ids=["distinct times", "ties"])
# A seed draws far faster than each value would, and the count still shrinks.
histories = given(seed=st.integers(0, 2**32), count=st.integers(1, 24), members=st.integers(1, 2))


def arrivals(seed, count, members, ties):
    """Yields each batch, with the tables that the reference wants after it."""
    rng, arrived = Random(seed), []
    for batch in batched(rng, disordered(rng, made_up_events(rng, count, members, ties))):
        note("\n".join(["batch:", *(message(event)[1] for event in batch)]))
        arrived += batch
        yield batch, expected(MODEL, arrived)


def mixed(rng, count, members):
    """Events in disorder, of which some have no time."""
    events = disordered(rng, made_up_events(rng, count, members, ties=rng.random() < 0.3))
    return [event._replace(time=None) if rng.random() < 0.35 else event for event in events]


def with_rejects(rng, events):
    """Each batch, its messages' time, and the numbers of those that are rejected at first."""
    for batch in batched(rng, events):
        rejected = [number for number in range(len(batch)) if rng.random() < 0.3]
        yield batch, hour(rng.randrange(len(events)) + 0.5), rejected
