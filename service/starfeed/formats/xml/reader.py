"""An XML body to the records of every table that reads it."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from lxml import etree

from starfeed.errors import RejectionError
from starfeed.formats.duplicates import refuse_duplicates
from starfeed.formats.records import Builder
from starfeed.formats.values import Faults, Raw
from starfeed.formats.xml.document import Element, Parser, local_name
from starfeed.formats.xml.redaction import XmlInspection
from starfeed.formats.xml.table import TableReader
from starfeed.formats.xml.walk import Above, Pass, outermost
from starfeed.model.envelope import Body
from starfeed.model.file import QueueSpec
from starfeed.model.records import Reading, Record
from starfeed.model.star import Condition, Control
from starfeed.model.weight import TEXT_BYTES, WeightError
from starfeed.settings import Settings

_MAX_UNREAD, _MAX_UNREAD_PATH, _UNREAD_WEIGHT = 50_000, 200, 5
# Below this size, a body can't repeat the values that its records share to any great length.
_SHORT_BYTES = 2048
_UNTIL = Control.UNTIL


@dataclass(slots=True)
class Fragment:
    """One record element of a file that is too large to be parsed whole."""

    element: Element
    shell: list[Element]  # copies of its ancestors, innermost first, with what it may read of them
    above: Above
    size: int  # about how many bytes it has

    def __bytes__(self) -> bytes:
        whole = deepcopy(self.element)
        whole.tail = None
        for ancestor in map(deepcopy, self.shell):
            ancestor.append(whole)
            whole = ancestor
        body: bytes = etree.tostring(whole, encoding="utf-8")
        return body


class XmlReader:
    def __init__(self, builders: Iterable[Builder], queue: QueueSpec, settings: Settings) -> None:
        self._tables = [TableReader(builder) for builder in builders]
        self._parser = Parser(queue.encoding, settings)
        self._rejects_unread = queue.unread == "reject"
        self._filters = any(each.table.where for each in self._tables)

    def inspect(self, body: bytes) -> XmlInspection:
        return XmlInspection(self._parser, self._tables, body)

    def read(self, body: Body, now: datetime, max_weight: int) -> Reading:
        if type(body) is bytes:
            root, shared, size = self._parser.parse(body), Pass({}), len(body)
        else:
            assert isinstance(body, Fragment)
            root, shared, size = body.element, Pass(body.above), body.size
        records: list[Record] = []
        ends: list[Record] = []
        skipped, found, weight = 0, False, size // TEXT_BYTES
        taken: dict[Element, bool] = {}  # under a `where`: whether any table took the record
        for reader in self._tables:
            builder, table, first = reader.builder, reader.table, len(records)
            for element in outermost(root, table.record):
                found = True
                raw, lines = reader.read(element, shared)
                faults = shared.faults
                if table.where and not _is_unclear(faults) and not builder.wants(raw):
                    skipped += 1
                    taken.setdefault(element, False)
                    continue
                weight += reader.row_weight * (len(lines) or 1)
                if size > _SHORT_BYTES and reader.repeats:
                    weight += _stored_text(raw, lines) // TEXT_BYTES
                if weight > max_weight:
                    raise WeightError(
                        f"the message weighs more than {max_weight:,}: it has too many records and "
                        "lines for tables this wide, or they repeat the values that they share "
                        "too often; split it"
                    )
                records.append(record := builder.build(raw, lines, faults, now))
                if _UNTIL in raw and (end := builder.end_of(record, raw, now)):
                    ends.append(end)
                if self._filters:
                    taken[element] = True
            if table.as_of and len(records) - first > 1:
                refuse_duplicates(table, records[first:])
        if not found:
            raise self._no_record(root)
        if shared.covers(root):
            return Reading(records, skipped, (), weight, ends)
        unread = list(islice(_unread(root, local_name(root), shared.seen(), taken), _MAX_UNREAD))
        if unread and self._rejects_unread:
            raise RejectionError(
                "unread",
                f'the model doesn\'t read {unread[0]}, and unread = "reject"; add a column',
            )
        return Reading(records, skipped, unread, weight + _UNREAD_WEIGHT * len(unread), ends)

    def _no_record(self, root: Element) -> RejectionError:
        wanted = dict.fromkeys(f"<{each.table.record.text}>" for each in self._tables)
        return RejectionError(
            "no_record",
            f"the message has no {' or '.join(wanted)} element (its root is "
            f"<{local_name(root)[:80]}>); check its queue, and the model's record",
        )


def _stored_text(raw: Raw, lines: Sequence[Raw]) -> int:
    """A value that many records or lines share is sent once, but stored for each of them."""
    return len("".join(filter(None, raw.values())).encode()) * (len(lines) or 1) + sum(
        [len("".join(filter(None, line.values())).encode()) for line in lines]
    )


def _is_unclear(faults: Faults) -> bool:
    return any(isinstance(slot, Condition) for slot, _ in faults)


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
