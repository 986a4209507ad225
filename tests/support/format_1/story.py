"""What release 0.1 was sent. Change nothing here without making the dump again."""

from decimal import Decimal
from random import Random

from starfeed.model.load import builtin_text
from tests.support.harness import customer, hour, xml
from tests.support.histories import mixed
from tests.support.reference import Change, Item, Revision

# A fact without lines, with a composite key and every type, on a shared queue; and a snowflake.
OLD_MODEL = (
    builtin_text()
    + """
[facts.reading]
queue = "meters"
key = ["meter", "day", "part"]
as_of = "day"
time = "at"
deleted = "gone"
[facts.reading.columns]
meter = { type = "uuid" }
day = { type = "date" }
part = {}
value = { type = "numeric" }
count = { type = "bigint" }
is_estimate = { type = "boolean" }
installed = { type = "timestamptz" }
note = {}
[queues.meters]
ordering = "event_time"
[dimensions.town]
queue = "places"
key = ["town_id"]
time = "at"
columns = { town_id = { from = "id" }, name = {} }
[dimensions.shop]
queue = "places"
key = ["id"]
time = "at"
columns = { id = {}, town = { dimension = "town", from = "home" } }
"""
)
MODEL = OLD_MODEL.replace('dimension = "town"', 'dimension = "town", follow = "latest"')
PLACES = [
    ("places", xml(tag, id=1, at=hour(at).isoformat(), **values))
    for tag, at, values in [
        ("town", 1, {"name": "Old"}),
        ("shop", 2, {"home": 1}),
        ("town", 3, {"name": "New"}),
    ]
]
ERASED = 200
ONE_ITEM = (Item("P1", 1, Decimal("1.50")),)


def reading(part, **values):
    key = {"meter": "6f9619ff-8b86-d011-b42d-00c04fc964ff", "day": "2024-03-01", "part": part}
    return "meters", xml("reading", **key, at="2024-03-01T10:00:00Z", **values)


READINGS = [
    reading(
        'a "b" \\ é', value="12345678901234567890.1234567890", count=2**62 + 1, is_estimate="y"
    ),
    reading("old", installed="1800-01-01T00:00:00.000001Z", note="it's", value="-0.50"),
    *(reading("tied", value=number) for number in range(4)),
    reading("gone", value=1),
    reading("gone", gone="true"),
]


def _timed(events, first):
    """Each event with its message's time. These rise, since release 0.1 made them rise."""
    return [(event, hour(first + number)) for number, event in enumerate(events)]


def _order(id, at, customer=1):
    return Revision(id, hour(at), hour(5), customer, ONE_ITEM)


# Late and tied changes, deletes, amended and deleted facts, inferred members. After those: an
# order whose timed revision an untimed one replaced, and the messages that were in flight.
SEEDED = [event for seed in range(5) for event in mixed(Random(seed), 30, 5)]
IN_FLIGHT = [Change("customer", 300, None, {"city": city}) for city in "ABA"]
BEFORE = _timed(
    [
        *SEEDED,
        *(_order("mixed", 7), _order("mixed", None, 2), _order("inferred", 1, 99)),
        *(_order("mended", 1), _order("mended", 3, 2), _order("mended", 2, 3)),
        *(Change("customer", 301, None, {"city": city}) for city in "ABC"),
        *IN_FLIGHT,
    ],
    100,
)
# Sent with a stray "<" in front, so they are open rejects.
REJECTED = [len(SEEDED) + 4, len(SEEDED) + 7]
REJECTED += [n for n, event in enumerate(SEEDED) if n % 9 == 0 and isinstance(event, Change)]
AFTER = _timed(
    [
        Change("customer", 300, None, {"city": "C"}),
        *(_order("mixed", 7), _order("mixed", 6, 3)),
        *(event for seed in range(5, 8) for event in mixed(Random(seed), 40, 5)),
    ],
    1000,
)

TO_ERASE = [customer(ERASED, 1, city="Xanadu"), customer(ERASED, 3, city="Yggdrasil")]
# The second row is rejected for its NULL, and the third ends.
EXTRACT = (
    "id,city,start,end\n100,A,2024-01-01,\n101,NULL,2024-01-01,\n102,C,2024-01-01,2024-01-02\n"
)
EXTRACT_OPTIONS = ("--time", "start", "--until", "end")
LOADED = [
    Change("customer", 100, hour(0), {"city": "A"}),
    Change("customer", 101, hour(0), {"city": "B"}),
    Change("customer", 102, hour(0), {"city": "C"}),
    Change("customer", 102, hour(24), {}, deleted=True),
    Revision("loaded", hour(2), hour(0), 100, ONE_ITEM),
]
ORDERS = "id,customerid,orderdate,product,quantity,unitprice\nloaded,100,2024-01-01,P1,1,1.50\n"
