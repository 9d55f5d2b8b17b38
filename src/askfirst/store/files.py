"""Writing that leaves the old content or the new, whenever it is cut off."""

import errno
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from safetensors import SafetensorError

from askfirst.basics.hashing import hash_of
from askfirst.errors import InputError

PARTIAL = ".askfirst-partial"
# Windows refuses to replace a file that any program has open, as "access denied" or as a "sharing violation".
_HELD_OPEN = {5, 32}
_SECONDS_TO_WAIT_FOR_READERS = 60.0


class DiskFullError(InputError):
    """A write found no space."""


@contextmanager
def writing_output(path: Path) -> Iterator[Path]:
    """Yields a place to write the file that a user asked for, which then becomes `path` in one step."""
    with writing_to(path):
        if path.exists() and not path.is_file():
            # A pipe or a device has no content to keep, and must never be replaced by a file.
            yield path
            return
        with sole_writer(path) as partial:
            if path.exists():
                # The new content of a private file is private from its first byte.
                partial.touch(path.stat().st_mode | 0o200)
            yield partial
            publish(partial, real_path(path))


@contextmanager
def sole_writer(path: Path) -> Iterator[Path]:
    """Refuses any other writer of `path`, and yields a free name to write at: inside a folder, or else beside `path`.

    The name depends on `path` alone, so a rerun clears what a killed writer left.
    """
    with writing_to(path):
        real = real_path(path)
        # A name made longer than `path`'s own might be too long for the file system.
        partial = real / PARTIAL if real.is_dir() else real.with_name(f"{PARTIAL}-{hash_of(real.name)[:12]}")
        lock = partial.with_name(f"{partial.name}.lock")
        partial.parent.mkdir(parents=True, exist_ok=True)
        with locking(lock, path):
            try:
                remove(partial)
                yield partial
            finally:
                remove(partial)
                # Once released, the lock may be another writer's. Windows cannot delete it before, nor while it is.
                remove(lock)
        if os.name == "nt":
            remove(lock)


@contextmanager
def locking(file: Path, guarded: Path) -> Iterator[None]:
    """Hold the lock `file` of the writer of `guarded`. The system frees it when its process dies, however it dies."""
    lock = FileLock(file, blocking=False, thread_local=False)
    try:
        with writing_to(guarded):
            try:
                lock.acquire()
            except Timeout:
                raise InputError(f"Another process is changing {guarded}. Wait for it to finish.") from None
        yield
    finally:
        lock.release()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a place to write a file or a folder, which then becomes `path` in one step. The caller holds a lock."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        with writing_to(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            remove(partial)
            yield partial
            publish(partial, path)
    finally:
        remove(partial)


def publish(partial: Path, path: Path) -> None:
    """Flush the file or folder `partial` and rename it to `path`. A file that it replaces passes on its mode."""
    for written in [*partial.rglob("*"), partial]:
        _flush(written)
    if path.is_file():
        # Some file systems have no modes, and refuse to set one.
        with suppress(OSError):
            shutil.copymode(path, partial)
    _rename(partial, path)
    _flush(path.parent)


def publish_into(partial: Path, listing: Path) -> None:
    """Move the files of `partial` into the folder of `listing`, in place of those that it names. Other files stay."""
    folder, names, earlier = listing.parent, sorted(file.name for file in partial.iterdir()), listed_in(listing)
    for file in folder.iterdir():
        if file.name in earlier and file.name not in names and file.is_file():
            remove(file)
    write_text(listing, "\n".join(names))
    for name in names:
        publish(partial / name, folder / name)


def listed_in(listing: Path) -> list[str]:
    """The names of the files that `publish_into` last put, or began to put, beside `listing`."""
    return listing.read_text(encoding="utf-8").splitlines() if listing.exists() else []


def real_path(path: Path) -> Path:
    """The path with its links followed. A loop of links is an OSError, and a missing file is no error."""
    with suppress(FileNotFoundError):
        path.stat()
    return path.resolve()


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
        failure = f"Cannot write {path}: {getattr(error, 'strerror', None) or error}. {remedy_for(error)}"
        raise (DiskFullError if _is_full(error) else InputError)(failure) from error


def remedy_for(error: Exception) -> str:
    """What a user can do about an error of the file system."""
    if _is_full(error):
        remedy = "Free some space"
    elif getattr(error, "errno", None) == errno.ENAMETOOLONG:
        return "Give a shorter name."
    elif _is_held_open(error):
        remedy = "Close any program that has it open, and check its permissions"
    else:
        remedy = "Check the path and its permissions"
    return f"{remedy}, then run the same command again."


def remove(path: Path) -> None:
    """Delete a file or a folder as far as the system allows. What a reader holds open is left for a later try."""
    with suppress(OSError):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()


def _is_full(error: Exception) -> bool:
    return any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))


def _is_held_open(error: Exception) -> bool:
    return getattr(error, "winerror", None) in _HELD_OPEN


def _rename(source: Path, target: Path) -> None:
    deadline = time.monotonic() + _SECONDS_TO_WAIT_FOR_READERS
    while True:
        try:
            source.replace(target)
            return
        except PermissionError as error:
            if not _is_held_open(error) or time.monotonic() >= deadline:
                raise
            time.sleep(0.05)


def _flush(path: Path) -> None:
    # Windows cannot open a folder, and flushes only files that are open for writing.
    if os.name == "posix" or path.is_file():
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
