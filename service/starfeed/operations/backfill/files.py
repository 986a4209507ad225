"""Opens a load's file so that it can be read more than once."""

import gzip
import shutil
import sys
import zlib
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, cast

from starfeed.errors import ConfigError, StarfeedError
from starfeed.formats.body.marks import GZIP_MARK


def open_file(path: Path, stack: ExitStack) -> BinaryIO:
    try:
        file = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
    except OSError as error:
        raise ConfigError(f"{path} can't be read: {error.strerror}") from None
    if not file.seekable():
        copy = stack.enter_context(TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(file, copy)
        file = copy
        file.seek(0)
    is_packed = file.read(len(GZIP_MARK)) == GZIP_MARK
    file.seek(0)
    return _unpacking(file, stack) if is_packed else file


def _unpacking(file: BinaryIO, stack: ExitStack) -> BinaryIO:
    unpacked = stack.enter_context(gzip.GzipFile(fileobj=file, mode="rb"))
    try:
        unpacked.seek(0, 2)  # Through to its checksum, before anything is loaded.
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise StarfeedError(
            "the file is not valid gzip: it is cut short or damaged. Nothing was loaded"
        ) from None
    unpacked.seek(0)
    return cast(BinaryIO, unpacked)
