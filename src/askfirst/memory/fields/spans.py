"""From each word's scores to the spans of the fields."""

from typing import NamedTuple

import numpy

from askfirst.memory.arrays import Floats, Ints

ROLES = BEGIN, INSIDE, END, SINGLE = range(4)
"""What a word can be in a value. A field has a score for each."""

_MOST_WORDS = 24
_SHARE_OF_ANY_ROLE, _OUTSIDE_LOSES, _COST_OF_A_SPAN = 0.6, 0.3, 0.3


class Candidate(NamedTuple):
    """The words from `first` to before `beyond` as a value of the field in that `column`, and what that would gain."""

    beyond: int
    first: int
    column: int
    gain: float


def best_spans(scores: Floats, penalties: Floats, lines: Ints) -> list[Candidate]:
    """The spans with the most gain that neither overlap nor leave their line, given each word's in `lines`.

    `scores` has words, fields and roles, and a word of each field costs its `penalties`. The gain of a span is then how
    much better the passage reads with it than in any way without it.
    """
    candidates = _candidates(scores, penalties, lines)
    total, chosen = _best(candidates)
    return [one._replace(gain=total - _best([other for other in candidates if other != one])[0]) for one in chosen]


def _candidates(scores: Floats, penalties: Floats, lines: Ints) -> list[Candidate]:
    any_role = scores.sum(2, keepdims=True)
    outside = 1 - any_role.sum(1, keepdims=True) - _OUTSIDE_LOSES + penalties[:, None]
    gains = (1 - _SHARE_OF_ANY_ROLE) * scores + _SHARE_OF_ANY_ROLE * any_role - outside
    if not len(columns := numpy.flatnonzero(gains.max((0, 2)) > 0)):
        return []
    gains, inside = gains[:, columns], gains[:, columns, INSIDE].cumsum(0)
    lengths = numpy.arange(len(gains)) - numpy.arange(len(gains))[:, None]
    spans = (gains[..., BEGIN] - inside)[:, None] + (inside - gains[..., INSIDE] + gains[..., END])
    spans[lengths == 0] = gains[..., SINGLE]
    spans[(lengths < 0) | (lengths >= _MOST_WORDS) | (lines != lines[:, None])] = 0
    # Only a span's best field can be chosen, and only its second best can take that one's place.
    second = numpy.sort(spans)[..., -min(2, len(columns)), None]
    first, last, column = numpy.nonzero((spans > _COST_OF_A_SPAN) & (spans >= second))
    rows = (last + 1, first, columns[column], spans[first, last, column] - _COST_OF_A_SPAN)
    return sorted(map(Candidate, *(one.tolist() for one in rows)))


def _best(candidates: list[Candidate]) -> tuple[float, tuple[Candidate, ...]]:
    """Interval scheduling of candidates in the order of their ends."""
    best: list[tuple[float, tuple[Candidate, ...]]] = [(0.0, ())]
    for one in candidates:
        best += best[-1:] * (one.beyond + 1 - len(best))
        total, chosen = best[one.first]
        if total + one.gain > best[-1][0]:
            best[-1] = total + one.gain, (*chosen, one)
    return best[-1]
