"""Two different records with one key and time show that the key is not unique."""

from collections.abc import Sequence

from starfeed.errors import RejectionError
from starfeed.model.records import Record
from starfeed.model.star import Table
from starfeed.model.values import canonical


def identity(table: Table, record: Record) -> str | None:
    """Equal for those that must agree. One event of a fact may well be told in several parts."""
    if table.as_of and not record.deleted and _is_part(table, record):
        return None
    return f"{record.business_key}\n{record.time and canonical(record.time)}\n{record.sequence}"


def refuse_duplicates(fact: Table, records: Sequence[Record]) -> None:
    if len({record.business_key for record in records}) == len(records):
        return
    first: dict[str, Record] = {}
    for record in records:
        own = identity(fact, record)
        if own and first.setdefault(own, record).content() != record.content():
            raise duplicate(fact, record)


def duplicate(fact: Table, record: Record) -> RejectionError:
    return RejectionError(
        "duplicate_key",
        f"{fact.name} {record.business_key[:80]}: two different records have this key and "
        f"time, so {', '.join(fact.key)} is not unique; add to the key",
    )


def _is_part(fact: Table, record: Record) -> bool:
    lacks_lines = fact.has_lines and not record.lines
    return lacks_lines or len(record.values) < len(fact.attributes)
