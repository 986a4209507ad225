"""One batch's transaction: its locks, its id, and the audit rows that close it."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from typing import Any, NamedTuple

from starfeed.control.removed import listing_removed, unlist_returned
from starfeed.errors import ConfigError
from starfeed.model.records import ACTIONS, Mention
from starfeed.model.star import FRESHNESS_TABLE, REMOVED_TABLE, Star, Table
from starfeed.postgres.connection import Connection
from starfeed.postgres.locks import Claim, lock_logs, lock_tables
from starfeed.postgres.sql import affected, columns, etl_table, listed, literal, star_table, unnest
from starfeed.postgres.tickets import batch_sequence, draw_id, wait_for_turn

# A batch touches few rows of big tables, and statistics lag behind a table that grows fast:
# left alone, the planner scans whole tables until the next ANALYZE.
INDEXED_PLANS = """
    SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL enable_seqscan = off;
    SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off;
    SET LOCAL enable_bitmapscan = off;
"""
# Messages are acknowledged on the strength of the commit.
_DURABLE = """
    SELECT set_config('synchronous_commit', 'on', true)
    WHERE current_setting('synchronous_commit') = 'off';
"""


class Commit(NamedTuple):
    """Names one attempt at a batch. The id alone doesn't: a server that crashes may issue the id
    of an unfinished batch again, but only at a later time.
    """

    batch_id: int
    started_at: datetime


class Checkpoint(NamedTuple):
    """What one batch adds to its queue's checkpoint."""

    fingerprints: bytes  # of all its messages, retries and rejects too
    stream_offset: int | None


@dataclass
class Batch:
    connection: Connection
    star: Star
    batch_id: int
    started_at: datetime
    has_erased: bool  # whether any member ever was, which spares most batches the search
    frozen_before: datetime | None  # the time up to which `prune` has frozen history
    # By table: up to when loads have said things that its log doesn't show.
    stated_until: dict[str, datetime]
    # Stands in for the sequences in a dry run, which must not use up keys.
    trial_keys: Iterator[int] | None = None
    claim: Claim | None = None  # until its tables are locked
    queue: str | None = None  # whose worker it is from
    checkpoint: Checkpoint | None = None  # of that queue
    removed_from: set[Table] = field(default_factory=set)
    is_replay: bool = False
    is_careful: bool = False  # something was refused, so rows are tried out before they are written
    counts: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    messages: int = 0
    repeats: int = 0
    rejects: int = 0
    skipped: int = 0
    load_id: int | None = None
    mentions: set[Mention] = field(default_factory=set)  # that no entry will make
    erased_messages: set[int] = field(default_factory=set)  # which must lose their bodies
    has_erased_facts: bool = False  # in this batch, so stored rejects may have their values

    @property
    def commit(self) -> Commit:
        return Commit(self.batch_id, self.started_at)

    async def lock_tables(self) -> None:
        """As late as can be: until then, another batch may be writing the star."""
        if claim := self.claim:
            turn = self._turn(claim.exclusive, claim.shared)
            await self.connection.execute(turn + lock_tables(self.star, claim))
            self.claim = None

    async def wait_to_write(self, table: str) -> None:
        """Before it adds to a table that it hasn't locked exclusively."""
        if turn := self._turn([table]):
            await self.connection.execute(turn)

    def _turn(self, to_write: Iterable[str], to_read: Iterable[str] = ()) -> str:
        is_trial = self.trial_keys is not None
        return "" if is_trial else wait_for_turn(self.star, self.batch_id, to_write, to_read)

    async def remove_rows(self, table: Table, condition: str, *arguments: object) -> list[Any]:
        """The one way to delete rows of the star. Gives their primary keys.

        `condition` follows `DELETE FROM table AS doomed`.
        """
        delete = f"DELETE FROM {star_table(self.star, table.table)} AS doomed {condition}"
        sql = listing_removed(self.star, table, delete, f"${len(arguments) + 1}::bigint")
        if keys := await self.connection.fetch(sql, *arguments, self.batch_id):
            self.removed_from.add(table)
        return keys

    async def copy(
        self, schema: str, table: str, names: Sequence[str], rows: Iterable[Sequence[Any]]
    ) -> None:
        if rows:
            await self.connection.copy_records_to_table(
                table, schema_name=schema, columns=names, records=rows
            )

    async def fetch(self, sql: str, rows: Sequence[Sequence[Any]], *first: object) -> list[Any]:
        """Runs a statement that takes `first` and then `rows` as arrays, if there are any."""
        return await self.connection.fetch(sql, *first, *columns(rows)) if rows else []

    async def write(self, sql: str, rows: Sequence[Sequence[Any]]) -> int:
        """Runs a statement that takes the batch id and then `rows` as arrays; gives its count."""
        if not rows:
            return 0
        status = await self.connection.execute(sql, self.batch_id, *columns(rows))
        return affected(status)

    async def note_stated(self, table: str, until: datetime) -> None:
        """See `stated_until`. It is written each time, since a savepoint may have undone it."""
        self.stated_until[table] = max(until, self.stated_until.get(table, until))
        await self.connection.execute(
            f"""INSERT INTO {etl_table(self.star, "stated")} AS old VALUES ($1, $2)
                ON CONFLICT (table_name) DO UPDATE SET until = $2 WHERE old.until < $2""",
            *(table, until),
        )

    async def check_deferred(self) -> None:
        """Raises now what a deferred constraint would raise at the commit."""
        await self.connection.execute(
            "SAVEPOINT deferred; SET CONSTRAINTS ALL IMMEDIATE; "
            "ROLLBACK TO deferred; RELEASE deferred"
        )


