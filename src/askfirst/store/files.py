"""Writing that leaves the old content or the new, whenever it is cut off."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError

from askfirst.errors import InputError

PARTIAL = ".askfirst-partial"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a place to write a file or a folder, which then becomes `path` in one step."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        with writing_to(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            remove(partial)
            yield partial
            for written in [*partial.rglob("*"), partial]:
                _flush(written)
            partial.replace(path)
            _flush(path.parent)
    finally:
        remove(partial)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turn a failure to write into a message."""
    try:
        yield
    except Exception as error:
        # safetensors and tokenizers pass the system's error on as text.
        if not isinstance(error, OSError | SafetensorError) and "(os error" not in str(error):
            raise
        full = any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
        remedy = "Free some space" if full else "Check the path and its permissions"
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot write {path}: {cause}. {remedy}, then run the same command again.") from error


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    elif os.path.lexists(path):
        path.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    # Windows cannot open a folder, and flushes only files that are open for writing.
    if os.name == "posix" or path.is_file():
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
