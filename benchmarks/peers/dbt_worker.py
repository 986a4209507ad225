"""The built-in model loaded by dbt snapshots, at their fastest setting.

dbt runs in this process, on a manifest that is parsed once. A batch of a dimension is copied to a
staging table and snapshotted. Order lines are copied straight to their table with their business
keys, and cost no run of dbt.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from dbt.cli.main import dbtRunner

from benchmarks.peers import harness
from benchmarks.peers.staging import StagingWarehouse

_HERE = Path(__file__).parent
_QUIET = ("--log-level", "none", "--log-level-file", "none", "--no-write-json")


class Warehouse(StagingWarehouse):
    def __init__(self, folder: str) -> None:
        super().__init__()
        self.cursor.execute("""
            CREATE SCHEMA IF NOT EXISTS dw;
            CREATE TABLE IF NOT EXISTS dw.fact_order_line (LIKE staging.order)""")
        info = self.connection.info
        os.environ.update(
            PGHOST=info.host,
            PGPORT=str(info.port),
            PGUSER=info.user,
            PGPASSWORD=info.password,
            PGDATABASE=info.dbname,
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

    def dbt(self, *arguments: str) -> object:
        outcome = self.runner.invoke([*arguments, *_QUIET])
        if not outcome.success:
            raise outcome.exception or RuntimeError([each.message for each in outcome.result])
        return outcome.result

    def store(self, queue: str, text: str) -> None:
        if queue == "order":
            self.copy("dw.fact_order_line", text)
            return
        self.stage(queue, text)
        self.dbt("snapshot", "--select", f"dim_{queue}", "--no-populate-cache")

    def commit(self) -> Iterator[str]:
        # Orders first, since they take the least time.
        return super().commit(reversed(harness.QUEUES))


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        Warehouse(folder).run()
