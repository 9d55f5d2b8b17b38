"""A model folder as the place that stages start from and are saved to."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from askfirst.answering.model import Model
from askfirst.answering.scoring import EvalSet
from askfirst.errors import InputError
from askfirst.events import Note
from askfirst.learning.loop import Outcome, Start
from askfirst.learning.workspace import Workspace
from askfirst.lm.language_model import LanguageModel
from askfirst.records.describe import advice
from askfirst.records.relabel import taught_again
from askfirst.records.settings import fingerprint
from askfirst.training.part import StagePlan


@dataclass(frozen=True)
class FolderStages:
    """The stage store of `learn`. `model` is the newest version in the workspace, whose lock the caller holds."""

    workspace: Workspace
    model: Model

    @contextmanager
    def open(self, plan: StagePlan) -> Iterator[Start]:
        folder, model, listener, finder = (
            self.workspace.folder,
            self.model,
            self.workspace.listener,
            self.workspace.eval_sets,
        )
        if model.weights:
            self._check_space(model.weights)
        model.revise_tasks(taught_again(model.tasks, plan.tasks))
        for task in plan.tasks:
            for note in advice(task, model.tasks):
                listener(Note(note))
        stages, arriving = folder.history().stages, {task.name: task for task in plan.tasks}
        eval_sets = []
        for old in list(model.tasks):
            if more := arriving.pop(old.name, None):
                marked, eval_set = finder.extended(old, stages, more, listener)
                model.set_task(marked)
            else:
                eval_set = finder.of(old, stages)
            eval_sets.append(eval_set)
        eval_sets += map(EvalSet.of, arriving.values())
        labels = [(task.renamed, task.retired) for task in model.tasks]
        key = fingerprint(plan.settings, folder.version, plan.digests, plan.name, labels)
        here = [stage for stage in stages if stage.passes and stage.hardware == str(model.runtime)]
        pass_seconds = here[-1].training_seconds / here[-1].passes if here and here[-1].tasks else None
        with self.workspace.unfinished(key, plan.settings) as checkpointer:
            yield Start(model, eval_sets, folder.real_data(), folder.probes(), checkpointer, pass_seconds=pass_seconds)

    def save(self, plan: StagePlan, outcome: Outcome) -> bool:
        folder = self.workspace.folder
        real = folder.real_data() if plan.keeps_data else {}
        for task in plan.tasks if plan.keeps_data else ():
            if task.name not in plan.repeated or task.name not in real:
                real[task.name] = real.get(task.name, ()) + task.train
        self.workspace.commit(self.model, [*folder.history().stages, outcome.record], outcome.probes, real)
        self.workspace.eval_sets.learned(folder.history().stages, plan.tasks)
        return True

    def _check_space(self, weights: LanguageModel) -> None:
        path, needed = (
            self.workspace.folder.path,
            sum(weight.nbytes for weight in weights.backbone.trainable().values()),
        )
        if (free := shutil.disk_usage(path).free) < needed:
            raise InputError(
                f"The disk of {path} has {free / 1e6:,.0f} MB free, and a new version needs {needed / 1e6:,.0f} MB. "
                "Free some space, then run the same command again."
            )
