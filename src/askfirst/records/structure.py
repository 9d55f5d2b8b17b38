"""Holding an answer to the form of a learned task, under the labels that it has today."""

from dataclasses import replace

from askfirst.data import Example
from askfirst.data.kinds.records import held_to_fields
from askfirst.data.kinds.sets import held_to_labels
from askfirst.records import TaskRecord
from askfirst.records.relabel import current_answer, relabel


def conforming(answer: str, task: TaskRecord) -> str | None:
    """The answer in canonical form, with only the task's labels or fields; None if it has nothing of the task's."""
    if task.answer_kind == "set":
        return held_to_labels(current_answer(answer, task) or "", task.set_labels) if answer else None
    return held_to_fields(current_answer(answer, task) or "", task.fields) if task.answer_kind == "record" else answer


def conforming_example(example: Example, task: TaskRecord) -> Example | None:
    """A written example with its answer in the task's form and under today's labels, or None if nothing is left."""
    valid = conforming(example.answer, task)
    return relabel(replace(example, answers=(valid,)), task) if valid else None
