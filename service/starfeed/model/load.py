"""Reads a model, and turns each mistake into one line with its place and the likely fix."""

import json
import tomllib
from contextlib import nullcontext
from importlib.resources import files
from pathlib import Path

from starfeed.errors import ConfigError
from starfeed.model.file import ModelFile
from starfeed.model.hooks import hooks_beside, later_hooks_beside
from starfeed.model.mistakes import MistakeError, toml_advice, validated
from starfeed.model.resolve import resolve
from starfeed.model.star import Star
from starfeed.model.vetting import vet


def builtin_text() -> str:
    return (files("starfeed.model") / "builtin.toml").read_text(encoding="utf-8")


def load_model(path: Path | None, needs_hooks: bool = True) -> Star:
    """A command that reads no message needs no `call`, so it works without their modules."""
    if path is None:
        return parse_model(builtin_text())
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"the model {path} can't be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"the model {path} is not UTF-8; save it as UTF-8") from None
    later_hooks_beside(path)
    return parse_model(text, str(path), needs_hooks)


def parse_model(text: str, origin: str = "model", needs_hooks: bool = True) -> Star:
    try:
        with hooks_beside(Path(origin)) if needs_hooks else nullcontext():
            star = resolve(validated(ModelFile, tomllib.loads(text)))
            vet(star)
        return star
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{origin}: {error}{toml_advice(text, str(error))}") from None
    except MistakeError as error:
        raise ConfigError(f"{origin}: {error}") from None


def stored_model(definition: str, is_format_1: bool = False) -> Star:
    data = json.loads(definition)
    for dimension in data.get("dimensions", {}).values() if is_format_1 else ():
        for column in dimension["columns"].values():
            if "dimension" in column and column.get("scd", 2) == 2:
                column["follow"] = "latest"  # the only way that release 0.1 had
    return resolve(ModelFile.model_validate(data))
