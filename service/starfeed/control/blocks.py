"""The bytes of a block, in which one batch's messages are kept. No I/O.

Compressed together with Zstandard are a line of JSON, with a list for each field of `Kept`, and
then all the headers and all the bodies, whose lists hold only their lengths.
"""

from collections.abc import Sequence
from datetime import datetime
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import zstandard
from pydantic import TypeAdapter
from pydantic_core import to_json

_LEVEL = 1
_Index = tuple[list[int], list[datetime], list[datetime], list[str], list[int], list[int]]
_read_index = TypeAdapter(_Index).validate_json


class Kept(NamedTuple):
    number: int
    received_at: datetime
    message_time: datetime
    routing_key: str = ""
    header: bytes = b""  # its AMQP header frame, or for a replayed reject its properties as JSON
    body: bytes = b""  # empty only if it was erased, since an empty message is rejected

    def erased(self) -> "Kept":
        return Kept(*self[:3])


def pack(messages: Sequence[tuple[Any, ...]]) -> bytes:
    """Takes the fields of `Kept` in plain tuples too, which are quicker to make."""
    *fields, headers, bodies = zip(*messages, strict=True)
    index = to_json([*fields, [*map(len, headers)], [*map(len, bodies)]])
    return zstandard.compress(b"".join([index, b"\n", *headers, *bodies]), _LEVEL)


def unpack(data: bytes) -> list[Kept]:
    plain = zstandard.decompress(data)
    start = plain.index(b"\n")
    numbers, received, times, keys, header_sizes, body_sizes = _read_index(plain[:start])
    ends = accumulate([*header_sizes, *body_sizes], initial=start + 1)
    parts = [plain[begin:end] for begin, end in pairwise(ends)]
    return list(map(Kept, numbers, received, times, keys, parts, parts[len(numbers) :]))
