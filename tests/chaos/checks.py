"""What the warehouse must hold once the queues are drained."""

from bisect import bisect_right
from collections import Counter
from difflib import unified_diff
from itertools import accumulate

from tests.chaos.mending import ERASED, PAST, SECRET
from tests.chaos.snapshots import SHORT
from tests.chaos.traffic import is_untimed
from tests.support.harness import Warehouse
from tests.support.mending import found
from tests.support.reference import Change, Snapshot, expected
from tests.support.translation import MODEL, snapshot

# The batch of each change that `_is_untimed_change` counts.
_UNTIMED_CHANGES = f"""
    SELECT batch_id FROM etl.change
    WHERE own_time IS NULL AND table_name LIKE 'dim%' AND business_key NOT LIKE '%{SHORT}%'"""


async def check(connection, posts):
    """Gives the number of versions that are missing where the guarantee allows it."""
    stored = _without_stamps(await snapshot(connection))
    wanted = _without_stamps(expected(MODEL, [post.event for post in posts if post.event]))
    for key in [key for key in stored.versions if key[0] == "customer" and ERASED < key[1] < PAST]:
        del stored.versions[key]
    assert await found(Warehouse(None, connection), [SECRET]) == set()
    short = [key for key in wanted.versions if str(key[1]).startswith(SHORT)]
    doubted = sum(_missing(stored.versions.pop(key), wanted.versions.pop(key)) for key in short)
    _require_equal("members", stored.versions, wanted.versions)
    _require_equal("order lines", stored.lines, wanted.lines)

    # A change that is applied twice in a row makes no version, but the change log shows it.
    logged = await connection.fetchval(f"SELECT count(*) FROM ({_UNTIMED_CHANGES}) AS changes")
    sent = sum(map(_is_untimed_change, posts))
    assert logged == sent, f"{logged} untimed changes are logged, and {sent} were published"

    rejects = await connection.fetch("SELECT queue, body FROM etl.reject")
    bad = Counter((post.queue, post.body.encode()) for post in posts if post.kind == "bad")
    _require_equal("rejects", Counter(map(tuple, rejects)), bad)
    return doubted


async def in_flight(connection, posts, strikes):
    """How many faults fell while a change was confirmed and not yet committed."""
    rows = await connection.fetch(
        f"""SELECT finished_at FROM ({_UNTIMED_CHANGES}) AS changes JOIN etl.batch USING (batch_id)
            ORDER BY finished_at"""
    )
    commits = [row[0] for row in rows]
    sent = list(accumulate(map(_is_untimed_change, posts), initial=0))
    return sum(bisect_right(commits, each.time) < sent[each.confirmed] for each in strikes)


def _is_untimed_change(post):
    return post.kind.startswith(("untimed", "long")) and isinstance(post.event, Change)


def _missing(stored, wanted):
    """The current version must be right, and no version may be made up."""
    assert (stored[-1].values, stored[-1].valid_to) == (wanted[-1].values, None), stored[-1]
    remaining = (version.values for version in wanted)
    assert all(version.values in remaining for version in stored), "a version was never sent"
    return len(wanted) - len(stored)


def _without_stamps(star):
    """Numbers an untimed member's times from 0, which keeps its versions' order and gaps."""
    ranks = {}
    for (dimension, member), history in star.versions.items():
        if is_untimed(member):
            times = {time for version in history for time in version[:2] if time}
            ranks[dimension, member] = {time: rank for rank, time in enumerate(sorted(times))}

    def place(key, time):
        return ranks.get(key, {}).get(time, time)

    versions = {
        key: [
            each._replace(
                valid_from=place(key, each.valid_from), valid_to=place(key, each.valid_to)
            )
            for each in history
        ]
        for key, history in star.versions.items()
    }
    lines = {
        key: line._replace(
            links={name: (m, place((name, m), start)) for name, (m, start) in line.links.items()}
        )
        for key, line in star.lines.items()
    }
    return Snapshot(versions, lines)


def _require_equal(what, stored, wanted):
    wrong = [key for key in {**wanted, **stored} if stored.get(key) != wanted.get(key)]
    assert not wrong, (
        f"{len(wrong)} of {len(wanted)} {what} differ, such as {wrong[:10]}. The first:\n"
        + "\n".join(
            unified_diff(_lines(stored, wrong[0]), _lines(wanted, wrong[0]), "stored", "wanted")
        )
    )


def _lines(found, key):
    value = found.get(key)
    return [str(each) for each in (value if isinstance(value, list) else [value])]
