"""The checkout's own files, and the commands that a page of the docs gives."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def documented(page, heading):
    """The first block of code under a heading."""
    section = (ROOT / "docs" / page).read_text().partition(f"## {heading}\n")[2]
    return re.search(r"```\w+\n(.*?)```", section, re.DOTALL)[1]
