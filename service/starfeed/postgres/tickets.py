"""Makes the batches that write one table commit in the order of their ids.

A batch needs its id long before it locks the star. So as it draws the id, it takes a ticket for
each table that it may write: a lock that is named after the table and the id, and lasts until the
batch ends. Before it writes, it waits for the tickets that have lower ids.

    batch  may write              does                  waits for
    10     customers and orders   logs its records      nothing
    11     orders                 logs its records      nothing
    11                            writes orders         10
    12     suppliers              writes suppliers      nothing
    12                            adds a year, dim_date 10 and 11
"""

from collections.abc import Iterable

from starfeed.model.star import DATE_TABLE, REMOVED_TABLE, Star
from starfeed.postgres.locks import Claim, lock_id
from starfeed.postgres.sql import etl_table, literal

_SPAN = 2**31  # Such a lock's name is two integers.


def batch_sequence(star: Star) -> str:
    return f"pg_get_serial_sequence({literal(etl_table(star, 'batch'))}, 'batch_id')"


def draw_id(star: Star, claim: Claim) -> str:
    """Afterwards it is the sequence's `currval`."""
    drawn = f"nextval({batch_sequence(star)})"
    if not claim.exclusive:
        return f"SELECT {drawn};"
    written = {*claim.exclusive, *claim.shared, DATE_TABLE, REMOVED_TABLE}
    # One at a time, so that no higher id is drawn before a lower one shows its tickets.
    counter = lock_id(star, "tickets")
    return f"""
        SELECT pg_advisory_lock({counter});
        SELECT pg_advisory_xact_lock(name, (id % {_SPAN})::int)
        FROM {drawn} AS id, unnest({_names(star, written, claim.exclusive)}) AS name;
        SELECT pg_advisory_unlock({counter});"""


def wait_for_turn(
    star: Star, batch_id: int, to_write: Iterable[str], to_read: Iterable[str] = ()
) -> str:
    """A table that it reads need not wait for those that only infer members in it."""
    return f"""
        SELECT pg_advisory_xact_lock_shared(classid::int, objid::int) FROM pg_locks
        WHERE locktype = 'advisory' AND objsubid = 2 AND mode = 'ExclusiveLock'
            AND classid = ANY({_names(star, to_write, to_read)}::oid[])
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
            AND ({batch_id + _SPAN} - objid::bigint) % {_SPAN} BETWEEN 1 AND {_SPAN // 2};"""


def _names(star: Star, written: Iterable[str], locked: Iterable[str]) -> str:
    """Tickets of two kinds: a table may be written at all, or it will be locked exclusively."""
    names = [*(f"may write {each}" for each in written), *(f"locks {each}" for each in locked)]
    return f"ARRAY{[lock_id(star, name) % _SPAN for name in names]}::int[]"
