"""Advisory locks. Whole tables are locked, in one order, against deadlocks."""

from collections.abc import Iterable
from hashlib import blake2b

from starfeed.model.star import Dimension, Fact, Star


def lock_id(star: Star, name: str) -> int:
    digest = blake2b(f"starfeed\0{star.etl_schema}\0{name}".encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def lock_schema(star: Star, exclusive: bool) -> str:
    return _lock(star, "schema", exclusive)


def lock_books(star: Star, written: Iterable[Dimension | Fact], source: str) -> str:
    """The source's deliveries and the tables' logs and heads. Always before `lock_tables`."""
    books = [f"books {table.table}" for table in written]
    return "".join(_lock(star, name, True) for name in (f"source {source}", *sorted(books)))


def lock_tables(star: Star, written: Iterable[Dimension | Fact]) -> str:
    exclusive: set[str] = set()
    shared: set[str] = set()
    for table in written:
        exclusive.add(table.table)
        shared |= _ancestors(star, table)
        if isinstance(table, Dimension):
            # Their keys into this dimension may be re-pointed.
            exclusive |= {other.table for other, _ in star.pointing_at(table)}
    return "".join(_lock(star, name, name in exclusive) for name in sorted(exclusive | shared))


def _ancestors(star: Star, table: Dimension | Fact) -> set[str]:
    parents = [star.dimensions[reference.dimension] for reference in table.references]
    return {name for parent in parents for name in (parent.table, *_ancestors(star, parent))}


def _lock(star: Star, name: str, exclusive: bool) -> str:
    return f"SELECT pg_advisory_xact_lock{'' if exclusive else '_shared'}({lock_id(star, name)});"
