"""A peer's input as dictionaries, keyed by element name. An order holds a list of `lines`."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from lxml import etree

Record = dict[str, Any]


def from_message(queue: str, body: bytes) -> list[Record]:
    root = etree.fromstring(body)
    return [_record(root)] if root.tag == queue else [_record(each) for each in root]


def from_xml_file(queue: str, path: str) -> Iterator[Record]:
    for _, element in etree.iterparse(path, tag=queue):
        yield _record(element)
        element.clear()


def from_rows(queue: str, rows: Iterable[Record]) -> Iterator[Record]:
    if queue != "order":
        yield from rows
        return
    for _, group in groupby(rows, itemgetter("id")):
        lines = list(group)
        yield {**lines[0], "lines": lines}


def order_lines(orders: Iterable[Record]) -> list[tuple]:
    """In the columns of an extract of orders."""
    header = itemgetter("id", "customerid", "orderdate", "status", "updatedat")
    return [
        (*header(order), number, line["product"], line["quantity"], line["unitprice"])
        for order in orders
        for number, line in enumerate(order["lines"], start=1)
    ]


def _record(element: etree._Element) -> Record:
    record = {child.tag: child.text for child in element}
    if "lines" in record:
        record["lines"] = [{c.tag: c.text for c in line} for line in element.iter("line")]
    return record
