"""Whole product lists with no time and no id, in which the same bodies come again and again."""

from itertools import count, cycle

from starfeed.broker.consumer import WINDOW
from tests.chaos.traffic import STAMPS_FROM, untimed
from tests.support.harness import hour
from tests.support.reference import Change

# No redelivery is as long as the long list, so its whole history is promised. A crash may take a
# repeat of the short one for a redelivery, which leaves only its current values sure.
LONG, SHORT = "LONG", "SHORT"
LONG_MEMBERS, SHORT_MEMBERS, SHORT_CATEGORIES = WINDOW + 500, 3, "AB" * 100


def snapshots(rng):
    serials = count(STAMPS_FROM)

    def listing(name, members, category):
        time, kind = hour(next(serials)), f"{name.lower()} snapshot"
        changes = (
            Change("product", f"{name}{number}", time, {"category": category})
            for number in range(members)
        )
        return [untimed(change)._replace(kind=kind) for change in changes]

    for category in cycle("AB"):
        long = listing(LONG, LONG_MEMBERS, category)
        short = [post for each in SHORT_CATEGORIES for post in listing(SHORT, SHORT_MEMBERS, each)]
        yield rng.choice([long + short, short + long])
