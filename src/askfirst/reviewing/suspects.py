"""The rows whose label is probably wrong, judged by a memory that has not seen them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy

from askfirst.memory.arrays import places_of
from askfirst.memory.encoder import Encoder
from askfirst.memory.judge import Judgement
from askfirst.memory.lesson import Lesson, Taught, is_suspect
from askfirst.memory.marks import mark_of
from askfirst.memory.sums import Sums

_FOLDS, _MOSTLY_NEW = 4, 0.9


class Pick(NamedTuple):
    """The row at `place`, what the memory makes of it, and the `reason` to look at it."""

    place: int
    view: Judgement
    reason: str


def suspects(sums: Sums, encoder: Encoder, rows: Sequence[Taught]) -> tuple[list[Pick], int]:
    """Every row that the memory would label otherwise, the surest case first, and how many of them it suspects."""
    learned = sums.all_marks
    # A memory repeats the wrong labels that it was taught, and its centres cannot be taken apart.
    if sums.inherited or sum(mark_of(row.key) not in learned for row in rows) < _MOSTLY_NEW * len(rows):
        sums = Sums.none(sums.sets, encoder)
    found = []
    for place, view in _unseen(Lesson(sums, encoder, "", rows, set(), False, lambda done, total: None)):
        given = rows[place].labels
        if view.labels != given and (
            known := [view.log_probabilities[one] for one in given if one in view.log_probabilities]
        ):
            own = max(known)
            reason = f"its label has a probability of {math.exp(own):.3f}"
            is_likely = is_suspect(own, view.log_probabilities[view.best])
            found.append(
                (not is_likely, own, Pick(place, view, f"{'probably wrong' if is_likely else 'doubtful'}: {reason}"))
            )
    return [pick for *_, pick in sorted(found, key=lambda one: one[:2])], sum(not one[0] for one in found)


def _unseen(lesson: Lesson) -> Iterator[tuple[int, Judgement]]:
    rows, old = lesson.rows, lesson.sums
    texts = sorted(
        places_of(row.key for row in rows).values(), key=lambda own: (rows[own[0]].labels, mark_of(rows[own[0]].key))
    )
    known = lesson.context()
    for start in range(_FOLDS):
        fold = [place for own in texts[start::_FOLDS] for place in own]
        others = numpy.setdiff1d(range(len(rows)), fold).tolist()
        centres = old.centres.joined(lesson.centres_of(others)) if others else old.centres
        if fold and centres:
            judge = replace(known, centres=centres).judge
            yield from zip(fold, judge.views_of(lesson.as_asked(fold, judge)), strict=True)
