"""The values of a JSON file of any size, each as its text, with only a window of it in memory."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import count, islice
from typing import NamedTuple, TextIO

from starfeed.errors import StarfeedError
from starfeed.formats.json.document import after_space

_WINDOW = 2**17
_LINE = 2**20  # A longer one may be all of a large file.
_NUMBER_TAIL = len("e+0")  # A number that ends so near the window's end may go on after it.
# It only finds where a value ends, so it keeps nothing of it.
_SKIMMER = json.JSONDecoder(object_pairs_hook=len, parse_int=len, parse_float=len, strict=False)


class Piece(NamedTuple):
    text: str
    line: int
    is_document: bool = False  # a value of the file's top level, and not a line or an array's item


def is_json_lines(file: TextIO) -> bool:
    """Its first line is a whole object or array; or that line is bad, and the next two are."""
    first = list(islice(filter(None, map(str.strip, iter(partial(file.readline, _LINE), ""))), 3))
    whole = list(map(_is_whole, first))
    is_opened = bool(first) and first[0].endswith(("[", "{"))
    return len(first) > 1 and (whole[0] or (whole[1] and all(whole[2:]) and not is_opened))


def _is_whole(line: str) -> bool:
    try:
        return line[0] in "{[" and _SKIMMER.raw_decode(line)[1] == len(line)
    except (json.JSONDecodeError, RecursionError):
        return False


def lines(file: TextIO, limit: int) -> Iterator[Piece]:
    for number, line in zip(count(1), iter(partial(file.readline, limit + 1), "")):
        if len(line) > limit:
            raise _too_large(number, limit)
        if text := line.strip(" \t\r\n"):
            yield Piece(text, number)


class Values:
    """The items of each array at the top level, and any other value there as a whole."""

    def __init__(self, file: TextIO, limit: int) -> None:
        self._file, self._limit = file, limit
        self._text, self._at, self._line = "", 0, 1

    def __iter__(self) -> Iterator[Piece]:
        while mark := self._peek():
            if mark != "[":
                yield self._value(is_document=True)
                continue
            self._at += 1
            is_first = True
            while (mark := self._peek()) != "]":
                if not is_first and mark != ",":
                    raise self._malformed("Expecting ',' or ']'", self._at)
                self._at += not is_first
                is_first = False
                yield self._value(is_document=False)
            self._at += 1

    def _peek(self) -> str:
        """The next character that is not white space, or none at the end."""
        while True:
            self._move(after_space(self._text, self._at))
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _value(self, is_document: bool) -> Piece:
        self._peek()
        while True:
            text, start = self._text, self._at
            try:
                end = _SKIMMER.raw_decode(text, start)[1]
                if end + _NUMBER_TAIL <= len(text) or not self._read_more():
                    break
            except RecursionError:
                raise StarfeedError(f"line {self._line}: the file nests too deeply") from None
            except json.JSONDecodeError as error:
                # It may only be cut off by the window, which shows near its end or in a string.
                is_cut = error.pos > len(text) - 16 or error.msg.startswith("Unterminated")
                if is_cut and len(text) - start > self._limit:
                    raise _too_large(self._line, self._limit) from None
                if not (is_cut and self._read_more()):
                    raise self._malformed(error.msg.removesuffix(" at"), error.pos) from None
        if end - start > self._limit:
            raise _too_large(self._line, self._limit)
        piece = Piece(text[start:end], self._line, is_document)
        self._move(end)
        return piece

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        """Doubles what is in hand, so that a large value is skimmed only a few times."""
        more = self._file.read(max(_WINDOW, len(self._text) - self._at))
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _malformed(self, cause: str, position: int) -> StarfeedError:
        line = self._line + self._text.count("\n", self._at, position)
        return StarfeedError(f"the file is not valid JSON: {cause}, line {line}")


def _too_large(line: int, limit: int) -> StarfeedError:
    return StarfeedError(
        f"line {line}: one value has more than {limit:,} characters; make the file an array or "
        "JSON Lines of its records, or raise STARFEED_MAX_MESSAGE_BYTES"
    )
