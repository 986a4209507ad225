"""Two different fact records with one key and time show that the key is not unique."""

from collections.abc import Callable, Iterable

from starfeed.errors import RejectionError
from starfeed.model.records import Record
from starfeed.model.star import Table

# Remembers the first record under each identity, and says whether this one is equal to it.
Memory = Callable[[str, Record], bool]


def refuse_duplicates(fact: Table, records: Iterable[Record], agrees: Memory | None = None) -> None:
    """Among these records, or with `agrees` among all that it has been shown."""
    first: dict[str, Record] = {}

    def agrees_here(identity: str, record: Record) -> bool:
        return first.setdefault(identity, record).content() == record.content()

    for record in records:
        if not record.deleted and _is_part(fact, record):
            continue  # One event may well be told in several parts.
        time = record.time and record.time.isoformat()
        if not (agrees or agrees_here)(f"{record.business_key}\n{time}\n{record.sequence}", record):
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
