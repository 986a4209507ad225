"""Reads a model, and turns each mistake into one line with its place and the likely fix."""

import json
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from starfeed.errors import ConfigError
from starfeed.model.columns import MistakeError, suggestion
from starfeed.model.file import ModelFile, Section
from starfeed.model.resolve import resolve
from starfeed.model.star import Star
from starfeed.model.values import PYTHON_TYPES


def builtin_text() -> str:
    return (files("starfeed.model") / "builtin.toml").read_text(encoding="utf-8")


def load_model(path: Path | None) -> Star:
    if path is None:
        return parse_model(builtin_text())
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"the model {path} can't be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"the model {path} is not UTF-8; save it as UTF-8") from None
    return parse_model(text, str(path))


def parse_model(text: str, origin: str = "model") -> Star:
    try:
        return resolve(ModelFile.model_validate(tomllib.loads(text)))
    except (tomllib.TOMLDecodeError, MistakeError) as error:
        raise ConfigError(f"{origin}: {error}") from None
    except ValidationError as error:
        # A misspelled key is also a missing one, and the spelling is the better clue.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise ConfigError(f"{origin}: {_explain(first)}") from None


def stored_model(definition: str) -> Star:
    return resolve(ModelFile.model_validate(json.loads(definition)))


def _explain(error: ErrorDetails) -> str:
    *parents, last = location = [str(part) for part in error["loc"]]
    place = ".".join(parents) or "top level"
    if error["type"] == "extra_forbidden":
        return f"{place}: unknown key {last!r}; {suggestion(last, _keys_at(parents))}"
    if error["type"] == "missing":
        return f"{place}: {last!r} is missing; add it"
    if last == "type" and error["type"] == "literal_error":
        return f"{place}: unknown type {error['input']!r}; choose from: {', '.join(PYTHON_TYPES)}"
    if last == "scd" and error["type"] == "literal_error":
        return f"{place}: scd is 0, 1 or 2; type 3 is previous = true, and type 6 current = true"
    if last == "max_future" and error["type"].startswith(("time_delta", "greater_than")):
        return f'{place}.max_future: write a span of time, such as "90 minutes" or "2 days"'
    if last == "bool" and error["type"].startswith("bool"):  # the first kind that a Scalar tries
        return f"{place}: write one text, number, date, true or false"
    if error["type"] == "too_short":
        return f"{place}.{last}: the list is empty; give at least one entry"
    if error["type"] == "model_type":
        return f'{".".join(location)}: write it as a table, such as {{ from = "name" }} or {{}}'
    return f"{'.'.join(location)}: {error['msg'].replace('Input should', 'it should')}"


def _keys_at(location: list[str]) -> list[str]:
    section: type[Section] = ModelFile
    steps = iter(location)
    for step in steps:
        annotation: Any = section.model_fields[step].annotation
        if getattr(annotation, "__origin__", None) is dict:
            next(steps)
        while not (isinstance(annotation, type) and issubclass(annotation, Section)):
            annotation = next(a for a in get_args(annotation) if a is not str)
        section = annotation
    return [field.alias or name for name, field in section.model_fields.items()]
