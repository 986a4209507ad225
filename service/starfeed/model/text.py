"""Text as PostgreSQL can hold it."""


def storable_text(text: str) -> str:
    """With an escape in place of each NUL and each half of a surrogate pair."""
    return text.replace("\0", "\\x00").encode(errors="backslashreplace").decode()
