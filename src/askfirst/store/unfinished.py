"""A stage's unfinished work, kept in folders."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from safetensors import SafetensorError

from askfirst.basics.hashing import hash_of
from askfirst.errors import InputError
from askfirst.events import Listener, Note, ignore
from askfirst.lm.engine.processes import Processes
from askfirst.lm.engine.resuming import Checkpointer
from askfirst.store.files import remove, replacing, write_text

if TYPE_CHECKING:
    from torch import Tensor

    from askfirst.lm.engine.shards import Shard
    from askfirst.store.tensors import Tensors


class FolderCheckpointer(Checkpointer):
    """A keeper that writes checkpoints to `folder`, and generated text to `text_folder` unless that is None.

    `key` stands for all that decides the stage. Work left under another key is thrown away.
    """

    def __init__(
        self, key: str, folder: Path, text_folder: Path | None, processes: Processes, listener: Listener = ignore
    ) -> None:
        self._folder, self._text_folder, self._processes, self._listener = folder, text_folder, processes, listener
        processes.on_main(lambda: self._claim(key))

    def remember(self, name: str, compute: Callable[[], Any]) -> Any:
        if self._text_folder is None:
            return compute()
        path = self._text_folder / f"{hash_of(name)[:20]}.json"
        if (known := self._processes.on_main(lambda: _read(path))) is not None:
            return known
        value = compute()
        self._processes.on_main(lambda: write_text(path, json.dumps(value)))
        return value

    def checkpoint(self, name: str) -> _CheckpointFile:
        return _CheckpointFile(self._folder / f"{name}.safetensors", self._processes, self._listener)

    def _claim(self, key: str) -> None:
        if _read(self._folder / "key.json") != key:
            if any(self._folder.glob("*.safetensors")):
                self._listener(Note("An interrupted stage had other data or settings, so its checkpoint is dropped."))
            for folder in filter(None, (self._text_folder, self._folder)):
                remove(folder)
            write_text(self._folder / "key.json", json.dumps(key))


def _read(path: Path) -> Any:
    """A JSON file's content, or None if it is missing or damaged, since unfinished work can be done again."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None


@dataclass(frozen=True)
class _CheckpointFile:
    path: Path
    processes: Processes
    listener: Listener

    def load(self) -> dict[str, Tensor] | None:
        from safetensors.torch import load_file

        try:
            tensors = load_file(self.path)
        except (FileNotFoundError, SafetensorError):
            return None
        self.listener(Note(f"Resuming after step {len(tensors['losses'])}."))
        return tensors

    def save(self, tensors: Mapping[str, Tensor | Shard]) -> None:
        from askfirst.store.tensors import Tensors

        gathered, facts = Tensors(tensors), cast("Mapping[str, Tensor]", tensors)
        say = self.listener if facts.get("interrupted") else ignore
        self.processes.on_main(lambda: self._write(gathered, len(facts["losses"]), say), gathered.wholes)

    def _write(self, tensors: Tensors, step: int, say: Listener) -> None:
        # A checkpoint is three times the weights, and must leave room for the version that it leads to.
        if shutil.disk_usage(self.path.parent).free < (tensors.size if self.path.exists() else tensors.size * 4 / 3):
            self.listener(Note("No new checkpoint is kept: the disk has too little space for one."))
            return
        say(Note("Writing a checkpoint. A second Ctrl-C would abandon it."))
        try:
            with replacing(self.path) as partial:
                tensors.save(partial)
            say(Note(f"Saved a checkpoint after step {step}."))
        except InputError as error:
            self.listener(Note(f"No new checkpoint is kept, as it could not be written: {error.__cause__}"))
