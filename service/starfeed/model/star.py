"""The star that a model file describes: its tables, their columns, and their queues."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property

from starfeed.errors import ConfigError
from starfeed.model.field import Condition, Control, Field, Piece, Slot
from starfeed.model.file import ModelFile, QueueSpec
from starfeed.model.hooks import Hook
from starfeed.model.paths import ElementPath, Path
from starfeed.model.values import NUMBERS, TypeName

INFERRED_FROM = datetime(1900, 1, 1, tzinfo=UTC)
UNKNOWN_KEY = 0
DATE_TABLE = "dim_date"
REMOVED_TABLE = "removed_row"
FRESHNESS_TABLE = "freshness"
BATCH_COLUMNS = ("inserted_batch_id", "updated_batch_id")
SPAN_COLUMNS = ("valid_from", "valid_to", "is_current", "is_inferred")


@dataclass(frozen=True)
class Generated:
    name: str
    type: TypeName
    sql: str


@dataclass(frozen=True)
class Reference:
    """`column` holds a surrogate key of `dimension`, found by the business key in `fields`."""

    column: str
    dimension: str
    fields: tuple[str, ...]
    optional: bool  # a missing one points at the unknown member
    follows: bool  # a dimension's versions open where its parent's do


@dataclass(frozen=True, eq=False, kw_only=True)
class Table(ABC):
    """A table, as its first source reads it. Each other source is a copy that reads differently."""

    name: str
    table: str
    queue: str | None
    record: ElementPath
    where: tuple[Condition, ...]
    key: tuple[str, ...]
    fields: dict[str, Field]
    controls: dict[Control, Field]
    generated: tuple[Generated, ...]
    references: tuple[Reference, ...]
    date_keys: dict[str, str]  # key column to the field whose day it is
    max_future: timedelta
    absent_is_null: bool
    zone: tzinfo  # of the times that have no offset
    is_live: bool  # some source of it has a queue
    deletes_all: bool  # every record is a delete
    description: str | None
    descriptions: dict[str, str]  # by stored column
    other_sources: tuple["Table", ...] = ()
    # Only a fact has these.
    as_of: str | None = None
    lines: ElementPath | None = None  # None too for a source that leaves the lines as they are
    line_fields: dict[str, Field]
    line_key: tuple[str, ...] = ()
    has_lines: bool = False

    @property
    @abstractmethod
    def value_types(self) -> dict[str, TypeName]:
        """The columns that hold the business key and the records' values."""

    @property
    @abstractmethod
    def row_key(self) -> tuple[str, ...]:
        """The columns by which a person would name one row."""

    @property
    def primary_key(self) -> tuple[str, ...]:
        return self.row_key

    @property
    def views(self) -> tuple[str, ...]:
        return ()

    @cached_property
    def attributes(self) -> tuple[Field, ...]:
        """The fields of the record itself, less its key."""
        return tuple(field for field in self.fields.values() if field.name not in self.key)

    @cached_property
    def attribute_names(self) -> frozenset[str]:
        return frozenset(field.name for field in self.attributes)

    @cached_property
    def all_fields(self) -> dict[str, Field]:
        return self.fields | self.line_fields

    @cached_property
    def defaults(self) -> dict[str, object]:
        return {name: f.default for name, f in self.all_fields.items() if f.default is not None}

    def key_of_line(self, line: Mapping[str, object]) -> tuple[object, ...]:
        return tuple([line[name] for name in self.line_key])

    def time_of(self, reference: Reference) -> str | None:
        """The column with the time as of which it points. None if at the latest version."""
        return "valid_from" if reference.follows else self.as_of

    @property
    def sources(self) -> tuple["Table", ...]:
        return (self, *self.other_sources)

    @cached_property
    def line_slots(self) -> dict[Slot, Field]:
        """All that this source reads from each line."""
        flag = [(each, f) for each, f in self.controls.items() if each is Control.LINE_DELETED]
        slots: list[tuple[Slot, Field]] = [*self.line_fields.items(), *flag]
        return {slot: field for slot, field in slots if field.is_read and self.lines}

    @cached_property
    def slots(self) -> dict[Slot, Field]:
        """All that this source reads from a record and its lines, but for `where`."""
        slots: list[tuple[Slot, Field]] = [*self.fields.items(), *self.controls.items()]
        own = {slot: f for slot, f in slots if f.is_read and slot is not Control.LINE_DELETED}
        return own | self.line_slots

    @cached_property
    def sought(self) -> dict[Slot, Field]:
        """`slots`, and what `where` looks at."""
        return self.slots | {each: Field("where", "text", each.path) for each in self.where}

    @cached_property
    def paths(self) -> dict[Slot | Piece, Path]:
        """Every path that this source follows, by where its text goes."""
        return {
            slot if path is field.path else Piece(slot, number): path
            for slot, field in self.sought.items()
            for number, path in enumerate(field.path.paths)
        }

    @cached_property
    def measures(self) -> set[str]:
        """A fact's numbers that are no key or reference, and so are there to be added up."""
        keys = {*self.key, *self.line_key, *(n for each in self.references for n in each.fields)}
        numbers = {name for name, field in self.all_fields.items() if field.type in NUMBERS}
        return numbers - keys if self.as_of else set()

    @cached_property
    def personal(self) -> dict[Reference, frozenset[str]]:
        """A fact's columns that are blanked once it has pointed at an erased member."""
        fields = self.all_fields.values()
        found = {
            each: frozenset(field.name for field in fields if field.personal == each.column)
            for each in self.references
        }
        return {reference: names for reference, names in found.items() if names}

    @cached_property
    def key_types(self) -> dict[str, TypeName]:
        return {name: self.fields[name].type for name in self.key}

    @cached_property
    def lookup_types(self) -> dict[str, TypeName]:
        """The columns that point at other tables."""
        references: dict[str, TypeName] = {each.column: "bigint" for each in self.references}
        return references | dict.fromkeys(self.date_keys, "integer")


