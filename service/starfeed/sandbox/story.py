"""The demo's story: what the shop publishes, and what to look at afterwards."""

from typing import NamedTuple


class Chapter(NamedTuple):
    text: str
    messages: list[tuple[str, str]]  # queue and body
    queries: dict[str, str]  # by title
    new_column: str | None = None  # a line of the model, for the customer
    commands: tuple[str, ...] = ()  # run once the messages are loaded


_STATES = {"New York": "NY", "Los Angeles": "CA", "Chicago": "IL", "Kansas": "KS"}
_STATES |= {"Gotham": "NJ", "Nowhere": "??"}


def _customer(customer_id: int, name: str, city: str, day: str) -> tuple[str, str]:
    first_name, surname = name.split()
    return "customer", (
        f"<customer><id>{customer_id}</id><firstname>{first_name}</firstname>"
        f"<surname>{surname}</surname><gender>M</gender><maritalstatus>S</maritalstatus>"
        f"<city>{city}</city><state>{_STATES[city]}</state><country>USA</country>"
        f"<updatedat>{day}T09:00:00Z</updatedat></customer>"
    )


def _order(order_id: int, customer_id: int, day: str, quantity: str = "2") -> tuple[str, str]:
    return "order", (
        f"<order><id>{order_id}</id><customerid>{customer_id}</customerid>"
        f"<orderdate>{day}T10:00:00Z</orderdate><lines><line><product>BK-1</product>"
        f"<quantity>{quantity}</quantity><unitprice>9.99</unitprice></line></lines></order>"
    )


_CUSTOMERS = {
    "dw.dim_customer": """
        SELECT customer_key AS key, customer_id AS id, first_name, surname, city,
               (valid_from AT TIME ZONE 'UTC')::date AS valid_from,
               (valid_to AT TIME ZONE 'UTC')::date AS valid_to, is_current, is_inferred
        FROM dw.dim_customer ORDER BY customer_id, valid_from"""
}
_WITH_STATES = {title: sql.replace("city,", "city, state,") for title, sql in _CUSTOMERS.items()}
_ORDERS = {
    "dw.fact_order_line, joined to its customer": """
        SELECT order_id, date_key, product_code, amount, customer_key, surname, city
        FROM dw.fact_order_line JOIN dw.dim_customer USING (customer_key) ORDER BY order_id"""
}
_REJECTS = {"etl.reject": "SELECT reject_id, queue, reason FROM etl.reject ORDER BY reject_id"}

STORY = [
    Chapter(
        "Peter Parker signs up, then becomes Spider Man in Los Angeles. Clarke Kent signs up. "
        "The name is overwritten (type 1); the city opens a version (type 2).",
        [
            _customer(1, "Peter Parker", "New York", "2024-01-01"),
            _customer(1, "Spider Man", "Los Angeles", "2024-06-01"),
            _customer(2, "Clarke Kent", "Kansas", "2024-06-02"),
        ],
        _CUSTOMERS,
    ),
    Chapter(
        "Two orders arrive. The first is from March, so it points at New York. "
        "The second is for a customer not yet seen, who is inferred.",
        [_order(1001, 1, "2024-03-01"), _order(1002, 3, "2024-07-01")],
        _CUSTOMERS | _ORDERS,
    ),
    Chapter(
        "That customer arrives, and fills the inferred row under the same key.",
        [_customer(3, "Bruce Wayne", "Gotham", "2024-06-20")],
        _CUSTOMERS,
    ),
    Chapter(
        "A change from February arrives late. It goes into the middle of history, "
        "and the March order moves to Chicago.",
        [_customer(1, "Peter Parker", "Chicago", "2024-02-01")],
        _CUSTOMERS | _ORDERS,
    ),
    Chapter(
        "A bad message is set aside with its reason, and the one behind it loads.",
        [_order(1003, 2, "2024-07-02", quantity="two"), _order(1004, 2, "2024-07-03")],
        _REJECTS | _ORDERS,
    ),
    Chapter(
        "The past can be mended. A producer's bug moves Clarke to Nowhere, and one command "
        "retracts that. The messages always had a state, which nobody read: the model gets the "
        "column, and the kept messages fill it in every version.",
        [_customer(2, "Clarke Kent", "Nowhere", "2024-07-01")],
        _WITH_STATES | _ORDERS,
        new_column="state = { scd = 2 }",
        commands=("migrate", "retract customer 2 --at 2024-07-01T09:00:00Z", "reprocess"),
    ),
]
