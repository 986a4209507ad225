"""`init`, which writes a model to start from."""

import shlex
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from starfeed.cli.options import read_file
from starfeed.cli.output import say, warn
from starfeed.errors import ConfigError, RejectionError
from starfeed.model.load import builtin_text
from starfeed.settings import read_settings

if TYPE_CHECKING:
    from starfeed.drafting.draft import Draft


def init(
    files: Annotated[
        list[Path] | None,
        Argument(metavar="[FILE]", help="Where to write it, by default model.toml; - is stdout."),
    ] = None,
    samples: Annotated[
        list[Path] | None,
        Option("--from", metavar="FILE...", help="Draft it from these XML or JSON messages."),
    ] = None,
) -> None:
    """Write a commented model to start from: the built-in one, or a draft for your messages."""
    # An option takes one value, so the samples after the first come as arguments.
    more = [each for each in files or () if samples and each.suffix != ".toml" and str(each) != "-"]
    target, *others = [each for each in files or () if each not in more] or [Path("model.toml")]
    if others:
        raise ConfigError("name one file to write, and put samples after --from")
    drafted = _draft([*samples, *more]) if samples else None
    _write(target, drafted.text if drafted else builtin_text())
    is_file = str(target) != "-"
    if drafted and not _report(drafted, say if is_file else warn):
        raise typer.Exit(1)
    if is_file:
        check = "starfeed check"
        if drafted:
            sample, (queue, _) = next(iter(drafted.outcomes.items()))
            check = shlex.join(["starfeed", "check", queue, sample])
        step = "Review its guesses" if drafted else "Edit it"
        say(f"Wrote {target}. {step}, then: export STARFEED_MODEL={target}; {check}")


def _draft(samples: list[Path]) -> "Draft":
    from starfeed.drafting.draft import draft

    bodies = {str(path): read_file(path) for path in samples}
    return draft(bodies, read_settings(), datetime.now(UTC))


def _write(file: Path, text: str) -> None:
    if str(file) == "-":
        print(text, end="")
        return
    try:
        with file.open("x", encoding="utf-8") as output:
            output.write(text)
    except OSError as error:
        raise ConfigError(f"{file} can't be written: {error.strerror}; name another file") from None


def _report(drafted: "Draft", tell: Callable[[str], None]) -> bool:
    """Whether the draft accepts all its samples."""
    is_accepted = True
    for file, (queue, outcome) in drafted.outcomes.items():
        if isinstance(outcome, RejectionError):
            is_accepted = False
            tell(
                f"{file}, on queue {queue}, is rejected until you edit the draft: {outcome.reason}"
            )
        else:
            counts = Counter(record.table for record in outcome.records).items()
            given = ", ".join(f"{count:,} for {table}" for table, count in counts)
            tell(f"{file}, on queue {queue}, gives records: {given or 'none'}")
    return is_accepted
