"""One queue's records as a source for `load`: an XML file, a CSV file or a query."""

import csv
from pathlib import Path

from psycopg2.extensions import cursor as Cursor

from benchmarks.peers.records import from_message, order_lines
from benchmarks.queues import Messages
from benchmarks.workloads import envelope

_COLUMNS = {
    "product": "code text, name text, category text, listprice numeric, updatedat timestamptz",
    "customer": "id bigint, firstname text, surname text, gender text, signupdate date,"
    " maritalstatus text, city text, country text, updatedat timestamptz",
    "order": "id text, customerid bigint, orderdate timestamptz, status text,"
    " updatedat timestamptz, linenumber integer, product text, quantity integer, unitprice numeric",
}


class Extract:
    def __init__(self, stem: Path, messages: Messages) -> None:
        self.queue = queue = messages[0][0]
        self._xml, self._csv = stem.with_suffix(".xml"), stem.with_suffix(".csv")
        self._xml.write_bytes(envelope(messages))
        records = from_message(queue, envelope(messages))
        with self._csv.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(column.split()[0] for column in _COLUMNS[queue].split(","))
            writer.writerows(
                order_lines(records) if queue == "order" else map(dict.values, records)
            )

    def options(self, source: str, cursor: Cursor) -> tuple[str, str]:
        """What `load` needs to read it. For a query, this makes the table that it reads."""
        if source != "query":
            return "--file", str({"XML": self._xml, "CSV": self._csv}[source])
        table = f"public.{self._csv.stem}"
        cursor.execute(f"CREATE TABLE {table} ({_COLUMNS[self.queue]})")
        with self._csv.open("rb") as file:
            cursor.copy_expert(f"COPY {table} FROM STDIN CSV HEADER", file)
        order = "updatedat, linenumber" if self.queue == "order" else "updatedat"
        return "--query", f"SELECT * FROM {table} ORDER BY {order}"
