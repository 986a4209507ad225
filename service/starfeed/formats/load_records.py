"""Records as a load builds them: each has a time, and may have an end."""

from datetime import UTC, datetime, timedelta

from starfeed.formats.raw import Fault, Raw, quoted
from starfeed.formats.records import Builder
from starfeed.formats.values import FieldError
from starfeed.model.field import Control
from starfeed.model.load_options import LoadOptions
from starfeed.model.records import Record, Values
from starfeed.model.star import Table
from starfeed.model.times import is_no_date, read_time
from starfeed.model.values import read_value
from starfeed.model.zones import LAST, start_of
from starfeed.settings import Settings


class LoadBuilder(Builder):
    def __init__(self, table: Table, settings: Settings, options: LoadOptions) -> None:
        """`table` has the options applied to it already."""
        super().__init__(table, settings)
        self._needs_time = True
        self._default_time = options.default_time(table)
        self._is_inclusive = options.until_inclusive

    def _time_instead(self, values: Values) -> datetime:
        if self._default_time is None:
            raise FieldError("no_time", None, "has no time; pass --at for such rows")
        return self._default_time

    def add_until(self, record: Record, raw: Raw, now: datetime) -> None:
        text = raw.get(Control.UNTIL)
        assert record.time is not None
        if isinstance(text, Fault) and not record.deleted:
            raise self._rejection(raw, FieldError("bad_value", Control.UNTIL, text.complaint))
        try:
            until = None if record.deleted or not text else self._until(text, record.time, now)
        except ValueError as error:
            complaint = FieldError("bad_value", Control.UNTIL, f"{quoted(text or None)} {error}")
            raise self._rejection(raw, complaint) from None
        record.until = until or LAST

    def _until(self, text: str, start: datetime, now: datetime) -> datetime | None:
        field = self.table.controls[Control.UNTIL]
        if is_no_date(text, field.format):
            return None
        day = read_time(text, field.format).date()
        if day.year > (now + self.table.max_future).year:
            return None
        if self._is_inclusive:
            until = start_of(day + timedelta(days=1), self.table.zone)
        else:
            until = read_value(text, field.type, field.format, self.table.zone)
        if until <= start:
            # Only an end on the start's own day could be meant as the last valid day.
            may_be = not self._is_inclusive and start - until < timedelta(days=1)
            remedy = "is it --until-inclusive?" if may_be else "correct one of them"
            raise ValueError(f"is not after the row's start, {start.astimezone(UTC)}; {remedy}")
        # A delete that far ahead would mask the changes before it.
        return None if until - now > self.table.max_future else until
