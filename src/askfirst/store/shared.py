"""Files that a model's versions share. Each is named by its SHA-256, so what has not changed is not written again."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Annotated

from pydantic import Field

from askfirst.store.files import replacing

SharedName = Annotated[str, Field(pattern=r"^[0-9a-f]{64}\.safetensors$")]


@dataclass(frozen=True)
class SharedFiles:
    """A folder of such files. A fault in one is raised within `reading`, which may put it into words."""

    path: Path
    reading: Callable[[str], AbstractContextManager[object]] = nullcontext

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def put(self, content: bytes) -> str:
        name = _name_of(content)
        if not self.has(name) or (self.path / name).read_bytes() != content:
            with replacing(self.path / name) as partial:
                partial.write_bytes(content)
        return name

    def get(self, name: str) -> bytes:
        with self.reading(f"{self.path.name}/{name}"):
            if _name_of(content := (self.path / name).read_bytes()) != name:
                raise ValueError(f"{name} has changed")
        return content


def _name_of(content: bytes) -> str:
    return f"{sha256(content).hexdigest()}.safetensors"
