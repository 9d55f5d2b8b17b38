"""Splitting a label: its old rows mix the new labels, so only the rows of the file that divides it may teach it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from askfirst.answering.model import Model
from askfirst.data import Example, labels_in
from askfirst.data.kinds import one_label_each
from askfirst.errors import InputError, suggest
from askfirst.records import Probe, TaskRecord
from askfirst.records.relabel import current_label
from askfirst.training.part import StagePlan

_Row = TypeVar("_Row", Example, Probe)


@dataclass(frozen=True)
class Splits:
    """Each task's `labels` that the first file of a call divides."""

    labels: dict[str, list[str]] = field(default_factory=dict)

    def at(self, plan: StagePlan) -> "Splits":
        return self if _is_first(plan) else Splits()

    def outdates(self, task: TaskRecord, row: Example | Probe) -> bool:
        if not (split := self.labels.get(task.name)):
            return False
        given = labels_in(row.answer) if task.set_labels else [row.answer]
        return any(current_label(label, task) in split for label in given)

    def standing(self, rows: Mapping[str, Sequence[_Row]], model: Model) -> dict[str, list[_Row]]:
        return {name: [row for row in own if not self.outdates(model.task(name), row)] for name, own in rows.items()}

    def drop_from(self, model: Model) -> None:
        for name, split in self.labels.items():
            counts = (task := model.task(name)).all_labels | dict.fromkeys(split, 0)
            model.set_task(task.with_labels(counts))
            if model.memory:
                model.memory.follow(model.tasks)
                model.memory.drop(name, split)


def splits_of(labels: Collection[str], plan: StagePlan, known: Sequence[TaskRecord]) -> Splits:
    """Where the `labels` are. A call that goes on after an interruption has split them already."""
    found, arriving = dict[str, list[str]](), {task.name: task for task in plan.tasks}
    for label in labels if _is_first(plan) else ():
        if not (owners := [task for task in known if label in task.all_labels]):
            others = [one for task in known for one in task.all_labels]
            remedy = suggest(label, others) if others else "Leave out --split."
            raise InputError(f"No learned task has the label {label!r}. {remedy}")
        if not (meant := [arriving[task.name] for task in owners if task.name in arriving]):
            raise InputError(f"{label!r} is a label of {owners[0].name}. To split it, give --name {owners[0].name}.")
        for task in meant:
            if task.answer_kind == "record":
                raise InputError(f"{label!r} is a field, which cannot be split. Give --retire, and new fields.")
            if task.name in plan.repeated:
                raise InputError(f"This data was learned before, so it cannot split {label!r}. Give relabelled rows.")
            if all(row.answer != label for row in one_label_each(task.train, task.answer_kind)):
                raise InputError(f"No training row here has the label {label!r}. If no half keeps it, give --retire.")
            found.setdefault(task.name, []).append(label)
    return Splits(found)


def _is_first(plan: StagePlan) -> bool:
    return plan.request is not None and plan.request[1] == 1
