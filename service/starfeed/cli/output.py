"""Tables and JSON for the terminal. Values are shown as text, never as markup or control codes."""

import json
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import zip_longest
from typing import Any

from starfeed.model.text import printable
from starfeed.model.values import as_text

_GAP, _NARROWEST = "  ", 4


def cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime):
        return as_text(value).replace("T", " ").replace("+00:00", "Z")
    return printable(as_text(value))


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=as_text))


def print_table(title: str, rows: Iterable[Mapping[str, Any]], names: Sequence[str] = ()) -> None:
    """Laid out here, since rich's own tables take over a second for each thousand rows."""
    from rich.cells import cell_len, chop_cells

    rows = list(rows)
    if not rows:
        say(f"{title}: none")
        return
    names = names or list(dict.fromkeys(name for row in rows for name in row))
    table = [list(map(printable, names)), *([cell(row.get(n)) for n in names] for row in rows)]
    widths = _fitted([max(map(cell_len, column)) for column in zip(*table, strict=True)])

    def lines_of(row: list[str]) -> Iterator[str]:
        folded = [
            [text] if cell_len(text) <= width else chop_cells(text, width)
            for text, width in zip(row, widths, strict=True)
        ]
        for line in zip_longest(*folded, fillvalue=""):
            padded = (t + " " * (w - cell_len(t)) for t, w in zip(line, widths, strict=True))
            yield _GAP.join(padded).rstrip(" ")

    rule = "─" * (sum(widths) + len(_GAP) * (len(widths) - 1))
    body = [line for row in table[1:] for line in lines_of(row)]
    print(printable(title), *lines_of(table[0]), rule, *body, "", sep="\n", flush=True)


def _fitted(widths: list[int]) -> list[int]:
    """On a terminal, the widest columns are folded. In a pipe, a row stays on one line."""
    if not sys.stdout.isatty():
        return widths
    room = shutil.get_terminal_size().columns - len(_GAP) * (len(widths) - 1)
    most = room
    while most > _NARROWEST and sum(min(width, most) for width in widths) > room:
        most -= 1
    return [min(width, max(most, _NARROWEST)) for width in widths]
