"""Matches text in any letter case. PostgreSQL's own `lower` knows only ASCII in a C locale."""

import re
import unicodedata
from collections import defaultdict
from functools import cache

_CASED = 0x1F000  # No character from here on has a letter case.


@cache
def _spellings() -> dict[str, list[str]]:
    """From folded text to the other characters that fold to it, such as ß and ẞ for `ss`."""
    found = defaultdict(list)
    for character in map(chr, range(_CASED)):
        if (folded := character.casefold()) != character:
            found[folded].append(character)
    found["i"] += "\u0130\u0131"  # Turkish pairs its dotted and dotless i another way.
    return dict(found)


def caseless(text: str) -> str:
    """A pattern for `~` that finds the text anywhere."""
    folded = unicodedata.normalize("NFC", text).replace("\u0130", "i").replace("\u0131", "i")
    return "".join(map(_either, re.findall("ss|.", folded.casefold(), re.DOTALL)))


def _either(folded: str) -> str:
    plain = "".join(map(_either, folded)) if folded[1:] else re.escape(folded)
    # Not a class in brackets, which a database without an encoding takes byte by byte.
    return f"(?:{'|'.join([plain, *_spellings().get(folded, ())])})"
