"""What is noted about a task before it is learned, and what the user should know about it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from askfirst.data import (
    Task,
    Telling,
    any_question_copies,
    common_questions,
    doubt_about_new,
    labels_in,
    near_duplicate_labels,
    set_strays_aside,
)
from askfirst.data.kinds import one_label_each
from askfirst.data.kinds.fields import Field
from askfirst.data.kinds.labels import odd_answers, too_many
from askfirst.data.kinds.pieces import are_pieces
from askfirst.data.kinds.records import common_fields
from askfirst.errors import InputError
from askfirst.records import TaskRecord, TestData
from askfirst.records.relabel import current_label, forgotten_for

_ROWS_TO_SHOW_A_LABEL = 5
_FIELD_KINDS = {"copied": "copied from the text", "label": "labels", "free": "free text, which needs the weights"}
_KINDS = {"text": "labels or plain text", "set": "sets of labels", "record": "JSON records"}


def describe(task: Task, known: Sequence[TaskRecord], repeated: bool, tests: Sequence[TestData] = ()) -> TaskRecord:
    """The task's record, merged with the one it has if this is more data for a known task.

    Data that is `repeated` was counted before.
    """
    old = next((old for old in known if old.name == task.name), None)
    is_read_as_fields = task.answer_kind == "record" and task.answers != "text" and not (old and old.free_text)
    new = TaskRecord(
        name=task.name,
        slot=len(known),
        question=task.question,
        questions={} if task.question is not None else common_questions(task.train),
        labels=task.labels,
        answer_kind=task.answer_kind,
        free_text=task.answers == "text",
        verbatim=_is_verbatim(task, old),
        set_labels=task.set_labels,
        fields=common_fields(task.train) if task.answer_kind == "record" else [],
        field_forms=task.fields_given(old.field_forms if old else {}) if is_read_as_fields else {},
        columns=task.source.options.named_columns if task.source and not task.is_picked else {},
        metric=task.metric,
        benchmark=task.is_benchmark,
        examples=len(task.train),
        forgotten=forgotten_for(task.question, known),
        tests=list(tests),
    )
    extension = _Extension.of(task, known)
    return extension.merged(new, repeated) if extension else new


def _is_verbatim(task: Task, old: TaskRecord | None) -> bool:
    if task.answer_kind != "text" or task.labels or (old and not old.verbatim):
        return False
    return are_pieces([(row.answer, row.context) for row in task.train], so_far=bool(old))


def _joined(old: Field | None, new: Field) -> Field:
    return new.model_copy(update={"rows": old.rows + new.rows, "several": old.several + new.several}) if old else new


def known_after(tasks: Sequence[Task], known: Sequence[TaskRecord]) -> list[TaskRecord]:
    """The records as they will be once the tasks are learned, against which the next file of one call is checked."""
    records = list(known)
    for task in tasks:
        record = describe(task, records, repeated=False)
        records = [record if old.name == task.name else old for old in records]
        records += [record] * (record not in records)
    return records


def why_no_labels(task: Task, known: Sequence[TaskRecord]) -> str:
    """Why the task, with this data, does not answer one question with one label."""
    old = next((old for old in known if old.name == task.name), None)
    if task.answer_kind == "record":
        record = describe(task, known, repeated=False)
        if free := record.fields_that_are("free"):
            return f"its field {free[0]!r} is free text, as {record.field_forms[free[0]].reason}"
        if not record.field_forms:
            return "its answers are lists of records, or have no field that two rows share"
    elif old and not old.all_labels:
        return "it was first learned without labels, so give this data another --name"
    elif not (old or task.all_labels):
        return f"its answers are not labels, as {task.label_reason}"
    return "its rows do not all ask one question"


def check_extension(task: Task, known: Sequence[TaskRecord]) -> None:
    """Refuse data that is plainly not its known task's, or that cannot have the labels that it is said to have."""
    if extension := _Extension.of(task, known):
        extension.check()
    if task.answers == "labels" and not describe(task, known, repeated=False).all_labels:
        raise InputError(f"--answers labels cannot hold for {task.name}: {why_no_labels(task, known)}.")
    forms = describe(task, known, repeated=False).field_forms
    for old in (old for old in known if old.question == task.question):
        for name in (
            name for name in forms.keys() & old.field_forms.keys() if forms[name].kind != old.field_forms[name].kind
        ):
            raise InputError(
                f"The field {name!r} is of another kind in {task.name} than in {old.name}, which asks the same. "
                "Give the field another name, or the task its own --question."
            )
    for old in (old for old in known if old.untaught and (old.name == task.name or old.question == task.question)):
        if not describe(task, known, repeated=False).suits_memory or _of_another_kind(task, old):
            raise InputError(
                f"Only the label memory knows {old.name}, and it needs every row of that task to ask {old.question!r}, "
                f"and that question to keep its kind of labels. {task.name} breaks this: correct its questions, "
                "or give it its own --name and --question."
            )


