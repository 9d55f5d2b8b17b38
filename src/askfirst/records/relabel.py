"""Labels that are renamed or retired as the months go by."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from askfirst.data import Example, Task, labels_in, set_text
from askfirst.data.kinds import one_label_each
from askfirst.data.kinds.labels import known_spelling, one_spelling
from askfirst.data.kinds.records import record_in, record_text
from askfirst.errors import InputError, suggest
from askfirst.records import LOOSE, TaskRecord, loose_tombstone, tombstone, tombstones_of


def current_label(label: str, task: TaskRecord) -> str | None:
    """The name that a label has now, or None if it was retired or forgotten."""
    label = known_spelling(
        label, lambda one: one in task.all_labels or one in (*task.renamed, *task.retired) or task.has_forgotten(one)
    )
    label = task.renamed.get(label, label)
    if task.renamed_unspelt and label not in task.all_labels:
        label = task.renamed_unspelt.get(tombstone(label), label)
    return None if label in task.retired or task.has_forgotten(label) else label


def current_answer(answer: str, task: TaskRecord) -> str | None:
    """The answer under today's labels. A set loses a retired label, and a single retired label leaves None."""
    if task.answer_kind == "set":
        return set_text(now for label in labels_in(answer) if (now := current_label(label, task)))
    if task.answer_kind == "record":
        return _under_current_fields(answer, task)
    return current_label(answer, task)


def _under_current_fields(answer: str, task: TaskRecord) -> str:
    if not task.changed_labels or not isinstance(record := record_in(answer), dict):
        return answer
    found: dict[str, Any] = {}
    for name, value in record.items():
        if now := current_label(name, task):
            both = [one for own in (found.get(now), value) for one in (own if isinstance(own, list) else [own]) if one]
            found[now] = both if found.get(now) and value else found.get(now) or value
    return record_text(found)


def relabel(example: Example, task: TaskRecord) -> Example | None:
    answers = tuple(label for answer in example.answers if (label := current_answer(answer, task)) is not None)
    return replace(example, answers=answers) if answers and not task.has_forgotten_question(example.question) else None


def relabel_all(examples: Sequence[Example], task: TaskRecord) -> tuple[Example, ...]:
    if not task.alters_examples:
        return tuple(examples)
    return tuple(kept for example in examples if (kept := relabel(example, task)))


def relabel_task(task: Task, record: TaskRecord) -> Task:
    """A task's data under today's labels."""
    if not record.alters_examples:
        return task
    return replace(task, train=relabel_all(task.train, record), test=relabel_all(task.test, record))


def respelled(task: Task, record: TaskRecord) -> tuple[Task, dict[str, str]]:
    """The task with one spelling for labels that differ only in case, as scores take them, and what was changed."""
    given = Counter(row.answer for row in one_label_each(task.train, task.answer_kind))
    known = [*record.all_labels, *record.renamed, *record.retired]
    if not (task.all_labels or record.all_labels) or not (changes := one_spelling(given, known)):
        return task, {}

    def spelled(answer: str) -> str:
        is_set = task.answer_kind == "set"
        return set_text(changes.get(one, one) for one in labels_in(answer)) if is_set else changes.get(answer, answer)

    train, test = (
        tuple(replace(row, answers=tuple(map(spelled, row.answers))) for row in own) for own in (task.train, task.test)
    )
    return replace(task, train=train, test=test), changes


def forgotten_for(question: str | None, known: Sequence[TaskRecord]) -> list[str]:
    """The tombstones that a new task takes over: of labels that every task of its question has forgotten."""
    marks = [set(task.forgotten) for task in known if question in task.stored_questions and task.all_labels]
    return sorted(mark for mark in set.intersection(*marks) if mark.startswith(LOOSE)) if marks else []


