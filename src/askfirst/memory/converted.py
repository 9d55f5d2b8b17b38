"""The cache of encoders that were converted to ONNX, which several processes may share."""

import json
from collections.abc import Callable
from contextlib import suppress
from hashlib import file_digest
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from askfirst.basics.cache import cache_folder
from askfirst.basics.hashing import hash_of
from askfirst.memory.onnx_encoder import OnnxEncoder

if TYPE_CHECKING:
    from askfirst.memory.original_encoder import OriginalEncoder

TEST_SENTENCE = "The same encoder gives this sentence the same vector."
_CONVERSION = 3
"""Raised when the conversion changes, so that it is made again."""
_FACTS, _MOST_BYTES_HASHED = "facts.json", 2**24


def converted(
    name: str, revision: str | None, original: "Callable[[], OriginalEncoder]"
) -> tuple[OnnxEncoder, list[float]] | None:
    """The encoder on ONNX Runtime, with the original's vector for the test sentence. None if it does not convert."""
    folder = (
        cache_folder()
        / "encoders"
        / hash_of(_CONVERSION, _files_in(Path(name)) if not revision else [name, revision])[:32]
    )
    # What is missing or damaged, which each library reports in its own way, is made again.
    with suppress(Exception):
        return _read(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            with suppress(Exception):
                return _read(folder)
            _write(original(), folder)
        return _read(folder)
    except OSError:  # a cache that cannot be written costs only time
        return None


def _read(folder: Path) -> tuple[OnnxEncoder, list[float]] | None:
    facts = json.loads((folder / _FACTS).read_bytes())
    return (OnnxEncoder(folder, facts["limit"]), facts["test_vector"]) if facts["converts"] else None


def _write(original: "OriginalEncoder", folder: Path) -> None:
    from askfirst.memory.conversion import convert

    # Readers take no lock, so the facts, which they read first, are written last.
    (folder / _FACTS).unlink(missing_ok=True)
    facts = {"limit": original.limit, "test_vector": original.vectors([TEST_SENTENCE])[0].tolist()}
    (folder / _FACTS).write_text(json.dumps(facts | {"converts": convert(original, folder)}), encoding="utf-8")


def _files_in(folder: Path) -> list[tuple[str, str]]:
    """What tells an encoder's folder from any other. Reading large files would take longer than an answer."""

    def mark(file: Path) -> str:
        if (facts := file.stat()).st_size > _MOST_BYTES_HASHED:
            return f"{file.resolve()} {facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"
        with file.open("rb") as opened:
            return file_digest(opened, "sha256").hexdigest()

    files = sorted(file for pattern in ("*", "[!.]*/*") for file in folder.glob(pattern) if file.is_file())
    return [(file.relative_to(folder).as_posix(), mark(file)) for file in files]
