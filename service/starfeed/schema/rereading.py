"""Which queues' kept messages would give other records under the new model."""

from datetime import timedelta
from typing import Any

from starfeed.model.column_spec import STORAGE_KEYS
from starfeed.model.file import DimensionSpec, FactSpec, QueueSpec
from starfeed.model.star import Star
from starfeed.schema.renames import columns_of, moves

# Keys that change no record, or at most decide whether a message is rejected.
_COLUMN_KEYS = STORAGE_KEYS - {"type", "dimension"} | {"min", "max", "pattern", "max_length"}
_TABLE_KEYS = {"was", "key", "as_of", "max_future", "first_valid_from", "columns", "description"}
_QUEUE_KEYS = {"exchange", "routing_key", "unread", "keep_messages"}


def stale_queues(old: Star, new: Star, kept: set[str]) -> list[str]:
    """`kept` are the tables that keep their rows."""
    stale = {name for name in new.queues if _queue(old, name) != _queue(new, name)}
    for section in ("dimensions", "facts"):
        old_specs, new_specs = getattr(old.file, section), getattr(new.file, section)
        was = {now: name for name, now in moves(section, old_specs, new_specs).items()}
        for name, table in getattr(new, section).items():
            before = was.get(name, name)
            if table.table not in kept or not _reads_alike(
                before, old_specs[before], name, new_specs[name]
            ):
                stale |= {source.queue for source in table.sources}
    return [
        name
        for name in new.queues
        if name in stale and name in old.queues and old.retention(name) != timedelta(0)
    ]


def _queue(star: Star, name: str) -> object:
    warehouse, spec = star.file.warehouse, star.queues.get(name, QueueSpec())
    return warehouse.timezone, warehouse.clock_change, spec.model_dump(exclude=_QUEUE_KEYS)


def _reads_alike(
    old_name: str, old: DimensionSpec | FactSpec, name: str, new: DimensionSpec | FactSpec
) -> bool:
    def record(name: str, spec: DimensionSpec | FactSpec) -> dict[str, Any]:
        keys = spec.model_dump(exclude=_TABLE_KEYS)
        lines = keys.get("lines") or {}
        return keys | {
            "record": spec.record or name,
            "lines": (lines.get("record"), lines.get("deleted")),
        }

    def columns(spec: DimensionSpec | FactSpec) -> dict[str, object]:
        return {
            name: each.model_dump(exclude=_COLUMN_KEYS)
            | {
                "from_": (name,) if each.from_ is None else each.from_,
                "dimension": bool(each.dimension),
            }
            for name, each in columns_of(spec).items()
            if each.sql is None
        }

    names = moves(name, columns_of(old), columns_of(new))
    before = {names[column]: reading for column, reading in columns(old).items()}
    return record(old_name, old) == record(name, new) and all(
        before.get(column) == reading for column, reading in columns(new).items()
    )
