"""What a load must remember of all its rows, kept on disk so that memory stays flat."""

import marshal
import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from operator import itemgetter
from tempfile import TemporaryFile
from typing import Any

from starfeed.model.records import Record

Numbered = tuple[int, list[str]]  # a row and its line


class Scratch:
    """Its files have no name, so they go with the process."""

    def __init__(self) -> None:
        self._spool = TemporaryFile()  # noqa: SIM115
        self._chunks = 0
        self.rows = 0
        self._database = sqlite3.connect("")
        self._database.executescript(
            """PRAGMA journal_mode = OFF; PRAGMA temp_store = FILE;
               CREATE TABLE seen (name TEXT, key TEXT, content INTEGER, PRIMARY KEY (name, key))
               WITHOUT ROWID;
               CREATE TABLE listed (name TEXT, hash INTEGER, is_alive INTEGER, has_ended INTEGER,
                                    PRIMARY KEY (name, hash)) WITHOUT ROWID;
               CREATE TABLE records (name TEXT, key TEXT, record BLOB)"""
        )

    def close(self) -> None:
        self._spool.close()
        self._database.close()

    def spool(self, rows: list[Numbered]) -> None:
        data = marshal.dumps(rows)
        self._spool.write(len(data).to_bytes(8) + data)
        self._chunks += 1
        self.rows += len(rows)

    def spooled(self) -> Iterator[Numbered]:
        self._spool.seek(0)
        for _ in range(self._chunks):
            yield from marshal.loads(self._spool.read(int.from_bytes(self._spool.read(8))))

    def any_twice(self, numbers: Iterable[int]) -> bool:
        database = self._database
        database.execute("CREATE TABLE numbers (number INTEGER)")
        database.executemany("INSERT INTO numbers VALUES (?)", zip(numbers))
        twice = database.execute(
            "SELECT 1 FROM numbers GROUP BY number HAVING count(*) > 1 LIMIT 1"
        )
        found = bool(twice.fetchall())
        database.execute("DROP TABLE numbers")
        return found

    def grouped(self, rows: Iterable[tuple[str, list[Numbered]]]) -> Iterator[list[Numbered]]:
        """The rows of each group, in their order, however far apart they were."""
        database = self._database
        database.execute("CREATE TABLE unsorted (name TEXT, row BLOB)")
        database.executemany(
            "INSERT INTO unsorted VALUES (?, ?)", ((name, marshal.dumps(row)) for name, row in rows)
        )
        ordered = database.execute("SELECT name, row FROM unsorted ORDER BY name, rowid")
        for _, group in groupby(ordered, itemgetter(0)):
            yield [row for _, run in group for row in marshal.loads(run)]
        database.execute("DROP TABLE unsorted")

    def list_keys(self, table: str, hashes: Iterable[tuple[int, bool, bool]]) -> None:
        """Each with whether its record says that it is alive, and whether that it has ended."""
        self._database.executemany(
            """INSERT INTO listed VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE
               SET is_alive = is_alive OR excluded.is_alive,
                   has_ended = has_ended OR excluded.has_ended""",
            ((table, *each) for each in hashes),
        )

    def listed(self, table: str) -> Iterator[tuple[int, bool]]:
        """In their order, each with whether it is alive."""
        sql = "SELECT hash, is_alive AND NOT has_ended FROM listed WHERE name = ? ORDER BY hash"
        return self._database.execute(sql, (table,))

    def add_records(self, records: Iterable[Record]) -> None:
        rows = ((each.table, each.business_key, pickle.dumps(each)) for each in records)
        self._database.executemany("INSERT INTO records VALUES (?, ?, ?)", rows)

    def records(self, table: str) -> Iterator[list[Record]]:
        """Each key's, in the order of the source."""
        sql = "SELECT key, record FROM records WHERE name = ? ORDER BY key, rowid"
        for _, group in groupby(self._database.execute(sql, (table,)), itemgetter(0)):
            yield [pickle.loads(record) for _, record in group]

    def remember(self, name: str, key: str) -> None:
        self._database.execute("INSERT OR IGNORE INTO seen VALUES (?, ?, NULL)", (name, key))

    def has(self, name: str, key: str) -> bool:
        return self._content(name, key) is not None

    def agrees(self, name: str, key: str, record: Record) -> bool:
        """Remembers the first record under each key, and says whether this is equal to it."""
        content = _hashed(record)
        sql = "INSERT OR IGNORE INTO seen VALUES (?, ?, ?)"
        is_first = self._database.execute(sql, (name, key, content)).rowcount
        return bool(is_first) or self._content(name, key) == (content,)

    def _content(self, name: str, key: str) -> Any:
        sql = "SELECT content FROM seen WHERE name = ? AND key = ?"
        return self._database.execute(sql, (name, key)).fetchone()


def _hashed(record: Record) -> int:
    values: list[Any] = [record.deleted, record.until, *chain(*sorted(record.values.items()))]
    for line in (*record.lines, *(record.removed_lines or ())):
        values += line.values()
    # Python gives -1 and -2 one hash.
    return hash((*values, -1 in values and tuple(value == -1 for value in values)))
