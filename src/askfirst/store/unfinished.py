"""A stage's unfinished work, kept in folders."""

import hashlib
import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from askfirst.engine.team import Team
from askfirst.errors import InputError
from askfirst.events import Listener, Note, ignore
from askfirst.method.workspace import Workspace
from askfirst.store.files import remove, replacing, write_text
from askfirst.store.weights import save_tensors


class FolderWorkspace(Workspace):
    """Checkpoints go to `folder`, and generated text to `text_folder`, or nowhere if that is None.

    `key` stands for all that decides the stage. Work left under another key is thrown away.
    """

    def __init__(
        self, key: str, folder: Path, text_folder: Path | None, team: Team, listener: Listener = ignore
    ) -> None:
        self._folder, self._text_folder, self._team, self._listener = folder, text_folder, team, listener
        team.lead(lambda: self._claim(key))

    def remember(self, name: str, compute: Callable[[], Any]) -> Any:
        if self._text_folder is None:
            return compute()
        path = self._text_folder / f"{hashlib.sha256(name.encode()).hexdigest()[:20]}.json"
        if (known := self._team.lead(lambda: _read(path))) is not None:
            return known
        value = compute()
        self._team.lead(lambda: write_text(path, json.dumps(value)))
        return value

    def checkpoint(self, name: str) -> "_Checkpoint":
        return _Checkpoint(self._folder / f"{name}.safetensors", self._team, self._listener)

    def _claim(self, key: str) -> None:
        if _read(self._folder / "key.json") != key:
            for folder in filter(None, (self._text_folder, self._folder)):
                remove(folder)
            write_text(self._folder / "key.json", json.dumps(key))


def _read(path: Path) -> Any:
    """Unfinished work can be done again, so a missing or damaged file is no error."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None


@dataclass(frozen=True)
class _Checkpoint:
    path: Path
    team: Team
    listener: Listener

    def load(self) -> dict[str, Tensor] | None:
        try:
            tensors = load_file(self.path)
        except (FileNotFoundError, SafetensorError):
            return None
        self.listener(Note(f"Resuming after step {len(tensors['losses'])}."))
        return tensors

    def save(self, tensors: dict[str, Tensor]) -> None:
        if not self.team.leads:
            return
        size = sum(tensor.nbytes for tensor in tensors.values())
        # A checkpoint is three times the weights, and must leave room for the version that it leads to.
        if shutil.disk_usage(self.path.parent).free < (size if self.path.exists() else size * 4 / 3):
            self.listener(Note("Going on without a new checkpoint: the disk has too little space for one."))
            return
        try:
            with replacing(self.path) as partial:
                save_tensors(tensors, partial)
        except InputError as error:
            self.listener(Note(f"Going on without a new checkpoint, which could not be written: {error.__cause__}"))
