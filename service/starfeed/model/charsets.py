"""The names of charsets."""

import codecs
from contextlib import suppress

# Python counts these as text encodings too, and some take quadratic time.
_NOT_CHARSETS = {"idna", "punycode", "raw-unicode-escape", "unicode-escape", "undefined"}


def is_charset(name: str) -> bool:
    with suppress(LookupError, ValueError):
        "".encode(name)  # Refuses codecs such as zlib, which are not for text.
        return codecs.lookup(name).name not in _NOT_CHARSETS
    return False
