"""An estimate, made without any old row, of how much of each task a lesson leaves."""

from dataclasses import replace

import numpy

from askfirst.memory.arrays import Flags, places_of, unit
from askfirst.memory.centres import Centres
from askfirst.memory.lesson import Lesson
from askfirst.memory.sums import Sums

_ONE_IN, _FEWEST_CENTRES = 4, 2


def retention_after(lesson: Lesson) -> dict[str, float]:
    """For each task, how many of its old centres get their label after the lesson, for each 100 that did before.

    The centres stand in for texts, and are left out of both classifiers unless one is all that its label has.
    """
    sums, old = lesson.sums, lesson.sums.centres
    if not old:
        return {}
    own = places_of(old.owners.tolist()).values()
    asked = numpy.array([place for places in own for place in places[::_ONE_IN]])
    kept = old.some(numpy.setdiff1d(range(len(old)), [at for places in own if places[1:] for at in places[::_ONE_IN]]))
    before, after = (
        _is_right(replace(sums, centres=one), old.some(asked)) for one in (kept, kept.joined(lesson.centres))
    )
    tasks = places_of(old.sources[owner][0] for owner in old.owners[asked])
    return {
        task: min(100.0, 100 * float(after[places].sum() / before[places].sum()))
        for task, places in tasks.items()
        if before[places].sum() >= _FEWEST_CENTRES
    }


def _is_right(sums: Sums, asked: Centres) -> Flags:
    """Whether each centre's likeliest label is one of its own. In a set, a label that it never knew may stand first."""
    labels, truth = sums.judge.classifier.labels, asked.relabelled(lambda source: ("", source[1]))
    shares = dict(zip((label for _, label in truth.sources), truth.shares.T, strict=True))
    wanted = numpy.column_stack([shares.get(label, numpy.full(len(asked), numpy.nan)) for label in labels])
    found, _ = sums.judge.weigh(unit(asked.vectors))
    found[numpy.isnan(wanted) & sums.sets] = -numpy.inf
    right: Flags = wanted[range(len(asked)), found.argmax(1)] > 0
    return right