def _of_another_kind(task: Task, old: TaskRecord) -> bool:
    return task.name != old.name and task.answer_kind != old.answer_kind


def advice(task: Task, known: Sequence[TaskRecord]) -> Iterator[str]:
    """What the user should be told before the task is learned."""
    if blank := sum(not example.question.strip() for example in task.train):
        yield f"Examples of {task.name} that cannot be replayed, as they have no question: {blank:,}. Give them one."
    record = describe(task, known, repeated=False)
    if record.has_label_question and (odd := [row.answer for row in task.train if row.answer not in record.labels]):
        cause = "too long, or may be a customer's number or address"
        yield f"Rows of {task.name} whose answer is no label, as it is {cause}: {len(odd):,}, such as {odd[0][:40]!r}."
    before = next((old.field_forms for old in known if old.name == task.name), {})
    for kind, words in _FIELD_KINDS.items():
        if fields := [name for name in record.fields_that_are(kind) if name not in before]:
            yield f"New fields of {task.name} that are {words}: {', '.join(fields)}."
    if extension := _Extension.of(task, known):
        yield from extension.advice()
        return
    if task.answer_kind == "set" and not task.set_labels:
        yield f"The labels of {task.name} repeat too little to be stored, so answers will not be held to them."
    if task.question is not None and (same := [old.name for old in known if old.question == task.question]):
        yield (
            f"{task.name} asks the same question as {', '.join(same)}, so the model must tell them apart by their "
            f"texts alone and may answer one with another's labels. If they are one task, use --name {same[0]}; "
            "if not, give this one its own --question."
        )


