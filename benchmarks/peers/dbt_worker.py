"""The built-in model loaded by dbt snapshots, at their fastest setting.

dbt runs in this process, on a manifest that is parsed once. A batch of a dimension is copied to a
staging table and snapshotted. Order lines are copied straight to their table with their business
keys, and cost no run of dbt.
"""

import csv
import io
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg2
from dbt.cli.main import dbtRunner

from benchmarks.peers import consuming, harness
from benchmarks.peers.records import Record, order_lines

_HERE = Path(__file__).parent
_QUIET = ("--log-level", "none", "--log-level-file", "none", "--no-write-json")


class Warehouse:
    def __init__(self, folder: str) -> None:
        connection = psycopg2.connect(harness.DATABASE_URL)
        connection.autocommit = True
        self.cursor = connection.cursor()
        self.cursor.execute((_HERE / "dbt_schema.sql").read_text())
        os.environ.update(
            PGHOST=connection.info.host,
            PGPORT=str(connection.info.port),
            PGUSER=connection.info.user,
            PGPASSWORD=connection.info.password,
            PGDATABASE=connection.info.dbname,
            DBT_PROJECT_DIR=str(_HERE / "dbt_project"),
            DBT_PROFILES_DIR=str(_HERE / "dbt_project"),
            DBT_TARGET_PATH=folder,
            DBT_LOG_PATH=folder,
        )
        self.runner = dbtRunner()
        self.runner = dbtRunner(manifest=self.dbt("parse"))
        # A snapshot of nothing makes the tables before the clock starts.
        self.cursor.execute("TRUNCATE staging.product, staging.customer")
        self.dbt("snapshot")
        self.batch = defaultdict(list)

    def dbt(self, *arguments: str) -> object:
        outcome = self.runner.invoke([*arguments, *_QUIET])
        if not outcome.success:
            raise outcome.exception or RuntimeError([each.message for each in outcome.result])
        return outcome.result

    def store(self, queue: str, text: str) -> None:
        if queue == "order":
            self.cursor.copy_expert("COPY dw.fact_order_line FROM STDIN CSV", io.StringIO(text))
            return
        self.cursor.execute(f"TRUNCATE staging.{queue}")
        self.cursor.copy_expert(f"COPY staging.{queue} FROM STDIN CSV", io.StringIO(text))
        self.dbt("snapshot", "--select", f"dim_{queue}", "--no-populate-cache")

    def add(self, queue: str, records: Iterable[Record]) -> None:
        self.batch[queue] += order_lines(records) if queue == "order" else map(dict.values, records)

    def commit(self) -> Iterator[str]:
        # Orders first, since they take the least time.
        for queue in reversed(harness.QUEUES):
            if rows := self.batch.pop(queue, None):
                text = io.StringIO()
                csv.writer(text).writerows(rows)
                self.store(queue, text.getvalue())
                yield queue

    def load_csv(self, queue: str, path: str) -> None:
        with Path(path).open(encoding="utf-8") as file:
            next(file)
            while text := "".join(islice(file, harness.BATCH_SIZE)):
                self.store(queue, text)


def main() -> None:
    with TemporaryDirectory() as folder:
        warehouse = Warehouse(folder)
        harness.collect_garbage_rarely()
        if sys.argv[1] == "load":
            queue, _, path = sys.argv[2:]
            warehouse.load_csv(queue, path)
        else:
            {"drain": consuming.drain, "follow": consuming.follow}[sys.argv[1]](warehouse)


if __name__ == "__main__":
    main()
