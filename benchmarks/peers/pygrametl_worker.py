"""The built-in model loaded by pygrametl, at its fastest setting.

Dimensions are cached whole and facts go in by COPY. A fact takes its member's newest version from
the cache, since `lookupasof` costs a query a row. `--as-of` pays that price, for the runs that
count mistakes rather than seconds.
"""

import sys
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import psycopg2
import pygrametl
from pygrametl.datasources import CSVSource, SQLSource
from pygrametl.tables import BulkFactTable, SlowlyChangingDimension

from benchmarks.peers import consuming, harness
from benchmarks.peers.records import Record, from_rows, from_xml_file

_UNKNOWN_MEMBER = 0


def dimension(name: str, key: str, type_1: list[str], type_2: list[str]) -> SlowlyChangingDimension:
    return SlowlyChangingDimension(
        name=f"dw.dim_{name}",
        key=f"{name}_key",
        attributes=[key, *type_1, *type_2, "valid_from", "valid_to"],
        lookupatts=[key],
        type1atts=type_1,
        fromatt="valid_from",
        toatt="valid_to",
        # With `srcdateatt` instead, every record would open a version, a type 1 change too.
        fromfinder=lambda connection, row, names: row["updated_at"],
        # Unbounded and prefilled, the cache answers for unseen members without a query.
        cachesize=-1,
        prefill=True,
    )


class Warehouse:
    def __init__(self, as_of: bool) -> None:
        self.as_of = as_of
        self.connection = pygrametl.ConnectionWrapper(psycopg2.connect(harness.DATABASE_URL))
        self.connection.execute(Path(__file__).with_name("pygrametl_schema.sql").read_text())
        self.products = dimension("product", "product_code", ["name"], ["category", "list_price"])
        self.customers = dimension(
            "customer",
            "customer_id",
            ["first_name", "surname", "gender"],
            ["signup_date", "marital_status", "city", "country"],
        )
        self.order_lines = BulkFactTable(
            name="dw.fact_order_line",
            keyrefs=["order_id", "line_number", "date_key", "customer_key", "product_key"],
            measures=[
                *("order_date", "status", "customer_id", "product_code"),
                *("quantity", "unit_price"),
            ],
            bulkloader=self.copy,
            encoding="utf-8",
        )
        self.connection.commit()

    def copy(self, table, columns, field_separator, row_separator, null, file) -> None:
        sql = f"COPY {table} ({', '.join(columns)}) FROM STDIN"
        self.connection.cursor().copy_expert(sql, file, size=1 << 16)

    def load_product(self, record: Record) -> None:
        self.products.scdensure(
            {
                "product_code": record["code"],
                "name": record["name"],
                "category": record["category"],
                "list_price": Decimal(record["listprice"]),
                "updated_at": record["updatedat"],
            }
        )

    def load_customer(self, record: Record) -> None:
        self.customers.scdensure(
            {
                "customer_id": int(record["id"]),
                "first_name": record["firstname"],
                "surname": record["surname"],
                "gender": record["gender"],
                "signup_date": date.fromisoformat(str(record["signupdate"])),
                "marital_status": record["maritalstatus"],
                "city": record["city"],
                "country": record["country"],
                "updated_at": record["updatedat"],
            }
        )

    def load_order(self, record: Record) -> None:
        placed = str(record["orderdate"])
        row = {
            "order_id": record["id"],
            "order_date": placed,
            "date_key": placed[:10].replace("-", ""),
            "status": record["status"],
            "customer_id": int(record["customerid"]),
        }
        key = self.as_of and self.customers.lookupasof(
            row, datetime.fromisoformat(placed), (True, False)
        )
        row["customer_key"] = key or self.customers.lookup(row) or _UNKNOWN_MEMBER
        for number, line in enumerate(record["lines"], start=1):
            row["line_number"] = number
            row["product_code"] = line["product"]
            row["product_key"] = self.products.lookup(row)
            row["quantity"] = line["quantity"]
            row["unit_price"] = line["unitprice"]
            self.order_lines.insert(row)

    def add(self, queue: str, records: Iterable[Record]) -> None:
        load = getattr(self, f"load_{queue}")
        for record in records:
            load(record)

    def commit(self) -> Iterator[str]:
        self.connection.commit()
        yield from harness.QUEUES


def extract(queue: str, option: str, source: str) -> Iterator[Record]:
    if option == "--query":
        rows = SQLSource(psycopg2.connect(harness.DATABASE_URL), source, fetchsize=2000)
        yield from from_rows(queue, rows)
    elif source.endswith(".xml"):
        yield from from_xml_file(queue, source)
    else:
        with Path(source).open(encoding="utf-8", newline="") as file:
            yield from from_rows(queue, CSVSource(file))


def main() -> None:
    warehouse = Warehouse(as_of="--as-of" in sys.argv)
    harness.collect_garbage_rarely()
    if sys.argv[1] == "load":
        queue, option, source = sys.argv[2:]
        warehouse.add(queue, extract(queue, option, source))
        warehouse.connection.commit()
    else:
        consuming.drain(warehouse)


if __name__ == "__main__":
    main()
