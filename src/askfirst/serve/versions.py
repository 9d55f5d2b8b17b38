"""The version of a model that is being served, which follows its folder."""

import gc
import time
import traceback
import weakref
from pathlib import Path

from askfirst.answering.answerer import Query, SavedAnswerer
from askfirst.data import Example
from askfirst.errors import InputError
from askfirst.events import Listener, Note
from askfirst.lm.engine.hardware import Runtime
from askfirst.store.folder import ModelFolder
from askfirst.store.models import current_model

_SECONDS_BETWEEN_RETRIES = 30


class Versions:
    """`current` is None until the first version is loaded, and is then only ever replaced by one that has answered."""

    def __init__(self, path: Path, runtime: Runtime, listener: Listener) -> None:
        self._folder, self._runtime, self._listener = ModelFolder(path), runtime, listener
        self.current: SavedAnswerer | None = None
        self.problem: str | None = None
        """Why the folder's newest version is not the one served."""
        self._has_garbage = False
        self._failed: tuple[str | None, float] | None = None

    def follow(self) -> None:
        """Move to the folder's newest version. A fault is raised if there is no older one to keep, and else logged."""
        # Adapters and their model refer to each other, so a version that is done with needs a collection.
        if self._has_garbage:
            self._has_garbage = False
            gc.collect()
        try:
            self._folder.read(self._load)
        except Exception as error:
            if self.current is None:
                raise
            self._failed = self._folder.version, time.monotonic()
            problem = str(error) if isinstance(error, InputError) else traceback.format_exception_only(error)[-1]
            if problem != self.problem:
                self._listener(Note(f"Still serving version {self.current.version}. {problem.strip()}"))
            self.problem = problem

    def _load(self) -> None:
        folder = self._folder
        if self.current and self.current.version == folder.version:
            self.problem = self._failed = None
            return
        # A fault may pass, as when memory is freed or a file is restored, but loading is too slow to try all the time.
        version, when = self._failed or (None, 0.0)
        if self._failed and version == folder.version and time.monotonic() - when < _SECONDS_BETWEEN_RETRIES:
            return
        history = folder.history()
        if not history.stages:
            raise InputError(f"{folder.path} has learned nothing yet. Run `askfirst learn` first.")
        loaded = SavedAnswerer(folder.version, history, current_model(folder, self._runtime, self._listener))
        # The first answer loads the label memory's encoder, which no request should wait for.
        questions = {task.question or "?" for task in history.tasks}
        loaded.answers([Query(Example(question, "Ready?", ("",)), with_weights=True) for question in questions])
        weakref.finalize(loaded, setattr, self, "_has_garbage", True)
        self.current, self.problem, self._failed = loaded, None, None
        self._listener(Note(f"Serving version {loaded.version}: {', '.join(task.name for task in history.tasks)}."))
