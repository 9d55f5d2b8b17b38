"""What is worth knowing about a task before training on it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

from askfirst.data.example import Example
from askfirst.data.holdout import input_key, shared_inputs
from askfirst.data.kinds import one_label_each
from askfirst.data.kinds.labels import near_duplicates_within
from askfirst.data.task import Task
from askfirst.data.words import fold, words

_RARE_LABEL_ROWS = 5


@dataclass(frozen=True)
class Lengths:
    """The range of lengths of some texts, in words, or in characters for scripts written without spaces."""

    shortest: int
    median: int
    longest: int


@dataclass(frozen=True)
class Conflict:
    """One input that different rows answer differently."""

    example: Example
    answers: tuple[str, ...]


@dataclass(frozen=True)
class TaskCheck:
    """The figures and warnings that `inspect` shows about a task."""

    counts: dict[str, int]
    lengths: dict[str, Lengths]
    # For each label, its rows in the training split and in the test split.
    labels: dict[str, tuple[int, int]]
    rare_labels: list[str]
    untrained_labels: list[str]
    similar_labels: list[tuple[str, str]]
    duplicates: int
    conflicts: list[Conflict]
    overlap: int


def check_task(task: Task) -> TaskCheck:
    """Check all the splits of a task together. `overlap` counts the test examples whose input is trained on."""
    examples = task.split("all")
    labels = task.all_labels
    tested = Counter(example.answer for example in one_label_each(task.test, task.answer_kind) if labels)
    duplicates, conflicts = _repeats(examples)
    return TaskCheck(
        counts={"train": len(task.train), "dev": len(task.dev), "test": len(task.test)},
        lengths={part: _lengths(examples, part) for part in ("question", "context", "answer")},
        labels={label: (count, tested[label]) for label, count in labels.items()},
        rare_labels=[label for label, count in labels.items() if count < _RARE_LABEL_ROWS],
        untrained_labels=[label for label in tested if label not in labels],
        similar_labels=near_duplicates_within(labels),
        duplicates=duplicates,
        conflicts=conflicts,
        overlap=shared_inputs(task.train, task.test),
    )


def _lengths(examples: Sequence[Example], part: str) -> Lengths:
    lengths = [len(words(getattr(example, part))) for example in examples]
    return Lengths(min(lengths), median_low(lengths), max(lengths))


def _repeats(examples: Sequence[Example]) -> tuple[int, list[Conflict]]:
    """Rows that repeat an earlier row's input and answer, and inputs that have more than one answer."""
    first: dict[str, Example] = {}
    answers: dict[str, dict[str, str]] = {}
    duplicates = 0
    for example in examples:
        key = input_key(example)
        if key not in first:
            first[key] = example
            continue
        seen = answers.setdefault(key, {fold(first[key].answer): first[key].answer})
        duplicates += fold(example.answer) in seen
        seen.setdefault(fold(example.answer), example.answer)
    return duplicates, [Conflict(first[key], tuple(seen.values())) for key, seen in answers.items() if len(seen) > 1]