def taught_again(known: Sequence[TaskRecord], arriving: Sequence[Task]) -> list[TaskRecord]:
    """The records without the tombstones of other tasks' questions and labels that real rows now bring back."""
    if not any(task.forgotten_questions or task.forgotten_answers for task in known):
        return list(known)
    asked = {example.question for task in arriving for example in task.train}
    questions = {mark for question in asked for mark in tombstones_of(question)}

    def lifted(record: TaskRecord) -> TaskRecord:
        given = {example.answer for task in arriving if task.name == record.name for example in task.train}
        labels = {label for answer in given for label in (answer, *labels_in(answer))}
        answers = {*map(tombstone, labels), *map(loose_tombstone, labels)}
        return record.model_copy(
            update={
                "forgotten_questions": [mark for mark in record.forgotten_questions if mark not in questions],
                "forgotten_answers": [mark for mark in record.forgotten_answers if mark not in answers],
            }
        )

    return list(map(lifted, known))


def change_labels(
    tasks: Sequence[TaskRecord], learning: Collection[str], rename: Mapping[str, str], retire: Collection[str]
) -> list[TaskRecord]:
    """Apply each change to the task being extended if that has the label, or else to the one task that has it."""
    for label in [*rename, *retire]:
        if label in rename.values() or (label in rename and label in retire):
            raise InputError(f"The label {label!r} is in two changes at once. Make them in separate stages.")
    changed = {task.name: task for task in tasks}
    for old, new in [*rename.items(), *((label, None) for label in retire)]:
        owners = [task for task in changed.values() if old in task.all_labels]
        owners = [task for task in owners if task.name in learning] or owners
        if len(owners) > 1:
            names = " and ".join(task.name for task in owners)
            raise InputError(f"Both {names} have the label {old!r}. Change it while extending one of them with --name.")
        if owners:
            changed[owners[0].name] = _change(owners[0], old, new)
        # A script that is run again finds its changes already made.
        elif not any(current_label(old, task) == new != old for task in tasks):
            labels = [label for task in tasks for label in task.all_labels]
            remedy = suggest(old, labels) if labels else "No task so far has a closed set of labels."
            raise InputError(f"No learned task has the label {old!r}. {remedy}")
    return list(changed.values())


def reused_names(tasks: Sequence[TaskRecord], rename: Mapping[str, str]) -> Iterator[str]:
    """A warning for each label that takes a name which another label has had."""
    for task, (old, new) in product(tasks, rename.items()):
        if old in task.all_labels and (other := task.renamed.get(new, old)) != old:
            yield (
                f"In {task.name}, {new!r} once meant {other!r}. Test rows and probes from that time will be read with "
                "its new meaning, so its score and retention may seem lower than they are. Another name avoids that."
            )


def _change(task: TaskRecord, old: str, new: str | None) -> TaskRecord:
    labels, forms = Counter(task.all_labels), task.field_forms
    if new in forms and {forms[old].kind, forms[new].kind} != {"copied"}:
        raise InputError(f"Only fields that are copied from the text can merge, and {new!r} is taken. Choose another.")
    if task.set_labels and new and labels_in(new) != [new]:
        raise InputError(f"{new!r} cannot be a label in a set, which semicolons divide. Choose another name.")
    count = labels.pop(old)
    untaught = [label for label in task.untaught if label != old]
    if new is None and not labels:
        raise InputError(f"{old!r} is the last label of {task.name}. Retire it after its new ones are learned.")
    if new is None:
        return task.with_labels(labels, retired=[*task.retired, old], untaught=untaught)
    untaught += [new] if old in task.untaught and new not in labels else []
    labels[new] += count
    renamed = {was: new if now == old else now for was, now in task.renamed.items() if was != new} | {old: new}
    retired = [label for label in task.retired if label != new]
    forgotten = [mark for mark in task.forgotten if mark not in (tombstone(new), loose_tombstone(new))]
    unspelt = {was: new if now == old else now for was, now in task.renamed_unspelt.items() if was != tombstone(new)}
    changes = {"renamed": renamed, "retired": retired, "forgotten": forgotten, "untaught": untaught}
    return task.with_labels(labels, renamed_unspelt=unspelt, field_forms=forms and {new: forms[old]} | forms, **changes)
