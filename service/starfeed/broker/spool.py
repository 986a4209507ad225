"""Keeps bodies in temporary files while they wait, so that memory stays bounded."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import SEEK_END
from tempfile import TemporaryFile

from starfeed.errors import StarfeedError

_FILE_BYTES = 32 * 2**20  # at which the next body starts a new file


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StarfeedError(
            f"waiting messages can't be put in a temporary file ({error.strerror}); "
            "set TMPDIR to a folder with room"
        ) from None


class _File:
    """Is deleted once no body refers to it."""

    def __init__(self) -> None:
        self.handle = TemporaryFile()  # noqa: SIM115
        self.size = 0
        weakref.finalize(self, self.handle.close)


@dataclass(slots=True)
class Spooled:
    _file: _File
    _start: int
    size: int = 0

    def append(self, data: bytes) -> None:
        """Only to the newest body of its spool."""
        with _explained():
            self._file.handle.seek(0, SEEK_END)
            self._file.handle.write(data)
        self._file.size += len(data)
        self.size += len(data)

    def read(self) -> bytes:
        with _explained():
            self._file.handle.seek(self._start)
            return self._file.handle.read(self.size)


class Spool:
    def __init__(self) -> None:
        self._newest: weakref.ref[_File] | None = None

    def add(self, data: bytes) -> Spooled:
        file = self._newest() if self._newest else None
        if file is None or file.size >= _FILE_BYTES:
            with _explained():
                file = _File()
            self._newest = weakref.ref(file)
        body = Spooled(file, file.size)
        body.append(data)
        return body
