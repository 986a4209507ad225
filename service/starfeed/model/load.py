"""Reads a model, and turns each mistake into one line with its place and the likely fix."""

import json
import tomllib
from importlib.resources import files
from pathlib import Path

from starfeed.errors import ConfigError
from starfeed.model.file import ModelFile
from starfeed.model.hooks import hooks_beside
from starfeed.model.mistakes import MistakeError, validated
from starfeed.model.resolve import resolve
from starfeed.model.star import Star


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
        with hooks_beside(Path(origin)):
            return resolve(validated(ModelFile, tomllib.loads(text)))
    except (tomllib.TOMLDecodeError, MistakeError) as error:
        raise ConfigError(f"{origin}: {error}") from None


def stored_model(definition: str, is_format_1: bool = False) -> Star:
    data = json.loads(definition)
    for dimension in data.get("dimensions", {}).values() if is_format_1 else ():
        for column in dimension["columns"].values():
            if "dimension" in column and column.get("scd", 2) == 2:
                column["follow"] = "latest"  # the only way that release 0.1 had
    return resolve(ModelFile.model_validate(data))
