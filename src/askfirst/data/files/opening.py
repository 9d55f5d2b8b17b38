"""A file's bytes: found, unzipped, within the limits, and of a known kind."""

import atexit
import gzip
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, cast

from askfirst.basics.hashing import checksum
from askfirst.data.files import limits
from askfirst.errors import InputError

STANDARD_INPUT = Path("-")
_CHUNK = 2**20
_SIGNATURES = {b"PK\x03\x04": "xlsx", b"PAR1": "parquet"}
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old (.xls) or password-protected workbook",
    b"%PDF-": "a PDF",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
}


def sha256(path: Path) -> str:
    try:
        return checksum(path)
    except OSError as error:
        raise _unreadable(path, error) from error


def _unreadable(path: Path | str, error: Exception) -> InputError:
    cause = getattr(error, "strerror", None) or error
    return InputError(f"{path} cannot be read ({cause}). Check its permissions, or copy or export it again.")


def plain_name(path: Path) -> Path:
    """The file's name without `.gz`."""
    return Path(path.stem if path.suffix.lower() == ".gz" else path.name)


@cache
def _saved(stream: IO[bytes]) -> Path:
    """A copy of a stream that lasts until the process ends, since a file is read several times."""
    folder = tempfile.TemporaryDirectory(prefix="askfirst-")
    atexit.register(folder.cleanup)
    with (path := Path(folder.name, "content")).open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    return path


class DataFile:
    """A user's file, gzipped or not. It is checked against the limits before any row is parsed."""

    def __init__(self, path: Path, *, streaming: bool = False) -> None:
        self.path, self.name, self.streaming = path, str(path), streaming
        self.suffix = plain_name(path).suffix.lower()
        try:
            if path == STANDARD_INPUT:
                self.path = path = _saved(sys.stdin.buffer)
                self.name = "standard input"
            if not path.is_file():
                problem = "is not a regular file" if path.exists() else "does not exist"
                raise InputError(f"{path} {problem}. Give the path of a data file.")
            self._packed = path.stat().st_size
            with path.open("rb") as file:
                self._gzipped = file.read(2) == b"\x1f\x8b"
        except OSError as error:
            raise _unreadable(self.name, error) from error
        self.check_size(self._packed)
        with self.open() as content:
            self.head = content.read(4096)
        for signature, what in _UNREADABLE.items():
            if self.head.startswith(signature):
                raise InputError(f"{self.name} is {what}. Save the data as CSV, xlsx, JSON Lines or Parquet.")
        self.kind = next((kind for start, kind in _SIGNATURES.items() if self.head.startswith(start)), "text")
        self._size = self._measure()

    def check_size(self, size: int) -> None:
        limits.check_size(self.name, size, packed=self._packed, streaming=self.streaming)

    def check_whole(self) -> None:
        limits.check_size(self.name, self._size, packed=self._packed, streaming=False)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with gzip.open(self.path) if self._gzipped else self.path.open("rb") as file:
                yield cast(IO[bytes], file)
        except (OSError, EOFError, zlib.error) as error:
            raise _unreadable(self.name, error) from error

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """Open the content for a reader that starts at the end, as those of workbooks and Parquet do."""
        with self.open() as file:
            if not self._gzipped:
                yield file
                return
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(file, copy)
                copy.seek(0)
                yield copy

    def chunks(self) -> Iterator[bytes]:
        with self.open() as file:
            while chunk := file.read(_CHUNK):
                yield chunk

    def _measure(self) -> int:
        size = lines = 0
        for chunk in self.chunks():
            size += len(chunk)
            self.check_size(size)
            if self.kind == "text":
                lines += max(chunk.count(b"\n"), chunk.count(b"\r"))
                limits.check_rows(self.name, lines, streaming=self.streaming)
        return size
