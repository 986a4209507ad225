"""Makes pamqp pass over a property or header that it can't decode.

Left alone it closes the connection, and so one message blocks its whole queue.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pamqp import decode

_UNDECODABLE = (ValueError, ArithmeticError, OSError, RecursionError)
# A table value's size by its type. The other types begin with their length.
_SIZES = {
    kind: size
    for size, kinds in {0: b"V\0", 1: b"tbB", 2: b"su", 4: b"Iif", 5: b"D", 8: b"lLdT"}.items()
    for kind in kinds
}


def forgive_undecodable() -> None:
    _forgive("timestamp", lambda data: (8, None))
    _forgive("shortstr", _escaped_text)
    _forgive("table", _decodable_entries)


def _forgive(kind: str, instead: Callable[[bytes], tuple[int, Any]]) -> None:
    strict = decode.METHODS[kind]

    def forgiving(data: bytes) -> tuple[int, Any]:
        try:
            return strict(data)
        except _UNDECODABLE:
            return instead(data)

    decode.METHODS[kind] = forgiving


def _escaped_text(data: bytes) -> tuple[int, str]:
    end = 1 + data[0]
    return end, data[1:end].decode(errors="backslashreplace")


def _decodable_entries(data: bytes) -> tuple[int, dict[str, Any]]:
    """The broker's own headers, such as a stream's offset, share the table with the publisher's."""
    table, start, end = {}, 4, 4 + int.from_bytes(data[:4])
    while start < end:
        length, name = _escaped_text(data[start : start + 256])
        value = start + length
        size = _SIZES.get(data[value], 4 + int.from_bytes(data[value + 1 : value + 5]))
        start = value + 1 + size
        with suppress(*_UNDECODABLE):
            table[name] = decode.embedded_value(data[value:start])[1]
    return end, table
