"""The label memory's guard, which refuses a file that contradicts what the memory knows."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from askfirst.basics.sampling import some_of
from askfirst.data import set_text
from askfirst.data.kinds.fields import values_in
from askfirst.errors import RetentionError
from askfirst.events import Listener, Note
from askfirst.learning.guard import FEWEST_ROWS, OVERRIDE, Limits
from askfirst.memory.fields.learning import RecordLesson
from askfirst.memory.lesson import Lesson
from askfirst.memory.memory import Memory, trust_in
from askfirst.memory.retention import retention_after

_MOST_ROWS, _MOST_RECORDS, _SURE, _TAKEN_OVER = 1000, 300, 0.8, 0.8
_FAMILIAR, _MOST_IMPLAUSIBLE = 0.01, 0.5
_PAIRS_NAMED, _WORTH_A_NOTE = 3, 90


@dataclass
class MemoryGuard:
    """Refuses a lesson that breaks the `limits`, and notes each task's `retention`."""

    limits: Limits
    retention: dict[str, float] = field(default_factory=dict)

    def check(self, lesson: Lesson, listener: Listener) -> None:
        if self.limits.doubt_labels and not lesson.from_review and lesson.sums.centres and trust_in(lesson.sums):
            check_labels(lesson, lesson.task)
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

    def check_records(self, memory: Memory, lesson: RecordLesson) -> None:
        """Refuse values that are mostly not in their texts, and values that mostly stand under another known field."""
        if not self.limits.doubt_labels or not lesson.sums.centres:
            return
        name, question = lesson.task.name, str(lesson.task.question)
        counts = Counter(one for row in lesson.examples for one in values_in(row.answer))
        for one, lost in lesson.lost.most_common():
            if counts[one] >= FEWEST_ROWS and lost > _MOST_IMPLAUSIBLE * counts[one]:
                raise RetentionError(
                    f"In {lost:,} of the {counts[one]:,} new rows of {name} that have {one!r}, its value is not in "
                    f"the text, so the model stays as it was. Check that the column has not slipped. {OVERRIDE}"
                )
        if lesson.is_alike and (tagger := memory.extractor(question, [lesson.task]).tagger):
            rows = some_of(lesson.rows, _MOST_RECORDS)
            pairs, found = Counter[tuple[str, str]](), Counter[str]()
            for row, spans in zip(
                rows, tagger.spans([row.text for row in rows], lesson.encoder, lesson.sums.judge), strict=True
            ):
                expected = {(one.start, one.end): one.field for one in spans if one.confidence > _SURE}
                found.update(expected.values())
                pairs.update((one.field, expected[one[:2]]) for one in row.places if one[:2] in expected)
            _refuse_swapped_fields(name, pairs, tagger.fields)
            for (given, old), count in pairs.items():
                if given not in tagger.fields and count >= max(FEWEST_ROWS, _TAKEN_OVER * found[old]):
                    raise RetentionError(
                        f"The new field {given!r} of {name} would take {count:,} of the {found[old]:,} values that the "
                        f"label memory knows as {old!r}, so the model stays as it was. If the field has a new name, "
                        f"give --rename '{old}={given}'. {OVERRIDE}"
                    )
        for source, labels in lesson.of_labels.items():
            if source in lesson.sums.labelled and trust_in(labels.sums):
                check_labels(labels, f"{name} ({source[1]})")


def _refuse_swapped_fields(name: str, pairs: Counter[tuple[str, str]], known: Sequence[str]) -> None:
    for (given, expected), count in pairs.most_common():
        judged = sum(own for pair, own in pairs.items() if pair[0] == given)
        if given != expected and given in known and judged >= FEWEST_ROWS and count > _MOST_IMPLAUSIBLE * judged:
            raise RetentionError(
                f"The label memory takes {count:,} of the {judged:,} values of {given!r} that it judged in {name} for "
                f"{expected!r}, so the model stays as it was. Check that no columns have changed places. {OVERRIDE}"
            )


def implausible(lesson: Lesson) -> tuple[Counter[tuple[str, str]], int]:
    """The given and expected labels of the rows whose label is implausible, and how many rows could be judged.

    A label is implausible if it is less likely than a wrong label is on average. A correction's label seldom is, since
    the memory errs where it hesitates. A text unlike any that it knows is not judged.
    """
    sums, rows = lesson.sums, lesson.rows
    labels = set(sums.labels)
    known = [row for row in rows if labels.issuperset(row.labels)]
    known = list(some_of(known, _MOST_ROWS))
    views = sums.judge.views([row.text for row in known], lesson.encoder)
    judged = [(row.labels, view) for row, view in zip(known, views, strict=True) if view.familiarity >= _FAMILIAR]
    bar = math.log(sums.trials.error_rate / (len(labels) - 1))
    wrong = [
        (given, view.labels) for given, view in judged if max(map(view.log_probabilities.__getitem__, given)) < bar
    ]
    return Counter((set_text(given), set_text(expected)) for given, expected in wrong), len(judged)


def check_labels(lesson: Lesson, name: str) -> None:
    """Refuse rows that mostly have implausible labels."""
    pairs, judged = implausible(lesson)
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
