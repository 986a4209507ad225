"""Text as PostgreSQL can hold it, and as a screen can show it."""

import re
from unicodedata import category

UNSTORABLE = (
    "holds a NUL character or half a surrogate pair, which PostgreSQL can't store; remove it"
)
is_unstorable = re.compile("[\0\ud800-\udfff]").search
# Control, format and direction codes, line breaks, and halves of surrogate pairs.
_HIDDEN = ("Cc", "Cf", "Zl", "Zp", "Cs")
# The soft hyphen and the joiners are of those kinds, but Persian, Hindi and emoji are spelled so.
_SPELLING = "\u00ad\u200c\u200d"


def storable_text(text: str) -> str:
    """With an escape in place of each NUL and each half of a surrogate pair."""
    return text.replace("\0", "\\x00").encode(errors="backslashreplace").decode()


def printable(text: str, kept: str = "") -> str:
    """With an escape in place of each code that could disguise the text around it."""
    if text.isprintable():
        return text
    kept += _SPELLING
    return "".join(
        c.encode("unicode_escape").decode() if category(c) in _HIDDEN and c not in kept else c
        for c in text
    )
