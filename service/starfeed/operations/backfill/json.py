"""A JSON or JSON Lines file as a source.

Each line, or each item of an array, is as one message. A document that is neither is read a record
at a time, as XML is. Bare objects, in a file without the model's record, are as rows.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import BinaryIO, Literal, TextIO

from starfeed.errors import RejectionError, StarfeedError
from starfeed.formats.json.document import JsonParser
from starfeed.formats.json.nodes import Node
from starfeed.formats.json.writer import encoded, member, members, written, written_object
from starfeed.formats.tree.fragment import Fragment
from starfeed.formats.tree.limits import Limits
from starfeed.formats.tree.node import Element
from starfeed.formats.tree.visit import Above
from starfeed.model.envelope import Body, Envelope, LoadOrigin
from starfeed.model.load_options import LoadOptions
from starfeed.model.paths import loose
from starfeed.model.star import Star
from starfeed.operations.backfill.jsonstream import Piece, Values, is_json_lines, lines
from starfeed.operations.backfill.trees import TreeSource
from starfeed.settings import Settings

_FIRST = 100  # envelopes that show what the file is like


class JsonSource(TreeSource):
    def __init__(
        self,
        star: Star,
        options: LoadOptions,
        settings: Settings,
        name: str,
        file: BinaryIO,
        encoding: str,
    ) -> None:
        self._file, self._encoding, self._limit = file, encoding, settings.max_message_bytes
        self._size = file.seek(0, 2)
        self._parser = JsonParser(Limits(settings))
        with self._text() as text:
            self._has_lines = is_json_lines(text)
        counts: Literal["line", "row"] = "line" if self._has_lines else "row"
        origin = LoadOrigin(name, "json", counts, options, options.tables)
        super().__init__(star, origin, settings)
        if not self._has_record():
            if len(options.tables) > 1 or not self._starts_with_key():
                raise self._no_record()
            bare = options.model_copy(update={"roots_are_records": True})
            self._read_as(replace(origin, options=bare))
        self._require_time(each for each, _ in islice(self.envelopes(lambda _: None), _FIRST))

    @contextmanager
    def _text(self) -> Iterator[TextIO]:
        """A byte that is not of the encoding spoils only its own line."""
        self._file.seek(0)
        text = io.TextIOWrapper(self._file, self._encoding, "surrogateescape")
        try:
            if text.read(1) != "\ufeff":
                text.seek(0)
            yield text
        except UnicodeError:
            raise StarfeedError(
                f"the file is not {self._encoding} text; pass the --encoding that it was saved in"
            ) from None
        finally:
            if not self._file.closed:
                text.detach()

    def _pieces(self) -> Iterator[Piece]:
        with self._text() as text:
            yield from lines(text, self._limit) if self._has_lines else Values(text, self._limit)

    def _has_record(self) -> bool:
        """Or has only pieces that can't be parsed, whose rejects will say why."""
        is_unparsed = None
        for piece in self._pieces():
            if (top := self._parsed(piece)) is not None and self._records(top):
                return True
            is_unparsed = top is None and is_unparsed is not False
        return bool(is_unparsed)

    def _starts_with_key(self) -> bool:
        """Whether its bare objects are likely to be the table's records, and not something else."""
        table = self._tables[0]
        paths = [path for name in table.key for path in table.fields[name].path.paths]
        names = {step.name for path in paths for step in path.steps[:1]}
        tops = (self._parsed(piece) for piece in islice(self._pieces(), _FIRST))
        return any(loose(child.tag) in names for top in tops if top for child in top)

    def envelopes(self, progress: Callable[[float], None]) -> Iterator[tuple[Envelope, int]]:
        row, passed, first_passed = 0, 0, 0
        for piece in self._pieces():
            before = row
            for body, size in self._bodies(piece):
                row += 1
                envelope = Envelope(self._origin, body, may_repeat=True, load_row=row)
                envelope.line = piece.line if self._has_lines else row + passed
                yield envelope, size
                if not row % 1024:
                    progress(self._file.tell() / self._size)
            if row == before:
                passed, first_passed = passed + 1, first_passed or piece.line
        if passed:
            self.notes[:] = [
                f"Values without a record of these tables: {passed:,}, "
                f"the first on line {first_passed}."
            ]

    def _parsed(self, piece: Piece) -> Node | None:
        try:
            piece.text.encode()  # Refuses a byte that was not of the encoding.
            return self._parser.parse(piece.text)
        except (RejectionError, UnicodeError):
            return None

    def _records(self, top: Node) -> set[Element]:
        return set(self._finder.outermost(top))

    def _bodies(self, piece: Piece) -> Iterator[tuple[Body, int]]:
        size, as_bytes = len(piece.text), partial(piece.text.encode, errors="surrogateescape")
        if (top := self._parsed(piece)) is None:
            yield as_bytes(), size  # The reader will say what is wrong with it.
        elif (records := self._records(top)) and (top in records or not piece.is_document):
            yield Fragment(top, {}, size, as_bytes), size
        elif records:
            above: Above = {}
            shells: dict[Node, list[str]] = {}
            size //= len(records)
            for record in _outermost(top, records):
                document = partial(self._document, top, record, shells)
                yield Fragment(record, above, size, document), size

    def _document(self, top: Node, record: Node, shells: dict[Node, list[str]]) -> bytes:
        """The record inside its ancestors, with only what it may read of them."""
        text, inner = written(record), record
        while inner is not top:
            parent = inner.getparent()
            assert parent is not None
            if parent not in shells:
                climbed = (child for child in parent if self._surroundings.holds(child))
                shells[parent] = list(members(c for c in climbed if c.tag != inner.tag))
            text, inner = written_object(parent, [*shells[parent], member(inner, text)]), parent
        return encoded(text)


def _outermost(node: Node, records: set[Element]) -> Iterator[Node]:
    if node in records:
        yield node
    else:
        for child in node:
            yield from _outermost(child, records)
