"""An XML or JSON body to the records of every table that reads it."""

from collections.abc import Iterable
from datetime import datetime

from starfeed.errors import RejectionError
from starfeed.formats.body.opener import Opener
from starfeed.formats.duplicates import refuse_duplicates
from starfeed.formats.records import Builder
from starfeed.formats.tree.choices import Choices
from starfeed.formats.tree.fragment import Fragment
from starfeed.formats.tree.node import Element, local_name
from starfeed.formats.tree.redaction import TreeInspection
from starfeed.formats.tree.table import TableReader, stored_text
from starfeed.formats.tree.unread import unread_paths
from starfeed.formats.tree.visit import Pass
from starfeed.model.envelope import Envelope
from starfeed.model.field import Control
from starfeed.model.file import QueueSpec
from starfeed.model.records import Reading, Record
from starfeed.model.weight import LIGHT, TEXT_BYTES, WeightError

_UNREAD_WEIGHT = 5
# Below this size, a body can't repeat the values that its records share to any great length.
_SHORT_BYTES = 2048
_UNTIL = Control.UNTIL


class TreeReader:
    def __init__(self, builders: Iterable[Builder], queue: QueueSpec, opener: Opener) -> None:
        self._tables = [TableReader(builder) for builder in builders]
        self._facts = {
            each.table.table: each.table for each in self._tables if each.table.as_of
        }.values()
        self._opener = opener
        self._rejects_unread = queue.unread == "reject"
        # Whether an element may go to no source, or could go to two sources of one table.
        names = [each.table.table for each in self._tables]
        self._chooses = len(set(names)) < len(names) or any(
            each.table.where for each in self._tables
        )

    def inspect(self, envelope: Envelope) -> TreeInspection:
        salvage = self._opener.salvage(bytes(envelope.body), envelope.label)
        return TreeInspection(self._tables, salvage, envelope)

    def read(self, envelope: Envelope, now: datetime, max_weight: int) -> Reading:
        if type(body := envelope.body) is bytes:
            root, size = self._opener.open(body, envelope.label, max_weight <= LIGHT)
            shared = Pass({}, envelope, max_weight)
        else:
            assert isinstance(body, Fragment)
            root, shared, size = body.element, Pass(body.above, envelope, max_weight), body.size
        records: list[Record] = []
        found, weight = False, size // TEXT_BYTES
        choices = Choices() if self._chooses else None
        for reader in self._tables:
            builder, table = reader.builder, reader.table
            for element in reader.records(root):
                found = True
                if choices and choices.is_taken(table, element):
                    continue
                raw, lines = reader.read(element, shared)
                if choices:
                    if not builder.wants(raw):
                        choices.pass_over(table, element, builder.sight(raw, lines))
                        continue
                    choices.take(table, element)
                weight += reader.row_weight * (len(lines) or 1)
                if (size > _SHORT_BYTES and reader.repeats) or reader.makes_text:
                    weight += stored_text(raw, lines) // TEXT_BYTES
                if weight > max_weight:
                    raise WeightError(
                        f"the message weighs more than {max_weight:,}: it has too many records and "
                        "lines for tables this wide, or they repeat the values that they share "
                        "too often; split it"
                    )
                records.append(record := builder.build(raw, lines, now))
                if _UNTIL in table.controls:
                    builder.add_until(record, raw, now)
        if len(records) > 1:
            records = choices.in_document_order(root, records) if choices else records
            for fact in self._facts:
                refuse_duplicates(fact, [each for each in records if each.table == fact.table])
        if not found:
            raise self._no_record(root)
        reading = Reading(records, 0, (), weight)
        if choices and choices.skipped:
            reading.skipped, reading.passed_over = choices.skipped, choices.passed_over()
            reading.weight += _UNREAD_WEIGHT * len(reading.passed_over)
        if shared.covers(root):
            return reading
        unread = unread_paths(root, shared.seen(), choices.by_element() if choices else {})
        if unread and self._rejects_unread:
            raise RejectionError(
                "unread",
                f'the model doesn\'t read {unread[0]}, and unread = "reject"; add a column',
            )
        reading.unread = unread
        reading.weight += _UNREAD_WEIGHT * len(unread)
        return reading

    def _no_record(self, root: Element) -> RejectionError:
        wanted = dict.fromkeys(f"<{each.table.record.text}>" for each in self._tables)
        if name := local_name(root):
            advice = f" (its root is <{name[:80]}>); check its queue, and the model's record"
        else:
            advice = '; check its queue, or set record = "/" if its top-level object is the record'
        return RejectionError(
            "no_record", f"the message has no {' or '.join(wanted)} element{advice}"
        )
