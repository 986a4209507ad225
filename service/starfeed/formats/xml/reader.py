"""An XML message to the records of every table that reads it."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Self

from starfeed.errors import RejectionError
from starfeed.formats.records import Builder
from starfeed.formats.xml.document import Element, Parser, local_name
from starfeed.formats.xml.walk import Faults, Pass, Raw, Walk, outermost
from starfeed.model.file import QueueSpec
from starfeed.model.records import Reading, Record
from starfeed.model.star import Fact, Star, Table
from starfeed.settings import Settings

_MAX_UNREAD_PATH = 200
# A value that many records or lines share is sent once, but stored for each of them.
_MAX_GROWTH = 8


class TableReader:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.record = builder.table.record
        self.is_fact = isinstance(builder.table, Fact)
        self._lines = builder.table.lines if isinstance(builder.table, Fact) else None
        self._line_walk = Walk((name, field.path) for name, field in builder.line_fields.items())
        self.walk = Walk(builder.paths(), self._lines)
        # Whether a value that is sent once may be stored many times.
        self.repeats = bool(self._lines) or any(path.up for _, path in builder.paths())

    def read(self, element: Element, shared: Pass) -> tuple[Raw, Sequence[Raw]]:
        """The record's values and its lines'. Its faults are left in `shared`."""
        if shared.faults:
            shared.faults = []
        if self._lines is None:
            return self.walk.read(element, shared), ()
        shared.lines = []
        raw, read_line = self.walk.read(element, shared), self._line_walk.read
        return raw, [read_line(line, shared) for line in shared.lines]


class Reader:
    def __init__(self, builders: Iterable[Builder], queue: QueueSpec, settings: Settings) -> None:
        self.tables = [TableReader(builder) for builder in builders]
        self.parser = Parser(queue.encoding, settings)
        self._rejects_unread = queue.unread == "reject"
        self._filters = any(table.builder.where for table in self.tables)
        self._max_text = _MAX_GROWTH * settings.max_message_bytes

    @classmethod
    def of_queue(cls, star: Star, queue: str, settings: Settings) -> Self:
        tables = star.fed_by(queue)
        spec = star.queues[queue]
        needs_time = spec.ordering == "event_time"
        return cls([Builder(t, star.zone, settings, needs_time) for t in tables], spec, settings)

    def read(self, body: bytes, now: datetime) -> Reading:
        root = self.parser.parse(body)
        # At most half the body is a shared value, once for each four bytes of the other half.
        return self.read_tree(root, now, {}, len(body) ** 2 > 16 * self._max_text)

    def read_tree(
        self, root: Element, now: datetime, above: dict[object, Raw], is_large: bool = False
    ) -> Reading:
        records: list[Record] = []
        skipped, found, text = 0, False, 0
        shared = Pass(above)
        taken: dict[Element, bool] = {}  # under a `where`: whether any table took the record
        for table in self.tables:
            builder = table.builder
            first = len(records)
            for element in outermost(root, table.record):
                found = True
                raw, lines = table.read(element, shared)
                faults = shared.faults
                if (
                    is_large
                    and table.repeats
                    and (text := text + _stored_text(raw, lines)) > self._max_text
                ):
                    raise RejectionError(
                        "too_large",
                        "the message's records and lines repeat the values that they share to "
                        f"more than {self._max_text:,} characters; split it, or shorten those",
                    )
                if builder.where and not _is_unclear(faults) and not builder.wants(raw):
                    skipped += 1
                    taken.setdefault(element, False)
                    continue
                records.append(builder.build(raw, lines, faults, now))
                if self._filters:
                    taken[element] = True
            if table.is_fact and len(records) - first > 1:
                _refuse_twins(builder.table, records[first:])
        if not found:
            wanted = " or ".join(dict.fromkeys(f"<{table.record.text}>" for table in self.tables))
            raise RejectionError(
                "no_record",
                f"the message has no {wanted} element (its root is <{local_name(root)[:80]}>); "
                "check its queue, and the model's record",
            )
        if shared.covers(root):
            return Reading(records, skipped)
        unread = list(_unread(root, local_name(root), shared.seen(), taken))
        if unread and self._rejects_unread:
            raise RejectionError(
                "unread",
                f'the model doesn\'t read {unread[0]}, and unread = "reject"; add a column',
            )
        return Reading(records, skipped, unread)


def _stored_text(raw: Raw, lines: Sequence[Raw]) -> int:
    size = len("".join(filter(None, raw.values()))) * (len(lines) or 1)
    for line in lines:
        size += len("".join(filter(None, line.values())))
    return size


def _is_unclear(faults: Faults) -> bool:
    return any(slot.startswith("\0where") for slot, _ in faults)


def _refuse_twins(fact: Table, records: Sequence[Record]) -> None:
    first: dict[object, Record] = {}
    for record in records:
        twin = first.setdefault((record.member, record.time, record.sequence), record)
        if twin is not record and twin.content() != record.content():
            raise RejectionError(
                "duplicate_key",
                f"{fact.name} {record.member}: two different records have this key and time, "
                f"so {', '.join(fact.key)} is not unique; add to the key",
            )


def _unread(
    element: Element, path: str, seen: set[Element], taken: dict[Element, bool], counts: bool = True
) -> Iterator[str]:
    """The paths of the innermost elements that nothing read.

    An empty one says nothing, and a record that `where` skips is already counted as a whole.
    """
    counts = taken.get(element, counts)
    for child in element:
        if len(child):
            below = f"{path}/{local_name(child)}"[:_MAX_UNREAD_PATH]
            yield from _unread(child, below, seen, taken, counts)
        elif counts and child not in seen and ((child.text or "").strip() or child.keys()):
            yield f"{path}/{local_name(child)}"[:_MAX_UNREAD_PATH]
