"""What a load adds to the model's reading of a record: its time, its end and its old key."""

from dataclasses import replace
from datetime import datetime
from typing import TypeVar

from pydantic import BaseModel, ConfigDict

from starfeed.errors import ConfigError
from starfeed.model.field import Control, Field
from starfeed.model.paths import parse_record
from starfeed.model.star import Table
from starfeed.model.templates import from_or_name

T = TypeVar("T", bound=Table)


class LoadOptions(BaseModel):
    """How a load reads its source. They are stored with each reject, for the replay."""

    model_config = ConfigDict(frozen=True)

    tables: tuple[str, ...]
    started_at: datetime
    time: str | None = None
    at: datetime | None = None
    until: str | None = None
    until_inclusive: bool = False
    keep_keys: str | None = None
    is_state: bool = False  # it shows how things stand, so a fact's lines may each have a time
    roots_are_records: bool = False  # of JSON that has bare objects, as other files have rows
    # Only for rows, by header: the format that the column's cells settled, or what they left open.
    formats: dict[str, str] = {}
    ambiguities: dict[str, tuple[str, ...]] = {}
    exact: tuple[str, ...] = ()  # the columns that a query gave as numbers, which no format fits

    def default_time(self, table: Table) -> datetime | None:
        """On a live table, an old extract that was taken for new would undo later changes."""
        return self.at or (None if table.is_live or self.time else self.started_at)

    def applied_to(self, table: T) -> T:
        """The table, with all its sources, as this load reads it."""
        controls = dict(table.controls)
        if self.time:
            controls[Control.TIME] = Field("time", "timestamptz", from_or_name(self.time))
        has_versions = table.as_of is None
        if self.until and has_versions:
            format = controls[Control.TIME].format if Control.TIME in controls else None
            path = from_or_name(self.until)
            controls[Control.UNTIL] = Field("until", "timestamptz", path, format=format)
        if self.keep_keys and has_versions:
            controls[Control.KEPT_KEY] = Field("key", "bigint", from_or_name(self.keep_keys), True)
        sources = table.other_sources
        if self.roots_are_records:  # As with rows, for the sources that have the first's record.
            sources = tuple(each for each in sources if each.record == table.record)
            table = replace(table, record=parse_record("/"))
        return replace(table, controls=controls, other_sources=tuple(map(self.applied_to, sources)))


def no_time(table: Table) -> ConfigError:
    return ConfigError(
        f"{table.name} has a queue, and these rows have no time, so they could undo live changes; "
        "pass --at with the moment of the extract, or --time COLUMN"
    )
