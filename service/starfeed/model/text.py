"""Text as PostgreSQL can hold it."""

import re

UNSTORABLE = (
    "holds a NUL character or half a surrogate pair, which PostgreSQL can't store; remove it"
)
is_unstorable = re.compile("[\0\ud800-\udfff]").search


def storable_text(text: str) -> str:
    """With an escape in place of each NUL and each half of a surrogate pair."""
    return text.replace("\0", "\\x00").encode(errors="backslashreplace").decode()
