"""The texts of a fact record's lines to their values."""

from collections.abc import Sequence

from starfeed.formats.raw import Raw
from starfeed.formats.references import KeyChecks
from starfeed.formats.values import ControlValidator, FieldError, Validator
from starfeed.model.field import Control
from starfeed.model.records import Values, key_text
from starfeed.model.star import Table
from starfeed.settings import Settings

# A record's `lines` and `removed_lines`.
Lines = tuple[tuple[Values, ...], tuple[Values, ...] | None]


class LineBuilder:
    def __init__(self, table: Table, settings: Settings) -> None:
        self._table = table
        fields = [field for field in table.line_fields.values() if field.is_read]
        names = [field.name for field in fields]
        optional = () if table.absent_is_null else set(names) - set(table.line_key)
        self._line = Validator(fields, table.zone, may_be_absent=optional)
        self._key = Validator([table.line_fields[name] for name in table.line_key], table.zone)
        self._control = ControlValidator(table.controls, table.zone).typed
        self._checks = KeyChecks(table, settings, of_lines=True)
        # Lines that pass this need no check of their keys, unless one has several parts.
        self._usual = Validator(
            map(self._checks.bounded, fields), table.zone, None, optional
        ).all_typed
        self._may_remove = Control.LINE_DELETED in table.controls
        self._merges = bool(table.line_key) and not table.absent_is_null
        self._nulls = dict.fromkeys(names)

    def build(self, raws: Sequence[Raw]) -> Lines:
        table = self._table
        removed: tuple[Values, ...] = ()
        lines = None if self._may_remove else self._usual(raws)
        if lines is None or self._checks.has_composite:
            lines, removed = self._one_by_one(raws, lines)
        if table.line_key:
            self._refuse_repeated_keys((*lines, *removed))
        if self._merges:
            return lines, removed if raws else None
        if not lines and table.absent_is_null:
            assert table.lines
            remedy = "check lines.record, or to cancel it, send it as deleted"
            raise FieldError("no_lines", None, f"has no line at {table.lines.text}; {remedy}")
        if sum(map(len, lines)) < len(lines) * len(self._nulls):
            lines = tuple([self._nulls | values for values in lines])
        return lines, None

    def _one_by_one(
        self, raws: Sequence[Raw], typed: tuple[Values, ...] | None
    ) -> tuple[tuple[Values, ...], tuple[Values, ...]]:
        """The lines that stay and the keys of those that go. A complaint names its line."""
        lines, removed = [], []
        for number, raw in enumerate(raws):
            try:
                if typed:
                    values = typed[number]
                elif Control.LINE_DELETED in raw and self._control(raw, Control.LINE_DELETED):
                    removed.append(self._key.typed(raw))
                    continue
                else:
                    values = self._line.typed(raw)
                self._checks.check_references(values)
                lines.append(values)
            except FieldError as error:
                cause, *remedy = error.complaint.rsplit("; ", 1)
                error.complaint = "; ".join([f"{cause} (line {number + 1})", *remedy])
                raise
        return tuple(lines), tuple(removed)

    def _refuse_repeated_keys(self, lines: Sequence[Values]) -> None:
        names, seen = self._table.line_key, set()
        for line in lines:
            if (key := self._table.key_of_line(line)) in seen:
                complaint = f"{key_text(key)[:80]!r} is on two lines; add to lines.key"
                raise FieldError("duplicate_key", names[0], complaint)
            seen.add(key)
