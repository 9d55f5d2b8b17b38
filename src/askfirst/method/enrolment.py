"""What is noted about a task before it is learned, and what the user should know about it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from askfirst.errors import InputError
from askfirst.method.layout import Encoded
from askfirst.method.relabel import current_label
from askfirst.method.student import Student
from askfirst.records import TaskRecord, TestData
from askfirst.tasks import Task, any_question_copies, could_be_new_labels, near_duplicate_labels

_COMMON_SHARE, _COMMON_CONTEXTS = 0.05, 8


def describe(student: Student, task: Task, encoded: Sequence[Encoded], generative: bool) -> TaskRecord:
    """The task's record, merged with the one it has if this is more data for a known task."""
    settings, known = student.settings, student.history.tasks
    longest = max(len(e.question) + len(e.context) + len(e.answer) for e in encoded) + student.layout.overhead
    new = TaskRecord(
        name=task.name,
        slot=len(known),
        question=task.question,
        questions={} if task.question is not None else _common_questions(task),
        labels=task.labels,
        metric=task.metric,
        benchmark=task.is_benchmark,
        examples=len(task.train),
        generative=generative,
        longest_example=longest,
        longest_answer=max(len(example.answer) for example in encoded),
        tests=[TestData(source=task.source, limit=settings.test_limit, seed=settings.seed)] if task.source else [],
    )
    old = next((record for record in known if record.name == task.name), None)
    if old is None:
        return new
    fixed = _keeps_question(old, task)
    return old.model_copy(
        update={
            "question": old.question if fixed else None,
            "questions": {} if fixed else _more_questions(old, task),
            "labels": {} if _ends_labels(old, task) else dict(Counter(old.labels) + _labels_added(old, task)),
            "examples": old.examples + new.examples,
            "generative": generative,
            "longest_example": max(old.longest_example, new.longest_example),
            "longest_answer": max(old.longest_answer, new.longest_answer),
            "tests": [*(test for test in old.tests if test.source != task.source), *new.tests],
        }
    )


def check_extension(task: Task, known: Sequence[TaskRecord]) -> None:
    """Refuse more data for a known task if it is plainly another task's."""
    for old in (record for record in known if record.name == task.name):
        if old.question and task.question and task.question != old.question:
            raise InputError(
                f"{old.name} asks {old.question!r}, but this data asks {task.question!r}. "
                "Use the same --question to extend it, or another --name for a new task."
            )
        new = _new_labels(old, task)
        if old.labels and _keeps_question(old, task) and not could_be_new_labels(new, len(task.train)):
            raise InputError(
                f"{old.name} answers with labels, but this data has {len(new)} new answers that do not look like "
                "labels and would be stored as such. Check --answer-column, or use another --name for a new task."
            )


def advice(task: Task, known: Sequence[TaskRecord]) -> Iterator[str]:
    is_new = all(old.name != task.name for old in known)
    for old in known:
        if old.name == task.name and _ends_labels(old, task):
            yield f"{task.name} now has a question whose answers are not labels, so it no longer keeps a list of them."
        elif old.name == task.name and old.labels:
            if new := list(_new_labels(old, task)):
                yield f"{task.name} has new labels: {', '.join(new)}."
            for label, near in near_duplicate_labels(new, list(old.labels)):
                yield f"{label!r} looks like the old label {near!r}. If they are one, use --rename '{near}={label}'."
        elif is_new and task.question is not None and old.question == task.question:
            yield (
                f"{task.name} asks the same question as {old.name}, so the model must tell them apart by their texts "
                f"alone and may answer one with the other's labels. If they are one task, use --name {old.name}; "
                "if not, give this one its own --question."
            )


def _common_questions(task: Task) -> dict[str, int]:
    """Questions are stored, so only those count that are asked of too many texts to belong to any one."""
    asked = Counter(example.question for example in task.train)
    return {
        question: count
        for question, count in asked.most_common()
        if count >= _COMMON_SHARE * len(task.train)
        and len({example.context for example in task.train if example.question == question}) >= _COMMON_CONTEXTS
    }


def _more_questions(old: TaskRecord, task: Task) -> dict[str, int]:
    stored = Counter(old.questions if old.question is None else {old.question: old.examples})
    wanted = {*stored, *_common_questions(task)}
    return dict(stored + Counter(example.question for example in task.train if example.question in wanted))


def _keeps_question(old: TaskRecord, task: Task) -> bool:
    return all(example.question == old.question for example in task.train)


def _new_labels(old: TaskRecord, task: Task) -> Counter[str]:
    return Counter({label: count for label, count in _labels_added(old, task).items() if label not in old.labels})


def _ends_labels(old: TaskRecord, task: Task) -> bool:
    """A stream of several questions takes each chunk as it comes, but must not store free answers as labels."""
    if not old.labels or _keeps_question(old, task):
        return False
    unasked = [example for example in task.train if example.question not in {old.question, *old.questions}]
    unheard = [example for example in unasked if example.answer not in old.labels]
    return not could_be_new_labels(_new_labels(old, task), len(task.train)) or any_question_copies(unheard)


def _labels_added(old: TaskRecord, task: Task) -> Counter[str]:
    """A month's rows may be too few to look like a closed set, but a task that had labels keeps having them."""
    if not old.labels:
        return Counter(task.labels if _keeps_question(old, task) or not old.questions else {})
    return Counter(label for example in task.train if (label := current_label(example.answer, old)) is not None)