@dataclass(frozen=True)
class _Extension:
    """More data for a known task."""

    old: TaskRecord
    task: Task

    @staticmethod
    def of(task: Task, known: Sequence[TaskRecord]) -> "_Extension | None":
        return next((_Extension(old, task) for old in known if old.name == task.name), None)

    def check(self) -> None:
        old, task = self.old, self.task
        if old.question and task.question and task.question != old.question:
            raise InputError(
                f"{old.name} asks {old.question!r}, but this data asks {task.question!r}. "
                "Use the same --question to extend it, or another --name for a new task."
            )
        kinds = old.answer_kind, task.answer_kind
        # A single label is a set of one, and free text can be anything.
        bound = old.answer_kind != "text" or (old.labels and not old.plain_answers)
        if bound and kinds[0] != kinds[1] and kinds != ("set", "text"):
            raise InputError(
                f"{old.name} answers with {_KINDS[old.answer_kind]}, but this data has {_KINDS[task.answer_kind]}. "
                "Check --answer-column and --lists, or use another --name for a new task."
            )
        joined = (new for new in self._new_answers if old.set_labels.keys() & map(str.strip, re.split("[,|]", new)))
        if task.answer_kind == "text" and (cell := next(joined, None)):
            raise InputError(f"{old.name} answers with sets, and {cell!r} looks like several labels. Give --lists set.")
        if old.all_labels and task.answers == "text":
            raise InputError(f"{old.name} answers with labels. Leave out --answers text, or use another --name.")
        if (old.set_labels or (old.labels and self._keeps_question)) and self._doubt:
            raise InputError(
                f"{old.name} answers with labels, but this data has {len(self._new_answers)} new answers that do not "
                f"look like labels and would be stored as such: {self._doubt}. "
                "Check --answer-column, or use another --name for a new task."
            )

    def advice(self) -> Iterator[str]:
        name, own = self.task.name, self.old.question
        if own is not None and not self._keeps_question:
            others = [example.question for example in self.task.train if example.question != own]
            yield (
                f"{name} has always asked {own!r}. Rows here that ask something else, such as {others[0][:60]!r}: "
                f"{len(others):,}. From now on `ask` needs --question for it, and does not keep to its labels. "
                "If that is a slip, stop or `undo`, and give the old question with --question."
            )
        found = self._usual_answers if self.old.set_labels else self._labels
        if self._ends_labels:
            yield f"{name} now has a question whose answers are not labels, so it no longer keeps a list of them."
        elif self.old.all_labels and (new := [label for label in found if label not in self.old.all_labels]):
            yield f"{name} has new labels: {', '.join(new)}."
            for label, near in near_duplicate_labels(new, list(self.old.all_labels)):
                yield f"{label!r} looks like the old label {near!r}. If they are one, use --rename '{near}={label}'."

    def merged(self, new: TaskRecord, repeated: bool) -> TaskRecord:
        """The record of all the data so far, given that of this data alone."""
        old = self.old
        forms = [(name, form) for name, form in new.field_forms.items() if current_label(name, old) == name]
        counts = {
            "question": old.question if self._keeps_question else None,
            "questions": self._questions,
            "labels": {}
            if self._ends_labels or old.answer_kind != "text"
            else dict(Counter(old.labels) + self._labels),
            "set_labels": dict(Counter(old.set_labels) + self._usual_answers) if old.set_labels else {},
            "fields": sorted({*old.fields, *(name for name in new.fields if current_label(name, old) == name)}),
            "field_forms": old.field_forms | {name: _joined(old.field_forms.get(name), one) for name, one in forms},
            "verbatim": new.verbatim,
            "examples": old.examples + new.examples,
        }
        measured = {
            "columns": old.columns | new.columns,
            "tests": [*(test for test in old.tests if test.source != self.task.source), *new.tests],
        }
        return old.model_copy(update=measured if repeated else counts | measured)

    @cached_property
    def _questions(self) -> dict[str, int]:
        old, task = self.old, self.task
        if self._keeps_question:
            return {}
        stored = Counter(old.questions if old.question is None else {old.question: old.examples})
        wanted = {*stored, *common_questions(task.train)}
        return dict(stored + Counter(example.question for example in task.train if example.question in wanted))

    @cached_property
    def _keeps_question(self) -> bool:
        return all(example.question == self.old.question for example in self.task.train)

    @cached_property
    def _labels(self) -> Counter[str]:
        """This data's label counts. A task that had labels keeps them, though a month's rows may be too few to tell."""
        old, task = self.old, self.task
        if not old.labels:
            too_few_to_tell = not old.free_text and old.examples <= _ROWS_TO_SHOW_A_LABEL * len(task.labels)
            return Counter(task.labels if too_few_to_tell and (self._keeps_question or not old.questions) else {})
        return Counter({one: count for one, count in self._usual_answers.items() if one not in self._telling.stray})

    @cached_property
    def _telling(self) -> Telling:
        return set_strays_aside(self.task.train, self._questions, {*self.old.labels, *self.old.renamed})

    @cached_property
    def _answers(self) -> Counter[str]:
        given = [example.answer for example in self._telling.rows]
        if self.old.set_labels:
            given = [label for example in self.task.train for label in labels_in(example.answer)]
        answers = (current_label(answer, self.old) for answer in given)
        return Counter(answer for answer in answers if answer is not None)

    @cached_property
    def _new_answers(self) -> Counter[str]:
        return Counter({answer: count for answer, count in self._answers.items() if answer not in self.old.all_labels})

    @cached_property
    def _odd(self) -> dict[str, str]:
        task, rows = self.task, one_label_each(self.task.train + self.task.test, self.old.answer_kind)
        # A subset may have few rows of a code that the whole file has shown to be a label.
        unproven = [answer for answer in self._new_answers if answer not in task.all_labels]
        return odd_answers(unproven, rows, task.answers)

    @cached_property
    def _usual_answers(self) -> Counter[str]:
        return Counter({answer: count for answer, count in self._answers.items() if answer not in self._odd})

    @cached_property
    def _doubt(self) -> str | None:
        """Why the new answers are not labels, if they are not."""
        rows, usual = len(self.task.train), self._new_answers & self._usual_answers
        return too_many(self._odd, self._answers, rows) or (None if self.task.answers else doubt_about_new(usual, rows))

    @property
    def _ends_labels(self) -> bool:
        """Whether this data brings a question with free answers, which must not be stored as labels."""
        old, task = self.old, self.task
        if not old.labels or self._keeps_question:
            return False
        asked = old.stored_questions
        unheard = [row for row in self._telling.rows if row.question not in asked and row.answer not in old.labels]
        return bool(self._doubt) or (not task.answers and any_question_copies(unheard))
