"""What a record's business keys must meet: its own, and those by which it refers to members."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from starfeed.formats.raw import quoted
from starfeed.formats.values import FieldError
from starfeed.model.field import Field
from starfeed.model.records import Values
from starfeed.model.star import Table
from starfeed.settings import Settings


class KeyChecks:
    def __init__(self, table: Table, settings: Settings, of_lines: bool) -> None:
        self._max_bytes = settings.max_key_bytes
        self.short = self._max_bytes // 4  # characters that can't make too many bytes
        # A part that the record has for another reason is there even when the reference isn't.
        self._shared: Collection[str] = table.fields if of_lines else table.key
        # References that could be half given, or too long to be a key.
        self.references = [
            each.fields
            for each in table.references
            if any(name in table.line_fields for name in each.fields) == of_lines
            and (len(each.fields) > 1 or table.all_fields[each.fields[0]].type == "text")
        ]
        if of_lines and table.line_key:
            self.references += [
                (name,) for name in table.line_key if table.line_fields[name].type == "text"
            ]
        self.has_composite = any(len(names) > 1 for names in self.references)

    def bounded(self, field: Field) -> Field:
        """If it is a whole key, the same field for texts that are short enough in any script."""
        if (field.name,) not in self.references:
            return field
        return replace(field, max_length=min(field.max_length or self.short, self.short))

    def check_references(self, values: Values) -> None:
        for names in self.references:
            text = (
                (values.get(names[0]) or "") if len(names) == 1 else self._composite(values, names)
            )
            if len(text) > self.short:
                self.check_length(text, names[0])

    def _composite(self, values: Values, names: Sequence[str]) -> str:
        own = [name for name in names if name not in self._shared] or names
        states = {(name in values, values.get(name) is None) for name in own}
        if len(states) > 1 and any(name in values for name in own):
            slot = next(name for name in own if values.get(name) is None)
            raise FieldError(
                "missing_value",
                slot,
                "is missing from a composite reference; send all its parts, or none",
            )
        return "".join(str(values.get(name) or "") for name in names)

    def check_length(self, key: str, slot: str) -> None:
        if len(key.encode()) > self._max_bytes:
            raise FieldError(
                "key_too_long",
                slot,
                f"makes a key of more than {self._max_bytes:,} bytes, {quoted(key)}; "
                "shorten it, or raise STARFEED_MAX_KEY_BYTES",
            )
