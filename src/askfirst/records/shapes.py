"""The shapes of answers that are no single label: the labels of a set, the fields of a record, or else a length.

Only their counts are kept, which tell nothing of a row.
"""

import math

from askfirst.data import labels_in
from askfirst.data.kinds.fields import values_in
from askfirst.data.words import words
from askfirst.records import TaskRecord


def shapes_of(answer: str, task: TaskRecord) -> list[str]:
    return _names_in(answer, task) or [_length(answer)]


def lengths_of(answers: list[str], task: TaskRecord) -> list[str]:
    """The shapes of those answers that have none of the task's labels or fields."""
    return [_length(answer) for answer in answers if not _names_in(answer, task)]


def shape_shares(task: TaskRecord) -> dict[str, int]:
    """The rows that each shape stands for. A row with several labels or fields is shared among them."""
    others = task.examples - sum(task.answer_lengths.values())
    # Rows that were learned before lengths were counted get no cue.
    names = task.all_labels or ({"": others} if others > 0 else {})
    whole = sum(names.values())
    return {name: -(-max(others, 1) * rows // whole) for name, rows in names.items()} | task.answer_lengths


def _names_in(answer: str, task: TaskRecord) -> list[str]:
    names = labels_in(answer) if task.set_labels else values_in(answer) if task.field_forms else ()
    return [name for name in names if name in task.set_labels or name in task.field_forms]


def _length(answer: str) -> str:
    """The words, rounded to 1, 2, 3, 4, 6, 8, 11, 16 and so on."""
    return f"{round(2 ** (round(2 * math.log2(max(len(words(answer)), 1))) / 2))} words"
