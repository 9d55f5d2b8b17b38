"""What is known of a task whose answers are sets of labels or JSON records, and holding an answer to that."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from askfirst.data import Example, labels_in, record_in, record_text, set_text
from askfirst.records import TaskRecord
from askfirst.records.relabel import current_answer, relabel


def common_fields(examples: Sequence[Example]) -> list[str]:
    """The names of the fields, at any depth, of more than one record. One that comes once may be somebody's data."""
    counts = Counter(name for example in examples for name in set(_fields(record_in(example.answer))))
    return sorted(name for name, count in counts.items() if count > 1)


def conforming(answer: str, task: TaskRecord) -> str | None:
    """The answer in canonical form, with only the task's labels or fields; None if it has nothing of the task's."""
    if task.answer_kind == "set":
        labels = labels_in(current_answer(answer, task) or "")
        known = [label for label in labels if label in task.set_labels or not task.set_labels]
        return set_text(known) if answer and (known or not labels) else None
    if task.answer_kind == "record":
        record = record_in(answer)
        known_part = _only(task.fields, record) if task.fields else record
        return record_text(known_part) if known_part or (record is not None and not record) else None
    return answer


def conforming_example(example: Example, task: TaskRecord) -> Example | None:
    """A written example with its answer in the task's form and under today's labels, or None if nothing is left."""
    valid = conforming(example.answer, task)
    return relabel(replace(example, answers=(valid,)), task) if valid else None


def _fields(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _fields(inner)


def _only(fields: Collection[str], value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _only(fields, inner) for name, inner in value.items() if name in fields}
    return [_only(fields, inner) for inner in value] if isinstance(value, list) else value
