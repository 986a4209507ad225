"""The rows that a workload should give, worked out from its XML without any of starfeed's code.

It covers whole, timed records, which may come in any order.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from itertools import groupby
from xml.etree.ElementTree import Element, fromstring

from benchmarks.queues import Messages

Row = dict[str, object]


@dataclass(frozen=True)
class Star:
    dim_customer: list[Row]
    dim_product: list[Row]
    fact_order_line: list[Row]


def expected_star(messages: Messages) -> Star:
    records = defaultdict(list)
    for queue, body in messages:
        records[queue].append(fromstring(body))
    customers = _histories(
        [_customer(record) for record in records["customer"]],
        key="customer_id",
        type_1=("first_name", "surname", "gender"),
        type_2=("marital_status", "city", "country"),
    )
    products = _histories(
        [_product(record) for record in records["product"]],
        key="product_code",
        type_1=("name",),
        type_2=("category", "list_price"),
    )
    return Star(
        [version for history in customers.values() for version in history],
        [version for history in products.values() for version in history],
        [line for order in records["order"] for line in _order_lines(order, customers, products)],
    )


def _customer(record: Element) -> Row:
    return {
        "customer_id": int(record.findtext("id")),
        "first_name": record.findtext("firstname"),
        "surname": record.findtext("surname"),
        "gender": record.findtext("gender"),
        "signup_date": date.fromisoformat(record.findtext("signupdate")),
        "marital_status": record.findtext("maritalstatus"),
        "city": record.findtext("city"),
        "country": record.findtext("country"),
        "valid_from": datetime.fromisoformat(record.findtext("updatedat")),
    }


def _product(record: Element) -> Row:
    return {
        "product_code": record.findtext("code"),
        "name": record.findtext("name"),
        "category": record.findtext("category"),
        "list_price": Decimal(record.findtext("listprice")),
        "valid_from": datetime.fromisoformat(record.findtext("updatedat")),
    }


def _histories(
    changes: list[Row], key: str, type_1: tuple[str, ...], type_2: tuple[str, ...]
) -> dict[object, list[Row]]:
    """Each member's versions: one for every run of changes that agree on the type 2 columns."""
    members = defaultdict(list)
    for change in sorted(changes, key=lambda change: change["valid_from"]):
        members[change[key]].append(change)
    histories = {}
    for member, own in members.items():
        latest = {column: own[-1][column] for column in type_1}
        starts = [next(run) for _, run in groupby(own, lambda row: [row[c] for c in type_2])]
        ends = [start["valid_from"] for start in starts[1:]] + [None]
        histories[member] = [
            start | latest | {"valid_to": end} for start, end in zip(starts, ends, strict=True)
        ]
    return histories


def _order_lines(
    order: Element, customers: dict[object, list[Row]], products: dict[object, list[Row]]
) -> list[Row]:
    placed = datetime.fromisoformat(order.findtext("orderdate"))
    customer_id = int(order.findtext("customerid"))
    rows = []
    for number, line in enumerate(order.iterfind("lines/line"), start=1):
        product_code = line.findtext("product")
        quantity, unit_price = int(line.findtext("quantity")), Decimal(line.findtext("unitprice"))
        rows.append(
            {
                "order_id": order.findtext("id"),
                "line_number": number,
                "order_date": placed,
                "date_key": int(f"{placed:%Y%m%d}"),
                "status": order.findtext("status"),
                "customer_id": customer_id,
                "product_code": product_code,
                "quantity": quantity,
                "unit_price": unit_price,
                "amount": quantity * unit_price,
                "customer_valid_from": _start_as_of(customers[customer_id], placed),
                "product_valid_from": _start_as_of(products[product_code], placed),
            }
        )
    return rows


def _start_as_of(history: list[Row], moment: datetime) -> datetime:
    starts = [version["valid_from"] for version in history]
    return max((start for start in starts if start <= moment), default=starts[0])
