"""The label memory's guard, which refuses a file that contradicts what the memory knows."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from askfirst.data import set_text
from askfirst.errors import RetentionError
from askfirst.events import Listener, Note
from askfirst.learning.guard import FEWEST_ROWS, OVERRIDE, Limits
from askfirst.memory.lesson import Lesson, Row
from askfirst.memory.memory import Memory
from askfirst.memory.retention import retention_after

_MOST_ROWS = 1000
_FAMILIAR, _MOST_IMPLAUSIBLE = 0.01, 0.5
_PAIRS_NAMED, _WORTH_A_NOTE = 3, 90


@dataclass
class MemoryGuard:
    """Refuses a lesson that breaks the `limits`, and notes each task's `retention`."""

    limits: Limits
    retention: dict[str, float] = field(default_factory=dict)

    def check(self, memory: Memory, question: str, lesson: Lesson, listener: Listener) -> None:
        if self.limits.doubt_labels and memory.trust(question):
            check_labels(memory, question, lesson.task, lesson.rows)
        found = retention_after(lesson)
        self.retention |= found
        if low := " and ".join(f"{task} at {kept:.1f}" for task, kept in found.items() if kept < self.limits.least):
            raise RetentionError(
                f"Learning {lesson.task} would leave the label memory's estimated retention of {low}, below "
                f"--min-retention {self.limits.least:g}, so the model stays as it was. The file gives old topics other "
                "labels. If their names have changed, give --rename OLD=NEW or --split OLD, and if it answers another "
                f"question, its own --name and --question. {OVERRIDE}"
            )
        for task, kept in found.items():
            if kept < _WORTH_A_NOTE:
                listener(Note(f"The new rows take over texts of {task}: its estimated retention is {kept:.0f}."))


def implausible(memory: Memory, question: str, rows: Sequence[Row]) -> tuple[Counter[tuple[str, str]], int]:
    """The given and expected labels of the rows whose label is implausible, and how many rows could be judged.

    A label is implausible if it is less likely than a wrong label is on average. A correction's label seldom is, since
    the memory errs where it hesitates. A text unlike any that it knows is not judged.
    """
    sums = memory.sums[question]
    labels = set(sums.labels)
    known = [row for row in rows if labels.issuperset(row.labels)]
    known = known[:: math.ceil(len(known) / _MOST_ROWS) or 1]
    views = memory.judge(question, [row.text for row in known])
    judged = [(row.labels, view) for row, view in zip(known, views, strict=True) if view.familiarity >= _FAMILIAR]
    bar = math.log(sums.trials.error_rate / (len(labels) - 1))
    wrong = [
        (given, view.labels) for given, view in judged if max(map(view.log_probabilities.__getitem__, given)) < bar
    ]
    return Counter((set_text(given), set_text(expected)) for given, expected in wrong), len(judged)


def check_labels(memory: Memory, question: str, name: str, rows: Sequence[Row]) -> None:
    """Refuse rows that mostly have implausible labels."""
    pairs, judged = implausible(memory, question, rows)
    if judged >= FEWEST_ROWS and pairs.total() > _MOST_IMPLAUSIBLE * judged:
        commonest = "; ".join(
            f"{given!r} where it expects {expected!r} ({count:,})"
            for (given, expected), count in pairs.most_common(_PAIRS_NAMED)
        )
        raise RetentionError(
            f"The label memory rules out the label of {pairs.total():,} of the {judged:,} new rows of {name} that it "
            f"judged, so the model stays as it was. The commonest: {commonest}. "
            f"Check that the labels have not slipped against their texts. {OVERRIDE}"
        )
