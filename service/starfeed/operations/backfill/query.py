"""A query's rows as text cells, streamed from any SQLAlchemy source."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import reduce
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

from starfeed.errors import ConfigError, StarfeedError
from starfeed.model.values import as_text
from starfeed.operations.backfill.scratch import Numbered
from starfeed.operations.backfill.watermark import Incremental, advanced
from starfeed.postgres.connection import Connection, connect
from starfeed.postgres.source_codecs import SOURCE_CODECS, FarTime
from starfeed.settings import checked_url

Take = Callable[[list[str], Iterable[Numbered]], None]

_FETCHED = 2000
_SPELLINGS: dict[type, Callable[[Any], str]] = {
    str: str.strip,
    int: str,
    Decimal: str,
    date: date.isoformat,
    datetime: datetime.isoformat,
}


def _cell(value: Any) -> str:
    if type(value) is str:
        return value.strip()
    if value is None:
        return ""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=_cell)
    return value.hex() if isinstance(value, bytes | memoryview) else as_text(value)


def _column(name: str) -> sa.ColumnClause[Any]:
    return sa.column(sa.quoted_name(name, True))


def _parsed(url: str) -> sa.URL:
    try:
        return sa.make_url(checked_url("--source-url", url))
    except ValueError:  # whose text may quote a piece of the password
        raise ConfigError("--source-url can't be read; check its port") from None


def _cells(column: Sequence[Any]) -> Iterable[str]:
    """A column nearly always has one type, which is much quicker to spell than any."""
    kinds = set(map(type, column))
    return map(_SPELLINGS.get(kinds.pop(), _cell) if len(kinds) == 1 else _cell, column)


async def _connect(url: str) -> Connection:
    settings = {"default_transaction_read_only": "on", "extra_float_digits": "1"}
    connection = await connect(url, settings)
    for name, codec in SOURCE_CODECS.items():
        await connection.set_type_codec(name, schema="pg_catalog", **codec)
    return connection


class Query:
    def __init__(
        self,
        sql: str,
        incremental: Incremental | None,
        fact_keys: Callable[[list[str]], list[str]] = lambda _: [],
    ) -> None:
        """`fact_keys` gives those of a header's columns whose rows must be read together."""
        # A colon in the user's SQL is never a parameter.
        self._sql = sa.text(sql.strip().rstrip(";").replace(":", r"\:") + "\n")
        self._incremental, self._fact_keys = incremental, fact_keys
        self.watermark = incremental and incremental.watermark
        self.numbers: set[str] = set()  # the columns in which it has given fractions so far

    async def stream(self, url: str, take: Take) -> None:
        scheme, _, rest = url.partition("://")
        try:
            if scheme in ("postgresql", "postgres", "postgresql+asyncpg"):
                url = checked_url("--source-url", f"postgresql://{rest}")
                # Through starfeed's own connection, which understands libpq's options.
                engine = create_async_engine(
                    "postgresql+asyncpg://",
                    async_creator=lambda: _connect(url),
                    json_deserializer=str,
                )
            elif _parsed(url).get_dialect().is_async:
                engine = create_async_engine(url)
            else:
                with sa.create_engine(url, poolclass=sa.NullPool).connect() as blocking:
                    return self._read(blocking, take)
            try:
                async with engine.connect() as connection:
                    await connection.run_sync(self._read, take)
            finally:
                await engine.dispose()
        except ImportError as error:
            raise ConfigError(f"the source's driver is missing; install {error.name}") from None
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).splitlines()[0].rpartition("'>: ")[2]
            raise StarfeedError(f"the query failed: {cause}. Nothing was loaded") from None
        except sa.exc.ArgumentError:
            raise ConfigError("--source-url is not a SQLAlchemy URL that is known here") from None

    def _read(self, connection: sa.Connection, take: Take) -> None:
        statement: sa.Executable = self._sql
        if self._incremental and (start := self._incremental.start()) is not None:
            source = sa.select(sa.text("*")).select_from(self._sql.columns().subquery("source"))
            names = list(connection.execute(source.where(sa.false())).keys())
            column = _column(names[self._incremental.column_in(names)])
            is_new = sa.or_(column >= start, column.is_(None))
            changed = self._sql.columns().subquery("changed")
            keys = [
                sa.or_(key.is_(None), key.in_(sa.select(key).select_from(changed).where(is_new)))
                for key in map(_column, self._fact_keys(names))
            ]
            statement = source.where(sa.or_(is_new, sa.and_(*keys)) if keys else is_new)
        result = connection.execution_options(yield_per=_FETCHED).execute(statement)
        if not result.returns_rows:
            raise ConfigError("--query must be a SELECT")
        header = list(result.keys())
        # For a textual statement, `partitions` ignores yield_per and would fetch every row.
        take(header, self._rows(header, result.partitions(_FETCHED)))

    def _rows(self, header: list[str], parts: Iterable[Sequence[Any]]) -> Iterator[Numbered]:
        marked = self._incremental.column_in(header) if self._incremental else None
        count = 0
        for part in parts:
            if marked is not None:
                try:
                    marks = (row[marked] for row in part if not isinstance(row[marked], FarTime))
                    self.watermark = reduce(advanced, marks, self.watermark)
                except TypeError:
                    raise ConfigError("the --incremental column has mixed types") from None
            columns = list(zip(*part, strict=True))
            for name, column in zip(header, columns, strict=True):
                if isinstance(next((v for v in column if v is not None), None), float | Decimal):
                    self.numbers.add(name)
            rows = zip(*map(_cells, columns), strict=True)
            yield from enumerate(map(list, rows), count + 1)
            count += len(part)
