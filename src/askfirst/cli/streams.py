"""Standard output and standard error, which can be closed or full."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, NoReturn, TextIO, cast

from askfirst.errors import InputError
from askfirst.store.files import remedy_for


@contextmanager
def guarded_streams() -> Iterator[None]:
    """A context in which a failure of standard error costs only the notes, and one of standard output is a message."""
    results, notes = _GuardedStream(sys.stdout, _results_lost), _GuardedStream(sys.stderr, lambda error: None)
    with redirect_stdout(cast(TextIO, results)), redirect_stderr(cast(TextIO, notes)):
        try:
            yield
        finally:
            results.flush()


class _GuardedStream:
    """A standard stream that calls `failed` at its first error, and discards all that is written from then on."""

    def __init__(self, stream: TextIO | None, failed: Callable[[OSError], None]) -> None:
        # Python gives None for a stream that was closed before it started.
        self._stream = stream or Path(os.devnull).open("w", encoding="utf-8")  # noqa: SIM115 (open until the end)
        self._failed = failed

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._attempt(lambda: self._stream.write(text))
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Callable[[], object]) -> None:
        try:
            action()
        except OSError as error:
            # Python flushes the stream again as it exits, and a failure there would change the exit status.
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
            self._failed(error)


def _results_lost(error: OSError) -> NoReturn:
    if isinstance(error, BrokenPipeError):
        # A reader such as `head` has all that it wants, and needs no message.
        sys.exit(1)
    raise InputError(f"Cannot write to standard output: {error.strerror}. {remedy_for(error)}") from error
