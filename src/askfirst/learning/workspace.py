"""A model folder while a program has it open, and the one way in: every change becomes a version here."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from askfirst.answering.answerer import SavedAnswerer
from askfirst.answering.model import Model
from askfirst.answering.scoring import Evaluation
from askfirst.errors import DivergedError, RetentionError
from askfirst.events import Listener
from askfirst.learning.eval_sets import EvalSets
from askfirst.lm.engine.hardware import Runtime
from askfirst.records import History, Probes, StageRecord, TrainingRecord
from askfirst.records.settings import Settings
from askfirst.store.folder import ModelFolder, RealData
from askfirst.store.models import current_model, memory_alone, save_model, sharded_tensors
from askfirst.store.unfinished import FolderCheckpointer


@dataclass
class Workspace:
    """The model is held once: as the last change left it, with its version, or prepared for answering."""

    folder: ModelFolder
    runtime: Runtime
    listener: Listener
    eval_sets: EvalSets
    _changed: tuple[str | None, Model] | None = None
    _answerer: SavedAnswerer | None = None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder for a change."""
        with ExitStack() as lock:
            self.runtime.processes.on_main(lambda: lock.enter_context(self.folder.locked()))
            self.folder.refresh()
            yield

    def take_model(self, runtime: Runtime | None = None) -> Model:
        """The current version, for the caller to change in place. Until it is `put_back`, it cannot be trusted."""
        changed, self._changed, self._answerer = self._changed, None, None
        if changed and changed[0] == self.folder.version and runtime in (None, self.runtime):
            return changed[1]
        del changed
        return current_model(self.folder, runtime or self.runtime, self.listener)

    def put_back(self, model: Model) -> None:
        self._changed = (self.folder.version, model) if model.runtime == self.runtime else None

    def answerer(self, *, whole: bool = True) -> SavedAnswerer:
        """The newest version. Unless it must be `whole`, weights that are not yet loaded may be left out."""

        def newest() -> SavedAnswerer:
            held, folder = self._answerer, self.folder
            if held is None or held.version != folder.version or (whole and not held.is_whole):
                self._answerer = held = None
                model = None if whole or self._changed else memory_alone(folder, self.runtime)
                self._answerer = held = SavedAnswerer(folder.version, folder.history(), model or self.take_model())
            return held

        return self.folder.read(newest)

    @contextmanager
    def unfinished(self, key: str, settings: Settings) -> Iterator[FolderCheckpointer]:
        """Keep the work of the stage that `key` stands for, unless it ends in a way that resuming would repeat."""
        folder, processes = self.folder, self.runtime.processes
        text = folder.unfinished_text if settings.probes else None
        try:
            yield FolderCheckpointer(key, folder.unfinished, text, processes, self.listener)
        except (DivergedError, RetentionError) as error:
            # The user may yet override the guard, and would then want the weights that it refused.
            wanted = isinstance(error, RetentionError) and any(folder.unfinished.glob("*.safetensors"))
            processes.on_main(lambda: None if wanted else folder.drop_unfinished())
            raise

    def commit(
        self, model: Model, stages: Sequence[StageRecord], probes: Probes, real: RealData, *, alone: bool = False
    ) -> None:
        """Save the model, after these `stages`, as the locked folder's new version. It may have to stand `alone`."""
        history = History(settings=model.settings, tasks=model.tasks, stages=list(stages))
        sharded = sharded_tensors(model)
        save = partial(save_model, model, shared=self.folder.shared, sharded=sharded)
        commit = partial(self.folder.commit, history, save, probes, real, alone=alone)
        self.runtime.processes.on_main(commit, sharded.wholes if sharded else ())
        self.folder.refresh()


def stage_record(facts: TrainingRecord, model: Model, scored: Evaluation, **more: Any) -> StageRecord:
    """The record of a stage of any kind that left the model so, with whatever `more` is known of it."""
    return StageRecord(
        **dict(facts) | more,
        settings=model.settings,
        scores=scored.scores,
        coverage=scored.coverage,
        weights_alone=scored.weights_alone,
        label_reports=scored.label_reports,
    )
