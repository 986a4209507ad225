"""What a load must remember of all its rows, kept on disk so that memory stays flat."""

import marshal
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from tempfile import TemporaryFile
from typing import Any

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
               WITHOUT ROWID"""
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

    def grouped(self, rows: Iterable[tuple[str, Numbered]]) -> Iterator[list[Numbered]]:
        """The rows of each group, in their order, however far apart they were."""
        database = self._database
        database.execute("CREATE TABLE unsorted (name TEXT, row BLOB)")
        database.executemany(
            "INSERT INTO unsorted VALUES (?, ?)", ((name, marshal.dumps(row)) for name, row in rows)
        )
        ordered = database.execute("SELECT name, row FROM unsorted ORDER BY name, rowid")
        for _, group in groupby(ordered, itemgetter(0)):
            yield [marshal.loads(row) for _, row in group]
        database.execute("DROP TABLE unsorted")

    def remember(self, name: str, keys: Iterable[str]) -> None:
        rows = ((name, key) for key in keys)
        self._database.executemany("INSERT OR IGNORE INTO seen VALUES (?, ?, NULL)", rows)

    def has(self, name: str, key: str) -> bool:
        return self._content(name, key) is not None

    def agrees(self, name: str, key: str, content: int) -> bool:
        """Remembers the first content under each key, and says whether this is it."""
        sql = "INSERT OR IGNORE INTO seen VALUES (?, ?, ?)"
        is_first = self._database.execute(sql, (name, key, content)).rowcount
        return bool(is_first) or self._content(name, key) == (content,)

    def _content(self, name: str, key: str) -> Any:
        sql = "SELECT content FROM seen WHERE name = ? AND key = ?"
        return self._database.execute(sql, (name, key)).fetchone()
