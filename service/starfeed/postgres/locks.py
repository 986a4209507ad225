"""Advisory locks. Whole tables are locked, in one order, against deadlocks."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import NamedTuple

from starfeed.model.star import Star, Table


class Claim(NamedTuple):
    """What a batch may write, by table name."""

    logs: frozenset[str] = frozenset()
    exclusive: frozenset[str] = frozenset()
    shared: frozenset[str] = frozenset()  # dimensions in which it may only infer members
    locks_source: bool = True  # so that one source's batches go one at a time

    @classmethod
    def of(cls, star: Star, fed: Iterable[Table], also: Iterable[Table] = ()) -> "Claim":
        """`fed` get records. `also` are written without any."""
        waiting = list(fed)
        logs = frozenset(table.table for table in waiting)
        exclusive: set[str] = set()
        shared: set[str] = set()
        waiting += also
        while waiting:
            table = waiting.pop()
            exclusive.add(table.table)
            shared |= _ancestors(star, table)
            # Their keys into this table may be re-pointed, and those that follow it get versions.
            exclusive |= {other.table for other, _ in star.pointing_at(table)}
            waiting += [child for child, _ in star.following(table)]
        return cls(logs, frozenset(exclusive), frozenset(shared - exclusive))


def lock_id(star: Star, name: str) -> int:
    digest = blake2b(f"starfeed\0{star.etl_schema}\0{name}".encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def lock_logs(star: Star, claim: Claim, source: str) -> str:
    """The schema, shared; the source's checkpoint; the tables' logs. Before `lock_tables`."""
    names = [f"source {source}"] if claim.locks_source else []
    names += [f"log {table}" for table in sorted(claim.logs)]
    return _lock(star, "schema", False) + "".join(_lock(star, name, True) for name in names)


def lock_tables(star: Star, claim: Claim) -> str:
    names = sorted(claim.exclusive | claim.shared)
    return "".join(_lock(star, name, name in claim.exclusive) for name in names)


def _ancestors(star: Star, table: Table) -> set[str]:
    parents = {star.dimensions[reference.dimension] for reference in table.references}
    others = [parent for parent in parents if parent.table != table.table]
    return {name for parent in others for name in (parent.table, *_ancestors(star, parent))}


def _lock(star: Star, name: str, exclusive: bool) -> str:
    return f"SELECT pg_advisory_xact_lock{'' if exclusive else '_shared'}({lock_id(star, name)});"
