"""Made-up shop traffic for the built-in model."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from random import Random

# A fixed year, so that a seed gives the same bytes on any day and no time is in the future.
_START = datetime(2024, 1, 1, tzinfo=UTC)
_SPAN_MS = 366 * 24 * 3600 * 1000

_PRODUCTS = 50
_TYPE_1_SHARE = 0.2
_LIVE_CUSTOMERS = 2000

_FIRST_NAMES = ("Blip", "Dinglo", "Fizzle", "Glimmo", "Jibbet", "Plonka", "Quibble", "Zorble")
_SURNAMES = ("Demoson", "Fakewell", "Mockford", "Notreal", "Sampleby", "Stubbins", "Testerly")
_MARITAL_STATUSES = ("S", "M", "D")
_PLACES = (
    ("Lisbon", "Portugal"),
    ("Porto", "Portugal"),
    ("Kraków", "Poland"),
    ("Nairobi", "Kenya"),
    ("Osaka", "Japan"),
    ("Tokyo", "Japan"),
    ("São Paulo", "Brazil"),
    ("Toronto", "Canada"),
    ("Chicago", "USA"),
    ("Denver", "USA"),
)
_GOODS = (("Almanac", "Books"), ("Gizmo", "Tools"), ("Whirligig", "Toys"), ("Teapot", "Kitchen"))


@dataclass(slots=True)
class _Customer:
    id: int
    first_name: str
    surname: str
    gender: str
    signup_date: str
    marital_status: str
    place: tuple[str, str]


def generate(count: int, seed: int) -> Iterator[tuple[str, bytes]]:
    """Yield `count` pairs of queue and XML body, each timed later than the one before.

    A few products come first. Then customer messages and orders take leases. A third of `count`
    are sign-ups; the other customer messages are changes, mostly of type 2. An order has 1 to 3
    lines and refers only to members that came before it.
    """
    rng = Random(seed)
    times = _times(rng, count)

    prices = [rng.randrange(199, 9999) / 100 for _ in range(min(_PRODUCTS, count // 10 + 1, count))]
    for number, price in enumerate(prices):
        yield "product", _product_xml(number, price, next(times))

    customers: list[_Customer] = []
    members = max(1, count // 3)
    for turn, time in enumerate(times):
        if turn % 2:
            yield "order", _order_xml(rng, turn // 2 + 1, rng.choice(customers), prices, time)
            continue
        # Selection sampling spreads the sign-ups evenly and still reaches `members` exactly.
        turns_left = (count - len(prices) - turn + 1) // 2
        if not customers or rng.randrange(turns_left) < members - len(customers):
            customer = _sign_up(rng, len(customers) + 1, time)
            customers.append(customer)
        else:
            customer = rng.choice(customers)
            _change(rng, customer)
        yield "customer", _customer_xml(customer, time)


def moves(count: int, seed: int) -> Iterator[tuple[str, bytes]]:
    """Yield `count` messages in time order for one customer, each of which opens a version."""
    rng = Random(seed)
    customer = _sign_up(rng, 1, _START.isoformat())
    for time in _times(rng, count):
        customer.place = rng.choice([p for p in _PLACES if p != customer.place])
        yield "customer", _customer_xml(customer, time)


def live(seed: int) -> Iterator[list[tuple[str, bytes]]]:
    """Yield a few messages at a time without end, timed as they are asked for.

    Some changes are late, some orders precede their customer's sign-up, and a rare order is bad.
    Ids start above those of the demo's story.
    """
    rng = Random(seed)

    def ago(seconds: float = 0) -> str:
        return (datetime.now(UTC) - timedelta(seconds=seconds)).isoformat()

    prices = [rng.randrange(199, 9999) / 100 for _ in range(_PRODUCTS)]
    customers = [_sign_up(rng, 101 + number, ago()) for number in range(40)]
    yield [("product", _product_xml(n, price, ago(60))) for n, price in enumerate(prices)]
    yield [("customer", _customer_xml(customer, ago(60))) for customer in customers]

    order_ids = itertools.count(10_001)
    newcomer = _sign_up(rng, customers[-1].id + 1, ago())
    for tick in itertools.count():
        messages = []
        if tick % 10 == 9 and len(customers) < _LIVE_CUSTOMERS:
            messages.append(("customer", _customer_xml(newcomer, ago(10))))
            customers.append(newcomer)
            newcomer = _sign_up(rng, newcomer.id + 1, ago())
        if tick % 40 == 39:
            number = rng.randrange(_PRODUCTS)
            prices[number] = rng.randrange(199, 9999) / 100
            messages.append(("product", _product_xml(number, prices[number], ago())))
        for customer in rng.sample(customers, rng.randint(1, 3)):
            _change(rng, customer)
            delay = rng.uniform(10, 50) if rng.random() < 0.15 else 0
            messages.append(("customer", _customer_xml(customer, ago(delay))))
        for buyer in rng.choices([*customers, newcomer], k=round(8 + 4 * math.sin(tick / 30))):
            messages.append(("order", _order_xml(rng, next(order_ids), buyer, prices, ago())))
        if tick % 120 == 4:
            queue, body = messages.pop()
            messages.append((queue, body.replace(b"<quantity>", b"<quantity>about ", 1)))
        yield messages


def _times(rng: Random, count: int) -> Iterator[str]:
    """One random moment in each of `count` equal slots of the year."""
    for slot in range(count):
        width = _SPAN_MS // count
        moment = _START + timedelta(milliseconds=slot * width + rng.randrange(width))
        yield moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _sign_up(rng: Random, customer_id: int, time: str) -> _Customer:
    return _Customer(
        id=customer_id,
        first_name=rng.choice(_FIRST_NAMES),
        surname=rng.choice(_SURNAMES),
        gender=rng.choice("FMX"),
        signup_date=time[:10],
        marital_status=rng.choice(_MARITAL_STATUSES),
        place=rng.choice(_PLACES),
    )


def _change(rng: Random, customer: _Customer) -> None:
    if rng.random() < _TYPE_1_SHARE:
        customer.surname = rng.choice([s for s in _SURNAMES if s != customer.surname])
    elif rng.randrange(4):
        customer.place = rng.choice([p for p in _PLACES if p != customer.place])
    else:
        customer.marital_status = "D" if customer.marital_status == "M" else "M"


def _product_code(number: int) -> str:
    return f"P-{number + 1:03}"


def _product_xml(number: int, price: float, time: str) -> bytes:
    name, category = _GOODS[number % len(_GOODS)]
    return (
        f"<product><code>{_product_code(number)}</code><name>Imaginary {name} {number + 1}</name>"
        f"<category>{category}</category><listprice>{price:.2f}</listprice>"
        f"<updatedat>{time}</updatedat></product>"
    ).encode()


def _customer_xml(customer: _Customer, time: str) -> bytes:
    city, country = customer.place
    return (
        f"<customer><id>{customer.id}</id><firstname>{customer.first_name}</firstname>"
        f"<surname>{customer.surname}</surname><gender>{customer.gender}</gender>"
        f"<signupdate>{customer.signup_date}</signupdate>"
        f"<maritalstatus>{customer.marital_status}</maritalstatus>"
        f"<city>{city}</city><country>{country}</country><updatedat>{time}</updatedat></customer>"
    ).encode()


def _order_xml(
    rng: Random, order_id: int, customer: _Customer, prices: list[float], time: str
) -> bytes:
    lines = "".join(
        f"<line><product>{_product_code(number)}</product><quantity>{rng.randint(1, 5)}</quantity>"
        f"<unitprice>{prices[number]:.2f}</unitprice></line>"
        for number in rng.choices(range(len(prices)), k=rng.randint(1, 3))
    )
    return (
        f"<order><id>{order_id}</id><customerid>{customer.id}</customerid>"
        f"<orderdate>{time}</orderdate><status>placed</status><updatedat>{time}</updatedat>"
        f"<lines>{lines}</lines></order>"
    ).encode()
