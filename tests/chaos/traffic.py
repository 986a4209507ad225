"""An endless, seeded stream of messages, each with the event that the reference takes for it."""

import re
from decimal import Decimal
from itertools import count
from typing import NamedTuple

from tests.support.harness import customer, hour, order, product
from tests.support.histories import disordered, made_up_events
from tests.support.reference import Change, Item, Revision
from tests.support.translation import message

# Each round has members of its own, since the reference is slow on a long history.
EVENTS, MEMBERS = 300, 8
ROUND_IDS, FIRST_UNTIMED = 100, 50
# The reference needs times. Like stamps, these rise, and follow every order's date.
STAMPS_FROM = 10_000


class Post(NamedTuple):
    kind: str  # such as timed, untimed with id, retry, bad or long snapshot
    queue: str
    body: str
    event: Change | Revision | None = None
    message_id: str | None = None


def is_untimed(member):
    number = str(member).removeprefix("P")
    return not number.isdigit() or int(number) % ROUND_IDS >= FIRST_UNTIMED


def posts(rng):
    serials = count()
    for base in count(0, ROUND_IDS):
        retries = []
        for event in disordered(rng, made_up_events(rng, EVENTS, MEMBERS)):
            event = _renumbered(event, base)
            yield Post("timed", *message(event), event)
            yield from _untimed_pair(rng, base, serials)
            if rng.random() < 0.2:
                serial = next(serials)
                first = untimed(_change(rng, base, "customer", serial, f"N{serial}"))
                yield first._replace(kind="untimed with id", message_id=f"id-{serial}")
                retries += [Post("retry", first.queue, first.body, None, f"id-{serial}")] * 2
            # Often after the member's next change, which a retry that was applied would undo.
            if retries and rng.random() < 0.4:
                yield retries.pop(rng.randrange(len(retries)))
            if rng.random() < 0.02:
                yield _bad(rng, next(serials))


def _renumbered(event, base):
    def shift(member):
        return member + base if isinstance(member, int) else f"P{int(member[1:]) + base}"

    if isinstance(event, Change):
        return event._replace(member=shift(event.member))
    return event._replace(
        order=str(int(event.order) + base),
        customer=event.customer and shift(event.customer),
        items=tuple(item._replace(product=shift(item.product)) for item in event.items),
    )


def _untimed_pair(rng, base, serials):
    """A body that comes up again and again (A, B, A), then one that never does.

    So no run of them repeats the run just before it, which no worker can tell from a redelivery.
    """
    table = rng.choice(["customer", "customer", "product", "order"])
    common, unique = next(serials), next(serials)
    deleted = rng.random() < 0.15
    if table == "order":
        yield untimed(_revision(rng, base, common, 1, deleted))
        yield untimed(_revision(rng, base, unique, 2 + unique))
    else:
        yield untimed(_change(rng, base, table, common, rng.choice("AB"), deleted))
        yield untimed(_change(rng, base, table, unique, f"N{unique}"))


def _change(rng, base, dimension, serial, value, deleted=False):
    number = base + FIRST_UNTIMED + rng.randrange(2 * MEMBERS)
    member, column = (number, "city") if dimension == "customer" else (f"P{number}", "category")
    return Change(dimension, member, hour(STAMPS_FROM + serial), {column: value}, deleted)


def _revision(rng, base, serial, quantity, deleted=False):
    def member():
        return base + rng.choice([0, FIRST_UNTIMED]) + rng.randint(1, MEMBERS)

    key, time = str(base + FIRST_UNTIMED + rng.randrange(40)), hour(STAMPS_FROM + serial)
    if deleted:
        return Revision(key, time, deleted=True)
    items = tuple(Item(f"P{member()}", quantity, Decimal(2)) for _ in range(rng.randint(1, 3)))
    return Revision(key, time, hour(rng.randrange(EVENTS)), member(), items)


def untimed(event):
    queue, body = message(event)
    return Post("untimed", queue, re.sub("<updatedat>.*</updatedat>", "", body), event)


def _bad(rng, serial):
    choices = [
        ("customer", f"<customer><id>{serial}"),
        ("order", f"<invoice>{serial}</invoice>"),
        customer(f"number {serial}"),
        product(f"P{serial}", list_price="dear"),
        order(serial, 0, lines=()),
    ]
    return Post("bad", *rng.choice(choices))