class TrialError(Exception):
    """A dry run has done all that the real one would."""


def new_trial_keys() -> Iterator[int]:
    return count(-(2**62))


def in_zone(star: Star) -> str:
    """PostgreSQL compares dates with times, and finds a time's day, in the session's zone."""
    return f"SET LOCAL TIME ZONE {literal(star.file.warehouse.timezone)};"


def require_model(star: Star, stored_hash: str | None) -> None:
    if stored_hash != star.hash:
        raise ConfigError(
            "the database was migrated to another model; "
            "use that model (STARFEED_MODEL), or run `starfeed migrate` with this one"
        )


@asynccontextmanager
async def transaction(
    connection: Connection,
    star: Star,
    source: str,
    claim: Claim | None,
    is_trial: bool = False,
    trial_keys: Iterator[int] | None = None,
) -> AsyncIterator[Batch]:
    """Without a claim, the caller must be alone in the warehouse.

    A trial is rolled back at its end, by a TrialError. With `trial_keys`, the caller rolls it back.
    """
    trial_keys = new_trial_keys() if is_trial else trial_keys
    locks = lock_logs(star, claim, source) if claim else ""
    # The id comes after the locks, so the ids in a table's log rise with the commits.
    draw = draw_id(star, claim if claim and trial_keys is None else Claim())
    async with connection.transaction(isolation="read_committed"):
        await connection.execute(INDEXED_PLANS + _DURABLE + in_zone(star) + locks + draw)
        # Read after the locks, in a statement of its own: one that waited sees an old snapshot.
        row = await connection.fetchrow(
            f"""SELECT hash, currval({batch_sequence(star)}), clock_timestamp(),
                    EXISTS (SELECT FROM {etl_table(star, "erased")}), frozen_before,
                    ARRAY(SELECT (table_name, until) FROM {etl_table(star, "stated")})
                FROM {etl_table(star, "model")}"""
        )
        require_model(star, row[0] if row else None)
        assert row is not None
        _, batch_id, started_at, has_erased, frozen_before, stated = row
        batch = Batch(
            connection, star, batch_id, started_at, has_erased, frozen_before, dict(stated)
        )
        batch.claim, batch.trial_keys = claim, trial_keys
        yield batch
        if is_trial:
            await batch.check_deferred()
            raise TrialError
        for table in batch.removed_from:
            await connection.execute(unlist_returned(star, table, batch_id))
        if batch.removed_from:
            await batch.wait_to_write(REMOVED_TABLE)
        await _audit(batch, source)


async def _audit(batch: Batch, source: str) -> None:
    """With the queue's freshness and checkpoint: each statement more would prolong the locks."""
    star = batch.star
    types = {"table_name": "text"} | dict.fromkeys(ACTIONS, "bigint")
    rows = [
        (table, *(counts[action] for action in ACTIONS))
        for table, counts in batch.counts.items()
        if any(map(counts.get, ACTIONS))
    ]
    await batch.connection.execute(
        f"""WITH batch AS (
                INSERT INTO {etl_table(star, "batch")} (batch_id, source, load_id, started_at,
                    finished_at, messages, repeats, rejects, skipped)
                VALUES ($1, $2, $3, $4, clock_timestamp(), $5, $6, $7, $8) RETURNING finished_at),
            fresh AS (
                UPDATE {star_table(star, FRESHNESS_TABLE)} SET last_commit_at = finished_at
                FROM batch WHERE queue = $9),
            checkpoint AS (
                INSERT INTO {etl_table(star, "delivery")}
                    (queue, batch_id, fingerprints, stream_offset)
                SELECT $9, $1, $10, $11 WHERE $10::bytea IS NOT NULL)
            INSERT INTO {etl_table(star, "batch_table")} (batch_id, {listed(types)})
            SELECT $1, * FROM {unnest(types, 12)}""",
        *(batch.batch_id, source, batch.load_id, batch.started_at),
        *(batch.messages, batch.repeats, batch.rejects, batch.skipped, batch.queue),
        *(batch.checkpoint or (None, None)),
        *(columns(rows) or [()] * len(types)),
    )


async def was_committed(connection: Connection, star: Star, commit: Commit) -> bool:
    sql = f"SELECT FROM {etl_table(star, 'batch')} WHERE batch_id = $1 AND started_at = $2"
    return await connection.fetchrow(sql, *commit) is not None
