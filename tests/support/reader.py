"""A downstream job: it copies the star by `updated_batch_id` and dw.removed_row alone."""

import json
from collections import defaultdict

_TABLES = """
    SELECT relname, array_agg(attname) FROM pg_class
    JOIN pg_index ON indrelid = pg_class.oid AND indisprimary
    JOIN pg_attribute ON attrelid = pg_class.oid AND attnum = ANY(indkey)
    WHERE relnamespace = 'dw'::regnamespace AND relname ~ '^(dim|fact)_' GROUP BY 1"""


class Reader:
    """Each statement has a snapshot of its own, and each table one watermark."""

    def __init__(self):
        self.copies, self.seen, self.removals = defaultdict(dict), defaultdict(int), 0

    async def poll(self, connection):
        for table, key in await connection.fetch(_TABLES):
            for row in await self._after(connection, table, "updated_batch_id"):
                self.copies[table][_key({name: row[name] for name in key})] = row
        for removal in await self._after(connection, "removed_row", "batch_id"):
            copy, key = self.copies[removal["table_name"]], _key(removal["row_key"])
            if key in copy and copy[key]["updated_batch_id"] < removal["batch_id"]:
                del copy[key]
                self.removals += 1

    async def _after(self, connection, table, column):
        sql = f"SELECT to_jsonb(own) FROM dw.{table} AS own WHERE {column} > $1"
        rows = [json.loads(row[0]) for row in await connection.fetch(sql, self.seen[table])]
        self.seen[table] = max((row[column] for row in rows), default=self.seen[table])
        return rows

    async def assert_exact(self, connection):
        await self.poll(connection)
        whole = Reader()
        await whole.poll(connection)
        for table in {*whole.copies, *self.copies}:
            own, right = self.copies[table], whole.copies[table]
            wrong = [key for key in {*own, *right} if own.get(key) != right.get(key)]
            assert not wrong, f"the reader has {len(wrong)} rows of {table} wrong: {wrong[:5]}"
            assert len(own) == await connection.fetchval(f"SELECT count(*) FROM dw.{table}")


def _key(parts):
    return json.dumps(parts, sort_keys=True)
