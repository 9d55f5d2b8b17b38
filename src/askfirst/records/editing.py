"""A model's records with a label or a task taken out, or with a task renamed."""

import json
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Self

from askfirst.errors import InputError, suggest
from askfirst.records import History, Probes, StageRecord, TaskRecord, tombstone
from askfirst.records.relabel import current_answer, relabel_all
from askfirst.tasks import Example

FORGOTTEN = "(forgotten)"
_BY_TASK = ("scores", "coverage", "weights_alone", "label_reports", "retention", "copied", "replay", "watched")


@dataclass(frozen=True)
class Edit:
    """A change of the records alone. `names` has each task that changes its name, or goes (None)."""

    stage: str
    tasks: list[TaskRecord]
    names: dict[str, str | None]
    labels: Collection[str] = ()
    """The labels that must be named nowhere any more."""

    @classmethod
    def renaming(cls, history: History, old: str, new: str) -> Self:
        if all(task.name != old for task in history.tasks) and any(old in task.all_labels for task in history.tasks):
            raise InputError(f"{old!r} is a label, not a task. Add --rename OLD=NEW to the next `learn`.")
        history.task(old)
        if not new.strip() or new != new.strip() or any(task.name == new for task in history.tasks):
            raise InputError(f"Cannot call a task {new!r}: that name is taken, or blank at an end. Choose another.")
        tasks = [task.model_copy(update={"name": new}) if task.name == old else task for task in history.tasks]
        return cls("(rename)", tasks, {old: new})

    @classmethod
    def forgetting_task(cls, history: History, name: str) -> Self:
        gone = history.task(name)
        if not (rest := [task for task in history.tasks if task is not gone]):
            raise InputError(f"{name} is this model's only task. To forget it, delete the folder.")
        # Its samples could otherwise come back as another task's.
        questions = gone.stored_questions.difference([""], *(task.stored_questions for task in rest))
        labels = {*gone.all_labels, *gone.renamed} - {label for task in rest for label in task.all_labels}
        marks, tasks = {*map(tombstone, questions), *gone.forgotten_questions}, []
        for slot, task in enumerate(rest):
            marked = _marked(task, labels if _ask_alike(task, gone) else (), gone.forgotten)
            asked = sorted(marks.union(task.forgotten_questions))
            tasks.append(marked.model_copy(update={"slot": slot, "forgotten_questions": asked}))
        return cls("(forget)", tasks, {name: None}, labels)

    @classmethod
    def forgetting_label(cls, history: History, label: str, only_in: str | None) -> Self:
        meant = history.tasks if only_in is None else [history.task(only_in)]
        owners = [task for task in meant if label in {*task.all_labels, *task.retired}]
        if not owners:
            known = [one for task in meant for one in task.all_labels]
            remedy = suggest(label, known) if known else "There is no closed set of labels; forget a whole --task."
            raise InputError(f"{only_in or 'This model'} has no label {label!r}. {remedy}")
        if last := next((task.name for task in owners if list(task.all_labels) == [label]), None):
            raise InputError(f"{label!r} is the only label of {last}. Forget the whole --task.")
        names = {label, *(old for task in owners for old, new in task.renamed.items() if new == label)}

        def changed(task: TaskRecord) -> TaskRecord:
            if task in owners:
                return _marked(_without(task, names), names)
            asks_the_same = any(_ask_alike(task, owner) for owner in owners)
            return _marked(task, names - task.all_labels.keys()) if asks_the_same else task

        tasks = list(map(changed, history.tasks))
        return cls("(forget)", tasks, {}, names - {one for task in tasks for one in task.all_labels})

    def name_of(self, task: str) -> str | None:
        return self.names.get(task, task)

    def of_stage(self, stage: StageRecord) -> StageRecord:
        changes: dict[str, Any] = {field: self._keyed(getattr(stage, field)) for field in _BY_TASK}
        changes["label_reports"] = {
            task: report for task, report in changes["label_reports"].items() if not self._names(report.model_dump())
        }
        changes["retention"] = {
            task: found.model_copy(update={"dead_labels": [one for one in found.dead_labels if one not in self.labels]})
            for task, found in changes["retention"].items()
        }
        changes["epoch_scores"] = list(map(self._keyed, stage.epoch_scores))
        if self.names.keys() & set(stage.tasks):
            kept = [
                (now, one) for task, one in zip(stage.tasks, stage.digests, strict=False) if (now := self.name_of(task))
            ]
            tasks = [now for now, _ in kept]
            changes |= {"task": "+".join(tasks) or FORGOTTEN, "tasks": tasks, "digests": [one for _, one in kept]}
            changes |= {"request": None} | ({} if tasks else {"checksums": {}})
        return stage.model_copy(update=changes)

    def of_probes(self, probes: Probes) -> Probes:
        """The probes that neither give a forgotten label nor spell it."""
        known = {task.name: task for task in self.tasks}
        return {
            task: [one for one in own if current_answer(one.answer, known[task]) and not self._spells(one.model_dump())]
            for task, own in self._keyed(probes).items()
        }

    def of_examples(self, real: dict[str, tuple[Example, ...]]) -> dict[str, tuple[Example, ...]]:
        known = {task.name: task for task in self.tasks}
        return {task: relabel_all(own, known[task]) for task, own in self._keyed(real).items()}

    def _keyed(self, by_task: dict[str, Any]) -> dict[str, Any]:
        return {now: value for task, value in by_task.items() if (now := self.name_of(task))}

    def _names(self, content: object) -> bool:
        return any(json.dumps(label) in json.dumps(content) for label in self.labels)

    def _spells(self, fields: dict[str, str]) -> bool:
        return any(spells(f"{fields['context']}\n{fields['answer']}", label) for label in self.labels)


def spells(text: str, label: str) -> bool:
    """Whether the label stands in the text, and not merely inside a longer word."""
    return bool(re.search(rf"(?<!\w){re.escape(label)}(?!\w)", text))


def _ask_alike(first: TaskRecord, second: TaskRecord) -> bool:
    return bool(first.stored_questions & second.stored_questions)


def _marked(task: TaskRecord, texts: Iterable[str], marks: Iterable[str] = ()) -> TaskRecord:
    return task.model_copy(update={"forgotten": sorted({*task.forgotten, *marks, *map(tombstone, texts)})})


def _without(task: TaskRecord, names: Collection[str]) -> TaskRecord:
    counts = {
        one: {k: v for k, v in getattr(task, one).items() if k not in names}
        for one in ("labels", "set_labels", "renamed")
    }
    lists = {one: [label for label in getattr(task, one) if label not in names] for one in ("retired", "untaught")}
    return task.model_copy(update=counts | lists)
