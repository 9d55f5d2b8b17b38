"""A model's records with a label or a task taken out, or with either renamed."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import regex

from askfirst.data import Example
from askfirst.data.words import words
from askfirst.errors import InputError, suggest
from askfirst.records import History, Probe, Probes, StageRecord, TaskRecord, loose_tombstone, plainly, tombstone
from askfirst.records.relabel import change_labels, relabel, relabel_all

FORGET, FORGOTTEN, _RENAME = "(forget)", "(forgotten)", "(rename)"
_JOINTS = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})|(?<=\p{L})(?=\d)|(?<=\d)(?=\p{L})")
_BY_TASK = (
    *("scores", "coverage", "weights_alone", "label_reports", "watched"),
    *("retention", "memory_retention", "copied", "replay"),
)


@dataclass(frozen=True)
class Edit:
    """A change of the records alone. `names` has each task that changes its name, or goes (None)."""

    stage: str
    tasks: list[TaskRecord]
    names: dict[str, str | None] = field(default_factory=dict)
    labels: Collection[str] = ()
    """The labels that no task has any more, which scores and probes must not name."""
    forgot: Collection[str] = ()
    """The tombstones by which a later purge knows what this took out."""

    @classmethod
    def renaming(cls, history: History, old: str, new: str) -> Self:
        if all(task.name != old for task in history.tasks) and any(old in task.all_labels for task in history.tasks):
            raise InputError(f"{old!r} is a label, not a task. Add --label.")
        history.task(old)
        if not new.strip() or new != new.strip() or any(task.name == new for task in history.tasks):
            raise InputError(f"Cannot call a task {new!r}: that name is taken, or blank at an end. Choose another.")
        tasks = [task.model_copy(update={"name": new}) if task.name == old else task for task in history.tasks]
        return cls(_RENAME, tasks, {old: new})

    @classmethod
    def renaming_label(cls, history: History, old: str, new: str, only_in: str | None) -> Self:
        """A label under a new name, or merged into one that its task has."""
        meant = history.tasks if only_in is None else [history.task(only_in)]
        if not (owners := [task for task in meant if old in task.all_labels]):
            now = next((task.renamed[old] for task in meant if old in task.renamed), None)
            remedy = f"It is now called {now!r}." if now else suggest(old, sorted(_labels_of(meant)))
            remedy = remedy if _labels_of(meant) else "There is no closed set of labels."
            raise InputError(f"{only_in or 'This model'} has no label {old!r}. {remedy}")
        if not new or new != " ".join(new.split()) or new == old:
            raise InputError(f"Cannot call the label {new!r}: that is its name, or has stray spaces. Choose another.")
        for task in owners:
            # Nothing is trained here, so the weights would go on writing the name with its former meaning.
            if task.renamed.get(new, old) != old or new in task.retired or task.has_forgotten(new):
                raise InputError(f"In {task.name}, {new!r} was once another label's name. Choose another.")
            if len(task.all_labels) == 2 and new in task.all_labels and task.labels:
                raise InputError(f"That would leave {task.name} one label. Forget the whole --task.")
        renamed = (change_labels([task], (), {old: new}, ())[0] if task in owners else task for task in history.tasks)
        return cls(_RENAME, list(renamed))

    @classmethod
    def forgetting_task(cls, history: History, name: str) -> Self:
        gone = history.task(name)
        if not (rest := [task for task in history.tasks if task is not gone]):
            raise InputError(f"{name} is this model's only task. To forget it, delete the folder.")
        # Its samples could otherwise come back as another task's.
        kept = {plainly(question) for task in rest for question in task.stored_questions}
        questions = {*map(tombstone, set(map(plainly, gone.stored_questions)) - kept - {""}), *gone.forgotten_questions}
        labels = {*gone.all_labels, *gone.renamed, *gone.retired}
        answers = {*map(tombstone, labels), *gone.renamed_unspelt, *gone.forgotten, *gone.forgotten_answers}
        tasks = []
        for slot, task in enumerate(rest):
            task = _marked(task, "forgotten_answers", answers if _shares_labels(task, gone) else ())
            tasks.append(_marked(task, "forgotten_questions", questions).model_copy(update={"slot": slot}))
        return cls(
            FORGET, tasks, {name: None}, labels - _labels_of(rest), {task_tombstone(name), *map(tombstone, labels)}
        )

    @classmethod
    def forgetting_label(cls, history: History, label: str, only_in: str | None) -> Self:
        meant = history.tasks if only_in is None else [history.task(only_in)]
        if not (owners := [task for task in meant if label in {*task.all_labels, *task.retired}]):
            raise InputError(f"{only_in or 'This model'} has no label {label!r}. {_instead_of(label, meant)}")
        if last := next((task.name for task in owners if list(task.all_labels) == [label]), None):
            raise InputError(f"{label!r} is the only label of {last}. Forget the whole --task.")

        def changed(task: TaskRecord) -> TaskRecord:
            if task in owners:
                return _without(task, label)
            alike = [owner for owner in owners if _shares_labels(task, owner)]
            marks = {mark for owner in alike for mark in _marks_of(names_of(label, owner))}
            # Its weights may give the label, but its own rows are left out only if it was meant too.
            return _marked(task, "forgotten_answers" if only_in else "forgotten", marks)

        tasks, names = list(map(changed, history.tasks)), {name for one in owners for name in names_of(label, one)}
        return cls(FORGET, tasks, labels=names - _labels_of(tasks), forgot=set(map(tombstone, names)))

    def name_of(self, task: str) -> str | None:
        return self.names.get(task, task)

    def of_stage(self, stage: StageRecord) -> StageRecord:
        changes: dict[str, Any] = {name: self._keyed(getattr(stage, name)) for name in _BY_TASK}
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
            task: [one for one in own if relabel(_as_example(one), known[task]) and not self._spells(one, known[task])]
            for task, own in self._keyed(probes).items()
        }

    def of_examples(self, real: dict[str, tuple[Example, ...]]) -> dict[str, tuple[Example, ...]]:
        known = {task.name: task for task in self.tasks}
        return {task: relabel_all(own, known[task]) for task, own in self._keyed(real).items()}

    def _keyed(self, by_task: dict[str, Any]) -> dict[str, Any]:
        return {now: value for task, value in by_task.items() if (now := self.name_of(task))}

    def _names(self, content: object) -> bool:
        return any(json.dumps(label) in json.dumps(content) for label in self.labels)

    def _spells(self, probe: Probe, task: TaskRecord) -> bool:
        """To an unrelated task, a label such as `other` is only a word."""
        own = filter(task.has_forgotten, self.labels)
        return any(spells(f"{probe.context}\n{probe.answer}", label) for label in own)


def _as_example(probe: Probe) -> Example:
    return Example(probe.question, probe.context, (probe.answer,))


def task_tombstone(name: str) -> str:
    return tombstone(f"{FORGET} {name}")


def spells(text: str, name: str) -> bool:
    """Whether the name's words stand in the text, in any case, as "Acme Ltd" does in `AcmeLtd_2024.csv`."""
    whole, wanted = (f" {' '.join(words(_JOINTS.sub(' ', one)))} " for one in (text, name))
    return wanted in whole or wanted.replace(" ", "") in whole.split()


