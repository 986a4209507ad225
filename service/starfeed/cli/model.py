"""`init`, which writes a model to start from."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from starfeed.cli.output import say
from starfeed.errors import ConfigError
from starfeed.model.load import builtin_text


def init(
    file: Annotated[Path, Argument(help="Where to write it; - is stdout.")] = Path("model.toml"),
) -> None:
    """Write the built-in model, commented, as a starting point."""
    if str(file) == "-":
        print(builtin_text(), end="")
        return
    try:
        with file.open("x", encoding="utf-8") as output:
            output.write(builtin_text())
    except OSError as error:
        raise ConfigError(f"{file} can't be written: {error.strerror}; name another file") from None
    say(f"Wrote {file}. Edit it, then: export STARFEED_MODEL={file}; starfeed check")
