"""A peer that takes each batch by COPY, and does the rest in the database."""

import csv
import io
import sys
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import psycopg2

from benchmarks.peers import consuming, harness
from benchmarks.peers.records import Record, order_lines


class StagingWarehouse(ABC):
    def __init__(self) -> None:
        self.connection = psycopg2.connect(harness.DATABASE_URL)
        self.connection.autocommit = True
        self.cursor = self.connection.cursor()
        self.cursor.execute(Path(__file__).with_name("staging.sql").read_text())
        self.batch = defaultdict(list)

    @abstractmethod
    def store(self, queue: str, text: str) -> None:
        """Commits a batch, which is CSV in the columns of its staging table."""

    def copy(self, table: str, text: str) -> None:
        self.cursor.copy_expert(f"COPY {table} FROM STDIN CSV", io.StringIO(text))

    def stage(self, queue: str, text: str) -> None:
        self.cursor.execute(f"TRUNCATE staging.{queue}")
        self.copy(f"staging.{queue}", text)

    def add(self, queue: str, records: Iterable[Record]) -> None:
        self.batch[queue] += order_lines(records) if queue == "order" else map(dict.values, records)

    def commit(self, queues: Iterable[str] = harness.QUEUES) -> Iterator[str]:
        for queue in queues:
            if rows := self.batch.pop(queue, None):
                text = io.StringIO()
                csv.writer(text).writerows(rows)
                self.store(queue, text.getvalue())
                yield queue

    def run(self) -> None:
        """Does what the command line says."""
        harness.collect_garbage_rarely()
        if sys.argv[1] != "load":
            {"drain": consuming.drain, "follow": consuming.follow}[sys.argv[1]](self)
            return
        queue, _, path = sys.argv[2:]
        with Path(path).open(encoding="utf-8") as file:
            next(file)
            while text := "".join(islice(file, harness.BATCH_SIZE)):
                self.store(queue, text)
