"""The built-in model loaded by dlt, at its fastest setting.

Batches are Arrow tables, which skip dlt's normalizer, and go in as CSV by COPY, which is faster
than Parquet by ADBC. Dimensions merge by `scd2`, which takes one row a member, so a batch keeps
each member's latest change. Order lines are appended with their business keys. Views give the
tables starfeed's names.
"""

import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory

import dlt
import pyarrow as pa

from benchmarks.peers import consuming, harness
from benchmarks.peers.records import Record, order_lines

_TEXT, _TIME, _MONEY = pa.string(), pa.timestamp("us", "UTC"), pa.decimal128(12, 2)
_COLUMNS = {
    "product": {
        "code": _TEXT,
        "name": _TEXT,
        "category": _TEXT,
        "listprice": _MONEY,
        "updatedat": _TIME,
    },
    "customer": {
        "id": pa.int64(),
        "firstname": _TEXT,
        "surname": _TEXT,
        "gender": _TEXT,
        "signupdate": pa.date32(),
        "maritalstatus": _TEXT,
        "city": _TEXT,
        "country": _TEXT,
        "updatedat": _TIME,
    },
    "order": {
        "id": _TEXT,
        "customerid": pa.int64(),
        "orderdate": _TIME,
        "status": _TEXT,
        "updatedat": _TIME,
        "linenumber": pa.int32(),
        "product": _TEXT,
        "quantity": pa.int32(),
        "unitprice": _MONEY,
    },
}
# The key, then the type 2 columns.
_TRACKED = {
    "product": ("code", "category", "listprice"),
    "customer": ("id", "maritalstatus", "city", "country"),
}


def _table(columns: dict[str, pa.DataType], rows: list[tuple]) -> pa.Table:
    cells = list(zip(*rows, strict=True)) or [()] * len(columns)
    arrays = [pa.array(each).cast(kind) for each, kind in zip(cells, columns.values(), strict=True)]
    return pa.table(arrays, names=list(columns))


def _resource(queue: str, records: list[Record]):
    columns = _COLUMNS[queue]
    if queue == "order":
        return dlt.resource([_table(columns, order_lines(records))], name="order_line")
    key = _TRACKED[queue][0]
    values, tracked = itemgetter(*columns), itemgetter(*_TRACKED[queue])
    latest = {each[key]: each for each in sorted(records, key=itemgetter("updatedat"))}
    rows = [(*values(each), "|".join(tracked(each))) for each in latest.values()]
    return dlt.resource(
        [_table(columns | {"tracked": _TEXT}, rows)],
        name=queue,
        # Without it, the members that a batch lacks would be retired.
        merge_key=key,
        write_disposition={
            "disposition": "merge",
            "strategy": "scd2",
            "row_version_column_name": "tracked",
        },
    )


class Warehouse:
    def __init__(self, folder: str) -> None:
        self.pipeline = dlt.pipeline(
            "shop",
            pipelines_dir=folder,
            destination=dlt.destinations.postgres(harness.DATABASE_URL),
            dataset_name="shop",
        )
        # An empty load makes the tables before the clock starts.
        self.batch = defaultdict(list, {queue: [] for queue in harness.QUEUES})
        list(self.commit())
        with self.pipeline.sql_client() as client:
            client.execute_sql(Path(__file__).with_name("dlt_views.sql").read_text())

    def add(self, queue: str, records: Iterable[Record]) -> None:
        self.batch[queue] += records

    def commit(self) -> Iterator[str]:
        batch, self.batch = self.batch, defaultdict(list)
        self.pipeline.run([_resource(*each) for each in batch.items()], loader_file_format="csv")
        yield from batch


def main() -> None:
    with TemporaryDirectory() as folder:
        os.environ.update(
            DLT_DATA_DIR=folder,
            RESTORE_FROM_DESTINATION="false",
            DATA_WRITER__DISABLE_COMPRESSION="true",
            LOAD__DELETE_COMPLETED_JOBS="true",
        )
        warehouse = Warehouse(folder)
        harness.collect_garbage_rarely()
        {"drain": consuming.drain, "follow": consuming.follow}[sys.argv[1]](warehouse)


if __name__ == "__main__":
    main()
