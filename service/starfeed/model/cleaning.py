"""The edits that a text gets before it is typed: `replace`, `case` and `call`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from traceback import extract_tb
from typing import Literal

from starfeed.model.hooks import Hook, MissingHookError
from starfeed.model.text import is_unstorable

# The ValueError's text continues a sentence that starts with the value. None is NULL.
Editor = Callable[[str], str | None]

_MAX_GROWTH = 2**24  # characters, since a replacement may be put in at every one


@dataclass(frozen=True)
class Replace:
    pattern: re.Pattern[str]
    replacement: str

    def __call__(self, text: str) -> str:
        growth, has_groups = 0, "\\" in self.replacement

        def instead(match: re.Match[str]) -> str:
            nonlocal growth
            new = match.expand(self.replacement) if has_groups else self.replacement
            growth += len(new) - (match.end() - match.start())
            if growth > _MAX_GROWTH:
                raise ValueError(
                    f"grows by more than {_MAX_GROWTH:,} characters under replace; narrow its regex"
                )
            return new

        return self.pattern.sub(instead, text)


@dataclass(frozen=True)
class Case:
    case: Literal["lower", "upper"]

    def __call__(self, text: str) -> str:
        return text.lower() if self.case == "lower" else text.upper()


@dataclass(frozen=True)
class Call:
    name: str
    function: Hook = field(compare=False)

    def __call__(self, text: str) -> str | None:
        try:
            result = self.function(str(text))
        except MissingHookError:
            raise
        except ValueError as error:
            raise ValueError(f"is refused by {self.name}: {str(error)[:300]}") from None
        except (Exception, SystemExit) as error:
            # As a reject, its text stays out of the logs, and the message waits for the repair.
            place = extract_tb(error.__traceback__)[-1]
            raise ValueError(
                f"makes {self.name} fail at {Path(place.filename).name}:{place.lineno} "
                f"({type(error).__name__}: {str(error)[:300]}); mend the function, and replay"
            ) from None
        if result is not None and not isinstance(result, str):
            raise ValueError(
                f"makes {self.name} return {type(result).__name__}; have it return text or None"
            )
        return result


Edit = Replace | Case | Call


def editor_of(edits: Sequence[Edit]) -> Editor:
    """All the edits in turn. Like any other value, the result is trimmed, and NULL if empty."""

    def edited(text: str) -> str | None:
        result: str | None = text
        for edit in edits:
            result = edit(result) if result else None
        if result == text:
            return text  # which may be an ExactNumber
        if result and is_unstorable(result):
            raise ValueError("becomes a text that PostgreSQL can't store; mend replace or call")
        return (result and result.strip()) or None

    return edited
