"""The stage cache: a folder for each key, which any number of workers may share."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel

from askfirst.basics.cache import cache_folder
from askfirst.basics.hashing import checksums_in
from askfirst.store.files import PARTIAL, remove, write_text, writing_to

DEFAULT_GIGABYTES = 20.0
_CHECKSUMS = "checksums.json"
_Content = TypeVar("_Content", bound=BaseModel)


class BusyError(Exception):
    """Another worker is using the entry."""


class Entry:
    """One key's folder: small JSON files, which stay, and weights and checkpoints, which may be pruned."""

    def __init__(self, path: Path) -> None:
        self.path, self.key = path, path.name
        self.weights, self.unfinished = path / "weights", path / "unfinished"
        self._lock = FileLock(path / "lock", blocking=False)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the lock that writing, and reading weights, need. It never waits, and dies with its process."""
        with writing_to(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire()
            except Timeout:
                raise BusyError from None
        try:
            yield
        finally:
            self._lock.release()

    @property
    def held(self) -> bool:
        return self._lock.is_locked

    def read(self, name: str, kind: type[_Content]) -> _Content | None:
        """A JSON file's content, or None if it is missing or damaged, since it can be made again."""
        try:
            return kind.model_validate_json((self.path / f"{name}.json").read_bytes())
        except (OSError, ValueError):
            return None

    def read_any(self, pattern: str, kind: type[_Content]) -> _Content | None:
        return next(filter(None, (self.read(path.stem, kind) for path in self.path.glob(f"{pattern}.json"))), None)

    def write(self, name: str, content: BaseModel) -> None:
        write_text(self.path / f"{name}.json", content.model_dump_json())

    def touch(self) -> None:
        with suppress(OSError):
            os.utime(self.weights)

    def builds_on(self, parent: "Entry") -> None:
        """Keep `parent`'s weights for as long as this stage is unfinished, as resuming it starts from them."""
        write_text(self.unfinished / "parent", parent.key)


class StageCache:
    """All the entries, which are pruned to a size."""

    def __init__(self, root: Path | None = None, gigabytes: float = DEFAULT_GIGABYTES) -> None:
        self.path, self.limit = (root or cache_folder()).expanduser() / "stages", gigabytes * 1e9
        self._entries: dict[str, Entry] = {}

    def __getitem__(self, key: str) -> Entry:
        if key not in self._entries:
            self._entries[key] = Entry(self.path / key)
        return self._entries[key]

    def prune(self) -> None:
        """Delete weights and abandoned checkpoints, least recently used first, until the cache is within its limit."""
        excess = _size(self.path) - self.limit
        heavy = [
            path for name in ("weights", f"weights{PARTIAL}", "unfinished") for path in self.path.glob(f"*/{name}")
        ]
        for path in sorted(heavy, key=_last_used):
            if excess <= 0:
                break
            entry = self[path.parent.name]
            if not entry.held and not (path == entry.weights and entry.key in self._built_on()):
                with suppress(BusyError), entry.locked():
                    excess -= _size(path)
                    discard(path)

    def _built_on(self) -> set[str]:
        keys = set()
        for marker in self.path.glob("*/unfinished/parent"):
            with suppress(FileNotFoundError):
                keys.add(marker.read_text())
        return keys


def list_checksums(folder: Path) -> None:
    (folder / _CHECKSUMS).write_text(json.dumps(checksums_in(folder)), encoding="utf-8")


def is_whole(folder: Path) -> bool:
    """Whether the folder's files are those that `list_checksums` found."""
    try:
        return bool(json.loads((folder / _CHECKSUMS).read_bytes()).items() <= checksums_in(folder).items())
    except (FileNotFoundError, ValueError):
        return False


def discard(folder: Path) -> None:
    """Delete a folder, renaming it first so that a kill cannot leave half of the weights looking like the whole."""
    doomed = folder.with_name(f"weights{PARTIAL}")
    if folder != doomed and folder.exists():
        remove(doomed)
        folder.rename(doomed)
    remove(doomed)


def _size(folder: Path) -> int:
    """The bytes below a folder, in which other workers add and delete files meanwhile."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(parent, name).stat().st_size
    return total


def _last_used(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return 0.0
