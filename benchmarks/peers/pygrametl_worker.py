"""The built-in model loaded by pygrametl, at its fastest setting.

Dimensions are cached whole and facts go in by COPY. A fact takes its member's newest version from
the cache, since `lookupasof` costs a query a row. The queues are drained one after another,
dimensions first, so that no member has to be inferred.
"""

from collections.abc import Callable
from datetime import date
from decimal import Decimal
from pathlib import Path

import pika
import psycopg2
import pygrametl
from lxml import etree
from pygrametl.tables import BulkFactTable, SlowlyChangingDimension

from benchmarks.peers import harness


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
    def __init__(self) -> None:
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

    def load_product(self, record: etree._Element) -> None:
        text = {child.tag: child.text for child in record}
        self.products.scdensure(
            {
                "product_code": text["code"],
                "name": text["name"],
                "category": text["category"],
                "list_price": Decimal(text["listprice"]),
                "updated_at": text["updatedat"],
            }
        )

    def load_customer(self, record: etree._Element) -> None:
        text = {child.tag: child.text for child in record}
        self.customers.scdensure(
            {
                "customer_id": int(text["id"]),
                "first_name": text["firstname"],
                "surname": text["surname"],
                "gender": text["gender"],
                "signup_date": date.fromisoformat(text["signupdate"]),
                "marital_status": text["maritalstatus"],
                "city": text["city"],
                "country": text["country"],
                "updated_at": text["updatedat"],
            }
        )

    def load_order(self, record: etree._Element) -> None:
        text = {child.tag: child.text for child in record}
        row = {
            "order_id": text["id"],
            "order_date": text["orderdate"],
            "date_key": text["orderdate"][:10].replace("-", ""),
            "status": text["status"],
            "customer_id": int(text["customerid"]),
        }
        row["customer_key"] = self.customers.lookup(row)
        for number, line in enumerate(record.iter("line"), start=1):
            text = {child.tag: child.text for child in line}
            row["line_number"] = number
            row["product_code"] = text["product"]
            row["product_key"] = self.products.lookup(row)
            row["quantity"] = text["quantity"]
            row["unit_price"] = text["unitprice"]
            self.order_lines.insert(row)


def drain(
    broker: pika.BlockingConnection,
    queue: str,
    load: Callable[[etree._Element], None],
    commit: Callable[[], None],
) -> None:
    channel = broker.channel()
    channel.basic_qos(prefetch_count=harness.PREFETCH)
    # Knowing the depth, the last batch commits without waiting for the queue to fall idle.
    depth = channel.queue_declare(queue, passive=True).method.message_count

    def receive(channel, delivery, properties, body: bytes) -> None:
        load(etree.fromstring(body))
        tag = delivery.delivery_tag
        if tag % harness.BATCH_SIZE == 0 or tag == depth:
            commit()
            harness.log("committed")
            channel.basic_ack(tag, multiple=True)
        if tag == depth:
            channel.stop_consuming()

    harness.log("consuming")
    channel.basic_consume(queue, receive)
    channel.start_consuming()


def main() -> None:
    warehouse = Warehouse()
    with pika.BlockingConnection(pika.URLParameters(harness.AMQP_URL)) as broker:
        harness.collect_garbage_rarely()
        drain(broker, "product", warehouse.load_product, warehouse.connection.commit)
        drain(broker, "customer", warehouse.load_customer, warehouse.connection.commit)
        drain(broker, "order", warehouse.load_order, warehouse.connection.commit)


if __name__ == "__main__":
    main()
