"""A model folder as the place that stages start from and are saved to."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from askfirst.answering.scoring import EvalSet
from askfirst.errors import DivergedError, InputError, RetentionError
from askfirst.events import Listener, Note
from askfirst.learning.eval_sets import EvalSets
from askfirst.learning.loop import Outcome, Start
from askfirst.lm.language_model import LanguageModel
from askfirst.records import History
from askfirst.records.describe import advice
from askfirst.records.relabel import taught_again
from askfirst.records.settings import fingerprint
from askfirst.store.folder import ModelFolder
from askfirst.store.unfinished import FolderCheckpointer
from askfirst.store.weights import save_weights
from askfirst.training.part import StagePlan


@dataclass(frozen=True)
class FolderStages:
    """The stage store of `learn`. `model` is the newest version of `folder`, whose lock the caller holds."""

    folder: ModelFolder
    model: LanguageModel
    eval_sets: EvalSets
    listener: Listener

    @contextmanager
    def open(self, plan: StagePlan) -> Iterator[Start]:
        folder, model, processes = self.folder, self.model, self.model.runtime.processes
        if model.has_weights:
            self._check_space()
        model.tasks = taught_again(model.tasks, plan.tasks)
        for task in plan.tasks:
            for note in advice(task, model.tasks):
                self.listener(Note(note))
        stages, arriving = folder.history().stages, {task.name: task for task in plan.tasks}
        eval_sets = []
        for old in list(model.tasks):
            if more := arriving.pop(old.name, None):
                marked, eval_set = self.eval_sets.extended(old, stages, more, self.listener)
                model.set_task(marked)
            else:
                eval_set = self.eval_sets.of(old, stages)
            eval_sets.append(eval_set)
        eval_sets += map(EvalSet.of, arriving.values())
        labels = [(task.renamed, task.retired) for task in model.tasks]
        key = fingerprint(plan.settings, folder.version, plan.digests, plan.name, labels)
        text = folder.unfinished_text if plan.settings.probes else None
        checkpointer = FolderCheckpointer(key, folder.unfinished, text, processes, self.listener)
        here = [stage for stage in stages if stage.passes and stage.hardware == str(model.runtime)]
        pace = here[-1].training_seconds / here[-1].passes if here and here[-1].tasks else None
        try:
            yield Start(model, eval_sets, folder.real_data(), folder.probes(), checkpointer, pace=pace)
        except (DivergedError, RetentionError):
            processes.on_main(folder.drop_unfinished)
            raise

    def save(self, plan: StagePlan, outcome: Outcome) -> bool:
        folder, model = self.folder, self.model
        history = History(settings=plan.settings, tasks=model.tasks, stages=[*folder.history().stages, outcome.record])
        real = folder.real_data() if plan.keeps_data else {}
        for task in plan.tasks if plan.keeps_data else ():
            if task.name not in plan.repeated or task.name not in real:
                real[task.name] = real.get(task.name, ()) + task.train
        commit = partial(folder.commit, history, partial(save_weights, model), outcome.probes, real)
        model.runtime.processes.on_main(commit)
        folder.refresh()
        self.eval_sets.learned(folder.history().stages, plan.tasks)
        return True

    def _check_space(self) -> None:
        path, needed = self.folder.path, sum(weight.nbytes for weight in self.model.backbone.trainable().values())
        if (free := shutil.disk_usage(path).free) < needed:
            raise InputError(
                f"The disk of {path} has {free / 1e6:,.0f} MB free, and a new version needs {needed / 1e6:,.0f} MB. "
                "Free some space, then run the same command again."
            )
