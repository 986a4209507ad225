"""Text values to typed ones, by a pydantic validator made from the model's fields."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, tzinfo
from decimal import Decimal
from typing import Any

from pydantic_core import CoreSchema, SchemaValidator, ValidationError
from pydantic_core import core_schema as schema

from starfeed.formats.raw import Fault, Raw, Text, quoted
from starfeed.model.conversion import checked_converter
from starfeed.model.field import Control, Field, Slot
from starfeed.model.records import Values
from starfeed.model.text import UNSTORABLE, is_unstorable
from starfeed.model.values import TypeName
from starfeed.model.zones import in_zone

_TIME = r"[12][0-9]{3}(-[0-9]{2}){2}[T ][0-9]{2}(:[0-9]{2}){2}(\.[0-9]+)?"
_TIME_ELSEWHERE = rf"^{_TIME}([+-][01][0-9]:[0-5][0-9])?$"
# Only JSON can bring a NUL, or half a surrogate pair, which fails any pattern.
_STORABLE = r"^[^\x00]*$"
# The usual spelling of each type is read without a call into Python code.
# Years near the calendar's ends are left to the thorough reader.
_USUAL: dict[TypeName, tuple[str, Callable[[str], Any]]] = {
    "integer": (r"^-?[0-9]{1,9}$", int),
    "bigint": (r"^-?[0-9]{1,18}$", int),
    "numeric": (r"^-?[0-9]{1,30}(\.[0-9]{1,30})?$", Decimal),
    "date": (r"^[12][0-9]{3}-[0-9]{2}-[0-9]{2}$", date.fromisoformat),
    "timestamptz": (rf"^{_TIME}(Z|\+00:00)$", datetime.fromisoformat),
}


class FieldError(Exception):
    def __init__(self, kind: str, slot: Slot | None, complaint: str) -> None:
        self.kind, self.slot, self.complaint = kind, slot, complaint


def _schema(field: Field, zone: tzinfo, is_instant: bool) -> CoreSchema:
    if field.many in ("sum", "join"):  # Each match has been through the map already.
        field = replace(field, map=None)
    convert = checked_converter(field, zone, is_instant)

    def thorough(text: Text) -> Any:
        if isinstance(text, Fault):
            raise ValueError
        return convert(text)

    choices = [*_shortcuts(field, zone), schema.no_info_plain_validator_function(thorough)]
    if field.type == "text" and len(choices) > 1 and not field.max_length:
        del choices[1:]  # The first takes any text that can be stored.
    result = schema.union_schema([*choices], mode="left_to_right")
    return result if field.required or "" in (field.map or ()) else schema.nullable_schema(result)


def _shortcuts(field: Field, zone: tzinfo) -> list[CoreSchema]:
    def matching(pattern: str, convert: Callable[[str], Any]) -> CoreSchema:
        call = schema.no_info_plain_validator_function(convert)
        step = schema.int_schema() if convert is int else call  # which needs no call at all
        return schema.chain_schema([schema.str_schema(pattern=pattern), step])

    def elsewhere(text: str) -> datetime:
        return in_zone(datetime.fromisoformat(text), zone).astimezone(UTC)

    if field.map is not None or field.format or field.has_rules:
        return []
    if field.type == "text":
        return [schema.str_schema(pattern=_STORABLE, max_length=field.max_length)]
    usual = [matching(*_USUAL[field.type])] if field.type in _USUAL else []
    return [*usual, matching(_TIME_ELSEWHERE, elsewhere)] if field.type == "timestamptz" else usual


class Validator:
    def __init__(
        self,
        fields: Iterable[Field],
        zone: tzinfo,
        as_of: str | None = None,
        may_be_absent: Container[str] = (),
    ) -> None:
        """Required fields that are in `may_be_absent` only need a value if they are there."""
        self.fields: Mapping[str, Field] = {field.name: field for field in fields}
        row = schema.typed_dict_schema(
            {
                name: schema.typed_dict_field(
                    _schema(field, zone, name == as_of),
                    required=field.required and name not in may_be_absent,
                )
                for name, field in self.fields.items()
            }
        )
        self._validate = SchemaValidator(row).validate_python
        self._validate_all = SchemaValidator(
            schema.tuple_schema([row], variadic_item_index=0, fail_fast=True)
        ).validate_python

    def all_typed(self, raws: Sequence[Raw]) -> tuple[Values, ...] | None:
        """In one call. None if any is bad, which `typed` can then explain."""
        try:
            rows: tuple[Values, ...] = self._validate_all(raws)
        except ValidationError:
            return None
        return rows

    def typed(self, raw: Raw) -> Values:
        try:
            values: Values = self._validate(raw)
        except ValidationError as failure:
            raise _explained(raw, str(failure.errors()[0]["loc"][0]), failure) from None
        return values


class ControlValidator:
    def __init__(self, controls: Mapping[Control, Field], zone: tzinfo) -> None:
        self._validators = {
            control: SchemaValidator(_schema(field, zone, control is Control.TIME)).validate_python
            for control, field in controls.items()
        }

    def typed(self, raw: Raw, control: Control) -> Any:
        try:
            return self._validators[control](raw[control])
        except ValidationError as failure:
            raise _explained(raw, control, failure) from None


def _explained(raw: Raw, slot: Slot, failure: ValidationError) -> FieldError:
    if isinstance(text := raw.get(slot), Fault):
        return FieldError("bad_value", slot, text.complaint)
    if text is None:
        remedy = "send a value" if slot in raw else "send it, or correct the model's path"
        return FieldError("missing_value", slot, f"is missing or empty, and is required; {remedy}")
    if is_unstorable(text):
        return FieldError("bad_value", slot, f"{quoted(text)} {UNSTORABLE}")
    errors = failure.errors()
    # The last complaint is the thorough reader's.
    own = [each for each in errors if isinstance(slot, Control) or each["loc"][0] == slot]
    message = own[-1]["msg"].removeprefix("Value error, ")
    return FieldError("bad_value", slot, f"{quoted(text)} {message}")