@dataclass(frozen=True, eq=False, kw_only=True)
class Dimension(Table):
    first_valid_from: datetime | None

    @cached_property
    def followed(self) -> tuple[Reference, ...]:
        return tuple(reference for reference in self.references if reference.follows)

    @property
    def surrogate(self) -> str:
        return f"{self.name}_key"

    @property
    def primary_key(self) -> tuple[str, ...]:
        return (self.surrogate,)

    @property
    def views(self) -> tuple[str, ...]:
        return (f"{self.table}_current",)

    @property
    def row_key(self) -> tuple[str, ...]:
        return (self.surrogate, *self.key)

    @cached_property
    def shown(self) -> dict[str, Field]:
        """Each attribute column, with types 3 and 6, and the field whose values it shows."""
        columns = {}
        for field in self.attributes:
            columns[field.name] = field
            if field.previous:
                columns[f"previous_{field.name}"] = field
            if field.current:
                columns[f"current_{field.name}"] = field
        return columns

    @cached_property
    def value_types(self) -> dict[str, TypeName]:
        return self.key_types | {name: field.type for name, field in self.shown.items()}


@dataclass(frozen=True, eq=False, kw_only=True)
class Fact(Table):
    as_of: str

    @cached_property
    def value_types(self) -> dict[str, TypeName]:
        rest = {name: field.type for name, field in self.all_fields.items()}
        return self.key_types | {name: rest.get(name, "integer") for name in self.line_names} | rest

    @property
    def line_names(self) -> tuple[str, ...]:
        """The columns that tell a fact's rows apart."""
        return self.line_key or (("line_number",) if self.has_lines else ())

    @property
    def row_key(self) -> tuple[str, ...]:
        return (*self.key, *self.line_names)

    @cached_property
    def is_partial(self) -> bool:
        """Whether some record may say less than all, so that a fact may have to wait."""
        return not all(
            source.absent_is_null
            and self.all_fields.keys() <= source.slots.keys()
            and bool(source.lines) == self.has_lines
            for source in self.sources
            if not source.deletes_all
        )

    @cached_property
    def demanded(self) -> frozenset[str]:
        """The columns without which it has no row.

        Whole records were checked as they came, and may be from before a column was added.
        """
        required = [name for name, f in self.all_fields.items() if f.required and self.is_partial]
        return frozenset([self.as_of, *required]) - {*self.key}


@dataclass(frozen=True, eq=False)
class Star:
    file: ModelFile
    hash: str
    schema: str
    etl_schema: str
    zone: tzinfo
    dimensions: dict[str, Dimension]  # parents before their children
    facts: dict[str, Fact]
    queues: dict[str, QueueSpec]
    hooks: dict[str, Hook]  # by queue

    @cached_property
    def tables(self) -> dict[str, Table]:
        """By table name, in the order in which they are written."""
        tables: list[Table] = [*self.dimensions.values(), *self.facts.values()]
        return {each.table: each for each in tables}

    def fed_by(self, queue: str) -> list[Table]:
        """The sources that read this queue, a table's own in their order."""
        if queue not in self.queues:
            known = ", ".join(self.queues) or "none"
            raise ConfigError(f"the model has no queue {queue!r}; its queues are: {known}")
        return [each for t in self.tables.values() for each in t.sources if each.queue == queue]

    def dimension(self, name: str) -> Dimension:
        for dimension in self.dimensions.values():
            if name in (dimension.name, dimension.table):
                return dimension
        known = ", ".join(self.dimensions)
        raise ConfigError(f"the model has no dimension {name!r}; its dimensions are: {known}")

    def table(self, name: str) -> Table:
        """By its name in the model or in the database. A dimension comes before a namesake."""
        for table in self.tables.values():
            if name in (table.name, table.table):
                return table
        known = ", ".join(table.name for table in self.tables.values())
        raise ConfigError(f"the model has no table {name!r}; its tables are: {known}")

    def retention(self, queue: str) -> timedelta | None:
        """How long its messages are kept, even if it has left the model. None is for ever."""
        own = self.queues[queue].keep_messages if queue in self.queues else None
        span = self.file.warehouse.keep_messages if own is None else own
        return None if span == "forever" else span

    def following(self, parent: Table) -> list[tuple[Dimension, Reference]]:
        pointing = self.pointing_at(parent)
        return [(self.dimensions[child.name], each) for child, each in pointing if each.follows]

    def pointing_at(self, target: Table) -> list[tuple[Table, Reference]]:
        return [
            (table, reference)
            for table in self.tables.values()
            for reference in table.references
            if self.dimensions[reference.dimension].table == target.table
        ]
