"""From `load`'s options to a source and a run."""

import io
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

from lxml import etree

from starfeed.control.loads import read_watermark
from starfeed.errors import ConfigError, StarfeedError
from starfeed.formats.body.marks import START_BYTES, looks_like_json, looks_like_xml, marked_charset
from starfeed.formats.rows.headers import bare, match_headers, row_paths
from starfeed.model.load_options import LoadOptions
from starfeed.model.star import Star
from starfeed.operations.backfill.delimited import Delimited
from starfeed.operations.backfill.files import open_file
from starfeed.operations.backfill.json import JsonSource
from starfeed.operations.backfill.load import Load, Summary, Way
from starfeed.operations.backfill.scratch import Scratch
from starfeed.operations.backfill.source import Source
from starfeed.operations.backfill.table import TableSource
from starfeed.operations.backfill.watermark import Incremental, stored_watermark, watermark_value
from starfeed.operations.backfill.xml import XmlSource
from starfeed.operations.progress import Progress
from starfeed.postgres.connection import Connection
from starfeed.settings import Settings

_JSON_NAMES = (".json", ".jsonl", ".ndjson")


@dataclass(frozen=True)
class Job:
    tables: Sequence[str]
    file: Path | None = None
    query: str | None = None
    source_url: str | None = None
    delimiter: str | None = None
    columns: Sequence[str] | None = None
    encoding: str | None = None
    quote: str | None = None
    null: Sequence[str] = ()
    time: str | None = None
    at: datetime | None = None
    until: str | None = None
    until_inclusive: bool = False
    keep_keys: str | None = None
    full: bool = False
    incremental: str | None = None
    look_back: timedelta | int | None = None
    correct: bool = False
    allow_destructive: bool = False
    dry_run: bool = False

    @property
    def name(self) -> str:
        """For the audit. A query's text may hold personal data, and its URL a password."""
        return self.file.name.encode(errors="replace").decode() if self.file else "query"

    def options(self, star: Star) -> LoadOptions:
        """Refuses options that can't work together."""
        for name in self.tables:
            star.table(name)  # Refuses a name that is not in the model.
        tables = [t for t in star.tables.values() if {t.name, t.table} & set(self.tables)]
        dimensions = [table for table in star.dimensions.values() if table in tables]
        now = datetime.now(UTC)
        for_files = (self.delimiter, self.columns, self.encoding, self.quote, self.null or None)
        mistakes = {
            "give either --file or --query": (self.file is None) == (self.query is None),
            "--delimiter, --columns, --encoding, --quote and --null go with --file": self.query
            and any(each is not None for each in for_files),
            "--delimiter is one character, or tab": self.delimiter is not None
            and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'),
            "--quote is one character other than the delimiter, or none": self.quote is not None
            and self.quote != "none"
            and (len(self.quote) != 1 or self.quote in f" \r\n{self.delimiter or ''}"),
            "--look-back goes with --incremental": self.look_back is not None
            and not self.incremental,
            "--allow-destructive goes with --full": self.allow_destructive and not self.full,
            "--until-inclusive goes with --until": self.until_inclusive and not self.until,
            "--until is for dimensions": self.until and not dimensions,
            "--keep-keys is for one dimension at a time": self.keep_keys and len(dimensions) != 1,
            "--full needs the whole source, so it can't be --incremental": self.full
            and self.incremental,
            "--full on a table that has a queue needs --at, the moment of the extract": self.full
            and not self.at
            and any(table.is_live for table in tables),
            "--at is in the future, and would mask every later change": self.at
            and any(self.at - now > table.max_future for table in tables),
        }
        for message, is_made in mistakes.items():
            if is_made:
                raise ConfigError(message)
        return LoadOptions(
            tables=tuple(table.table for table in tables),
            started_at=now,
            time=self.time,
            at=self.at,
            until=self.until,
            until_inclusive=self.until_inclusive,
            keep_keys=self.keep_keys,
            is_state=self.full or bool(self.incremental),
        )

    def feed(self, options: LoadOptions) -> str | None:
        """Names the series of loads that share a watermark. Standard input could be any source."""
        if not self.incremental or str(self.file) == "-":
            return None
        url = urlsplit(self.source_url or "")
        place = str(self.file.absolute()) if self.file else url.netloc.rpartition("@")[2] + url.path
        origin = place, " ".join((self.query or "").split())
        return sha256(repr((options.tables, bare(self.incremental), origin)).encode()).hexdigest()


async def run_job(
    connection: Connection, star: Star, settings: Settings, job: Job, progress: Progress
) -> Summary:
    options = job.options(star)
    feed = job.feed(options)
    watermark = watermark_value(await read_watermark(connection, star, feed)) if feed else None
    incremental = (
        Incremental(job.incremental, watermark, job.look_back) if job.incremental else None
    )
    with ExitStack() as stack:
        scratch = stack.enter_context(closing(Scratch()))
        rows = TableSource(
            star, options, settings, job.name, scratch, lambda n: progress("Reading rows", n, None)
        )
        try:
            if job.file is None:
                source = await _query_source(settings, job, rows, incremental)
            else:
                source = _file_source(
                    star, settings, job, rows, incremental, open_file(job.file, stack)
                )
        except OSError as error:
            raise StarfeedError(f"the source can't be read: {error}") from None
        way = Way(job.full, job.correct, job.allow_destructive, job.dry_run)
        return await Load(connection, star, settings, source, scratch, job.name, way, progress).run(
            feed
        )


def _file_source(
    star: Star,
    settings: Settings,
    job: Job,
    source: TableSource,
    incremental: Incremental | None,
    file: BinaryIO,
) -> Source:
    """`source` is filled and given back, unless the file is XML or JSON."""
    options = source.options
    start = file.read(START_BYTES)
    file.seek(0)
    is_xml = looks_like_xml(start)
    is_json = looks_like_json(start) or job.name.lower().removesuffix(".gz").endswith(_JSON_NAMES)
    is_tree = (is_xml or is_json) and not (job.delimiter or job.columns)
    if is_tree and job.incremental:
        raise ConfigError("--incremental is for queries and delimited text")
    try:
        if is_tree and is_xml:
            etree.XMLParser(encoding=job.encoding)
            return XmlSource(star, options, settings, job.name, file, job.encoding)
        encoding = job.encoding or marked_charset(start) or "utf-8"
        if is_tree:
            return JsonSource(star, options, settings, job.name, file, encoding)
        text = io.TextIOWrapper(file, encoding, newline="")
    except LookupError:
        raise ConfigError(f"--encoding {job.encoding!r} is unknown; try cp1252 or utf-16") from None
    paths = [row_paths(options.applied_to(star.tables[name])) for name in options.tables]

    def recognized(row: Sequence[str]) -> int:
        return sum(map(len, match_headers(list(dict.fromkeys(map(bare, row))), paths)))

    limit = settings.max_message_bytes
    rows = Delimited(text, job.delimiter, job.columns, recognized, limit, job.quote)
    source.take(rows.header, rows, rows.delimiter, job.null, incremental)
    return source


async def _query_source(
    settings: Settings, job: Job, source: TableSource, incremental: Incremental | None
) -> Source:
    from starfeed.operations.backfill.query import Query  # SQLAlchemy is slow to import.

    query = Query(job.query or "", incremental, source.fact_keys)
    await query.stream(
        job.source_url or settings.database, partial(source.take, exact=query.numbers)
    )
    source.watermark = stored_watermark(query.watermark)
    return source
