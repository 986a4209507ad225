"""How a column's cells look when they come to be typed, which is what a survey must judge."""

from collections.abc import Callable
from typing import NamedTuple

from starfeed.formats.rows.headers import Columns
from starfeed.model.cleaning import editor_of
from starfeed.model.field import Field, Piece, Slot, slot_of
from starfeed.model.star import Table
from starfeed.model.templates import Template
from starfeed.model.values import TypeName


class Preview(NamedTuple):
    slot: Slot
    number: int  # of the column
    kind: TypeName  # text, where the cell is only a code or a part of a template
    cleaned: Callable[[str], str] | None  # None if the cell is taken as it is


def previews(table: Table, columns: Columns) -> list[Preview]:
    found = []
    for place, number in columns.items():
        if field := table.slots.get(slot_of(place)):
            is_template = isinstance(field.path, Template) and not field.path.is_choice
            is_text = field.map or (is_template and isinstance(place, Piece))
            kind = "text" if is_text else field.type
            found.append(Preview(slot_of(place), number, kind, _cleaner(field, kind)))
    return found


def _cleaner(field: Field, kind: TypeName) -> Callable[[str], str] | None:
    markers = (field.null or frozenset()) | (field.keep or frozenset())
    edits = () if kind == "text" else field.edits  # Text is judged as it was exported.
    edit = editor_of(edits)

    def cleaned(cell: str) -> str:
        try:
            return "" if cell in markers else edit(cell) or ""
        except ValueError:
            return ""  # Its row will be rejected for that.

    return cleaned if markers or edits else None
