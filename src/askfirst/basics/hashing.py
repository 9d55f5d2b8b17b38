"""The SHA-256 of a file or of a value."""

import hashlib
import json
from pathlib import Path


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksums_in(folder: Path) -> dict[str, str]:
    """The SHA-256 of each file below a folder, by its path there. Hidden ones, such as git's, are left out."""
    files = {file.relative_to(folder).as_posix(): file for file in sorted(folder.rglob("*")) if file.is_file()}
    return {name: checksum(file) for name, file in files.items() if "/." not in f"/{name}"}


def hash_of(*content: object) -> str:
    """The SHA-256 of values that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
