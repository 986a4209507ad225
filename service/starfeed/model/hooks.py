"""The user's own functions, which a model names as "module:function"."""

import importlib
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

Hook = Callable[[Any], Any]

_NAME = re.compile(r"(\w+(?:\.\w+)*):(\w+)")
_FOLDER: ContextVar[Path | None] = ContextVar("folder", default=None)
_LATER_FOLDER: ContextVar[Path | None] = ContextVar("later_folder", default=None)


class MissingHookError(ValueError):
    """The function is not where the model says."""


@contextmanager
def hooks_beside(model_file: Path) -> Iterator[None]:
    """While a model file is resolved, its hooks are imported at once, from its folder first."""
    token = _FOLDER.set(model_file.absolute().parent)
    try:
        yield
    finally:
        _FOLDER.reset(token)


def later_hooks_beside(model_file: Path) -> None:
    """Where the hooks that wait for their first call are looked for, from now on."""
    _LATER_FOLDER.set(model_file.absolute().parent)


def find_hook(name: str) -> Hook:
    """Raises ValueError if there is no such function.

    A stored model's hook waits for its first call: `migrate` must work after its code is gone.
    """
    if not _NAME.fullmatch(name):
        raise ValueError(f'call = {name!r} names no function; write it like "cleaning:phone"')
    if folder := _FOLDER.get():
        return _function(name, folder)
    return partial(_call_later, name, _LATER_FOLDER.get())


def _call_later(name: str, folder: Path | None, argument: Any) -> Any:
    return _function(name, folder)(argument)


@cache
def _function(name: str, folder: Path | None) -> Hook:
    module, _, attribute = name.partition(":")
    try:
        function: Hook | None = getattr(_module(module, folder), attribute, None)
    except Exception as error:
        raise MissingHookError(
            f"call = {name!r} can't be imported ({type(error).__name__}: {error}); "
            "its module goes beside the model file, or on Python's path"
        ) from None
    if not callable(function):
        raise MissingHookError(f"call = {name!r}: {module} has no function {attribute!r}")
    return function


@cache
def _module(name: str, folder: Path | None) -> ModuleType:
    top, dot, rest = name.partition(".")
    found = folder and PathFinder.find_spec(top, [str(folder)])
    if folder and str(folder) not in sys.path:
        sys.path.append(str(folder))  # last, so that its own imports work and hide none of ours
    if not (found and found.origin):  # A mere folder of that name has no origin.
        return importlib.import_module(name)
    # Under a name of its own, since the user's may also be that of a module in use.
    alias = f"{top}@{folder}".replace(".", "_")
    if alias not in sys.modules:
        spec = spec_from_file_location(alias, found.origin)
        assert spec and spec.loader
        sys.modules[alias] = module = module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[alias]
            raise
    return importlib.import_module(alias + dot + rest)
