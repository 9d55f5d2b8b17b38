"""A model folder as the place that stages start from and are saved to."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from askfirst.answering.model import Model
from askfirst.answering.scoring import EvalSet
from askfirst.data import Example, Task
from askfirst.errors import InputError
from askfirst.events import Note
from askfirst.learning.eval_sets import trained_on
from askfirst.learning.guard import Tested
from askfirst.learning.loop import Outcome, Start
from askfirst.learning.splitting import Splits
from askfirst.learning.workspace import Workspace
from askfirst.records.describe import advice
from askfirst.records.relabel import taught_again
from askfirst.records.settings import fingerprint
from askfirst.training.part import StagePlan

if TYPE_CHECKING:
    from askfirst.lm.language_model import LanguageModel


@dataclass(frozen=True)
class FolderStages:
    """The stage store of `learn`. `model` is the newest version in the workspace, whose lock the caller holds."""

    workspace: Workspace
    model: Model
    splits: Splits = field(default_factory=Splits)
    _spent: dict[str, set[Example]] = field(default_factory=dict)
    """The arriving tasks' own test rows that are, or were, trained on."""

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
        stages, splits = folder.history().stages, self.splits.at(plan)
        splits.drop_from(model)
        for task in plan.tasks:
            self._spent[task.name] = spent = trained_on(task, model)
            if spent:
                listener(Note(f"Test rows of {task.name} that are trained on, and so not scored: {len(spent):,}."))
        arriving, eval_sets, tested = {task.name: task for task in self._unspent(plan)}, [], {}
        for old in list(model.tasks):
            if more := arriving.pop(old.name, None):
                marked, eval_set, rows = finder.extended(old, stages, more, partial(splits.outdates, old), listener)
                model.set_task(marked)
            else:
                rows = len((eval_set := finder.of(old, stages)).examples)
            eval_sets.append(eval_set)
            if (before := stages[-1].scores.get(old.name)) is not None:
                tested[old.name] = Tested(before, rows)
        eval_sets += map(EvalSet.of, arriving.values())
        labels = [(task.renamed, task.retired) for task in model.tasks]
        # A sharded model may have the tokens of tasks that are still to come.
        tokens = len(model.weights.tokenizer) if model.weights else 0
        key = fingerprint(plan.settings, folder.version, plan.digests, plan.name, labels, splits.labels, tokens)
        here = [stage for stage in stages if stage.passes and stage.hardware == str(model.runtime)]
        pass_seconds = here[-1].training_seconds / here[-1].passes if here and here[-1].tasks else None
        with self.workspace.unfinished(key, plan.settings) as checkpointer:
            real, probes = splits.standing(folder.real_data(), model), splits.standing(folder.probes(), model)
            yield Start(model, eval_sets, real, probes, checkpointer, pass_seconds=pass_seconds, tested=tested)

    def save(self, plan: StagePlan, outcome: Outcome) -> bool:
        folder, finder, model, splits = (
            self.workspace.folder,
            self.workspace.eval_sets,
            self.model,
            self.splits.at(plan),
        )
        kept = splits.standing(folder.real_data(), model) if plan.keeps_data else {}
        real = {name: tuple(rows) for name, rows in kept.items()}
        for task in plan.tasks:
            model.set_task(finder.without(model.task(task.name), self._spent[task.name]))
        for task in plan.tasks if plan.keeps_data else ():
            if task.name not in plan.repeated or task.name not in real:
                real[task.name] = real.get(task.name, ()) + task.train
        self.workspace.commit(self.model, [*folder.history().stages, outcome.record], outcome.probes, real)
        for task in self._unspent(plan):
            finder.learned(folder.history().stages, task, partial(splits.outdates, model.task(task.name)))
        return True

    def _unspent(self, plan: StagePlan) -> list[Task]:
        return [
            replace(task, test=tuple(row for row in task.test if row not in spent)) if spent else task
            for task in plan.tasks
            for spent in [self._spent[task.name]]
        ]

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
