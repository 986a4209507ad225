"""Text values to typed ones, by a pydantic validator made from the model's fields."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, time, tzinfo
from decimal import Decimal
from typing import Any

from pydantic_core import CoreSchema, SchemaValidator, ValidationError
from pydantic_core import core_schema as schema

from starfeed.model.field import Control, Field, Slot
from starfeed.model.records import Values
from starfeed.model.times import in_zone, storable
from starfeed.model.values import TypeName, as_text, read_value

# A record's texts, as a format finds them. None is an empty one, and a missing slot was absent.
Raw = dict[Slot, str | None]
# Where a format could give no text, and its complaint.
Faults = list[tuple[Slot, str]]

_TIME = r"[12][0-9]{3}(-[0-9]{2}){2}[T ][0-9]{2}(:[0-9]{2}){2}(\.[0-9]+)?"
_TIME_ELSEWHERE = rf"^{_TIME}([+-][01][0-9]:[0-5][0-9])?$"
# The usual spelling of each type is read without a call into Python code.
# Years near the calendar's ends are left to the thorough reader.
_USUAL: dict[TypeName, tuple[str, Callable[[str], Any]]] = {
    "integer": (r"^-?[0-9]{1,9}$", int),
    "bigint": (r"^-?[0-9]{1,18}$", int),
    "numeric": (r"^-?[0-9]{1,30}(\.[0-9]{1,30})?$", Decimal),
    "date": (r"^[12][0-9]{3}-[0-9]{2}-[0-9]{2}$", date.fromisoformat),
    "timestamptz": (rf"^{_TIME}(Z|\+00:00)$", datetime.fromisoformat),
}


class ExactNumber(str):
    """The text of a number whose format has one way to write it, so no `format` applies."""

    __slots__ = ()

    def strip(self, chars: str | None = None, /) -> "ExactNumber":
        return self


class FieldError(Exception):
    def __init__(self, kind: str, slot: Slot | None, complaint: str) -> None:
        self.kind, self.slot, self.complaint = kind, slot, complaint


def quoted(text: str | None) -> str:
    text = text or ""
    return repr(text) if len(text) <= 80 else f"{text[:80]!r}..."


def _reader(field: Field, zone: tzinfo, is_as_of: bool) -> Callable[[str], Any]:
    codes = field.map or {}
    # A value that is already translated stays, unless the map says what all others become.
    known = (
        {} if "*" in codes else {as_text(v).casefold(): v for v in codes.values() if v is not None}
    )
    known |= {code.casefold(): value for code, value in codes.items()}

    def read(text: str) -> Any:
        if field.map is not None:
            if text in codes:
                value = codes[text]
            elif (code := text.casefold()) in known or "*" in codes:
                value = known.get(code, codes.get("*"))
            else:
                raise ValueError('is not in the column\'s map; add it, or a "*" entry')
            if value is None and field.required:
                raise ValueError("is mapped to nothing, but the column is required")
            return value
        if "\0" in text:
            raise ValueError("holds a NUL character, which PostgreSQL can't store")
        if field.max_length and len(text) > field.max_length:
            raise ValueError(f"is longer than the column's max_length, {field.max_length}")
        value = read_value(text, field.type, field.format, zone)
        if is_as_of and field.type == "date":  # its first instant picks the versions
            storable(datetime.combine(value, time.min), zone)
        return value

    return read


def _schema(field: Field, zone: tzinfo, is_as_of: bool) -> CoreSchema:
    call = schema.no_info_plain_validator_function
    thorough = call(_reader(field, zone, is_as_of))
    result: CoreSchema = schema.chain_schema([schema.str_schema(), thorough])
    usual: CoreSchema | None = None
    if field.type == "text":
        usual = schema.str_schema(max_length=field.max_length)
    elif field.type in _USUAL and not field.format:
        pattern, convert = _USUAL[field.type]
        usual = schema.chain_schema([schema.str_schema(pattern=pattern), call(convert)])
    if usual and field.map is None and field.type == "timestamptz":
        local = call(lambda text: in_zone(datetime.fromisoformat(text), zone).astimezone(UTC))
        other = schema.chain_schema([schema.str_schema(pattern=_TIME_ELSEWHERE), local])
        result = schema.union_schema([other, result], mode="left_to_right")
    if usual and field.map is None and field.type == "text" and not field.max_length:
        result = usual  # It takes any text.
    elif usual and field.map is None:
        result = schema.union_schema([usual, result], mode="left_to_right")
    return result if field.required else schema.nullable_schema(result)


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
            control: SchemaValidator(_schema(field, zone, False)).validate_python
            for control, field in controls.items()
        }

    def typed(self, raw: Raw, control: Control) -> Any:
        try:
            return self._validators[control](raw[control])
        except ValidationError as failure:
            raise _explained(raw, control, failure) from None


def _explained(raw: Raw, slot: Slot, failure: ValidationError) -> FieldError:
    if (text := raw.get(slot)) is None:
        return FieldError("missing_value", slot, "is missing or empty")
    errors = failure.errors()
    # The last complaint is the thorough reader's.
    own = [each for each in errors if isinstance(slot, Control) or each["loc"][0] == slot]
    message = own[-1]["msg"].removeprefix("Value error, ")
    return FieldError("bad_value", slot, f"{quoted(text)} {message}")