def _instead_of(label: str, tasks: Sequence[TaskRecord]) -> str:
    if now := next((task.renamed[label] for task in tasks if label in task.renamed), None):
        return f"It is now called {now!r}; forget that."
    if any(tombstone(label) in task.forgotten for task in tasks):
        return "It is forgotten already, and --purge would delete the older versions too."
    known = sorted(_labels_of(tasks))
    return suggest(label, known) if known else "There is no closed set of labels; forget a whole --task."


def _labels_of(tasks: Iterable[TaskRecord]) -> set[str]:
    return {label for task in tasks for label in task.all_labels}


def names_of(label: str, task: TaskRecord) -> set[str]:
    return {label, *(old for old, new in task.renamed.items() if new == label)}


def _marks_of(names: Collection[str]) -> set[str]:
    return {*map(tombstone, names), *map(loose_tombstone, names)}


def _shares_labels(task: TaskRecord, other: TaskRecord) -> bool:
    """Whether `task` answers with labels, and could be given those of the `other`, which asks the same."""
    return bool(task.all_labels and task.stored_questions & other.stored_questions)


def _marked(task: TaskRecord, kind: str, marks: Iterable[str]) -> TaskRecord:
    """The task with more tombstones of a `kind`, but none of a name that it uses itself."""
    own = {*_marks_of([*task.all_labels, *task.renamed]), *task.renamed_unspelt}
    return task.model_copy(update={kind: sorted({*getattr(task, kind), *marks} - own)})


def _without(task: TaskRecord, label: str) -> TaskRecord:
    names, changes = names_of(label, task), dict[str, Any]()
    marks = {*_marks_of(names), *(mark for mark, now in task.renamed_unspelt.items() if now == label)}
    for one in ("renamed", "renamed_unspelt"):
        changes[one] = {key: value for key, value in getattr(task, one).items() if key not in names | marks}
    for one in ("retired", "untaught"):
        changes[one] = [name for name in getattr(task, one) if name not in names]
    left = {name: count for name, count in task.all_labels.items() if name not in names}
    return _marked(task.with_labels(left, **changes), "forgotten", marks)
