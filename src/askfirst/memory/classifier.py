"""The classifier that centres give: logistic regression on them, with a bonus for being near one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy

from askfirst.data.kinds.sets import EMPTY_SET
from askfirst.memory.arrays import Floats
from askfirst.memory.centres import Centres
from askfirst.memory.regression import regress, sigmoid_loss, softmax_loss
from askfirst.memory.spread import whitening

_PENALTY_ON_SPREAD, _BONUS_OF_ONE_ROW, _SPREAD_FORGIVEN = 5.0, 5.0, 0.4
_SAME_TEXT, _BONUS_OF_SAME_TEXT, _SAY_OF_STALE = 0.03, 30.0, 0.05


@dataclass(frozen=True)
class Classifier:
    """Scores for the labels of `centres`, which have one source for each. The last row of `weights` is the bias."""

    centres: Centres
    weights: Floats
    sets: bool

    @cached_property
    def labels(self) -> list[str]:
        return self.centres.labels

    def linear(self, vectors: Floats) -> Floats:
        found: Floats = vectors @ self.weights[:-1] + self.weights[-1]
        return found

    def distances(self, vectors: Floats) -> Floats:
        """Each vector's squared distance from each centre, in variances of the rows.

        A part of a centre's spread is taken off, since a mean of many rows lies further from each than a mean of few.
        """
        found: Floats = vectors @ self._doubled + self._offsets
        return found

    def nearest(self, distances: Floats) -> Floats:
        """The distance from each label's nearest centre."""
        places, starts = self._centres_by_label
        found: Floats = numpy.minimum.reduceat(distances[:, places], starts, axis=1).clip(0)
        return found

    def recognised(self, distances: Floats) -> Floats:
        """What each label gains from a single row that is the very text, as a correction is. The newest one decides."""
        found = numpy.zeros((len(distances), len(self.labels)), numpy.float32)
        singles = numpy.flatnonzero(self.centres.rows == 1)
        texts, places = numpy.nonzero(abs(distances[:, singles]) < _SAME_TEXT)
        shares = self.centres.shares[singles[places]]
        found[texts] = _BONUS_OF_SAME_TEXT * numpy.nan_to_num(shares - 0.5)
        return found

    @cached_property
    def base_scores(self) -> Floats:
        """The score of each label of a set for a text of which nothing is known."""
        return _base_scores(self.centres) if self.sets else numpy.zeros(len(self.labels), numpy.float32)

    @cached_property
    def _doubled(self) -> Floats:
        return self.centres.vectors.T * (-2 / self._variance)

    @cached_property
    def _offsets(self) -> Floats:
        squares = self.centres.squares
        found: Floats = (1 + squares - _SPREAD_FORGIVEN * (1 - squares)) / self._variance
        return found

    @cached_property
    def _variance(self) -> float:
        return self.centres.variance

    @cached_property
    def _centres_by_label(self) -> tuple[Floats, Floats]:
        shares = numpy.nan_to_num(self.centres.shares)
        columns, places = numpy.nonzero((shares >= shares.max(0).clip(max=0.5)).T)
        return places, numpy.searchsorted(columns, range(len(self.labels)))


def classifiers(all_centres: Centres, sets: bool, freedoms: Sequence[float]) -> Iterator[Classifier]:
    """A classifier for each of the rising `freedoms`. One label for a text is chosen as if all were equally common."""
    centres = all_centres.by_label()
    scale, rows, shares = centres.variance**-0.5, centres.rows, numpy.nan_to_num(centres.shares)
    middle, bias = rows @ centres.vectors / rows.sum(), 0 * shares[0]
    mapping = whitening(centres.spread, float(rows @ (1 - centres.squares)))
    centred = centres.vectors - middle
    mapping *= (
        scale * (rows @ numpy.square(centred).sum(1) / (rows @ numpy.square(centred @ mapping).sum(1) + 1e-12)) ** 0.5
    )
    features = numpy.column_stack([centred @ mapping, numpy.full(len(rows), 0.5, numpy.float32)])
    if sets:
        bias, of_centres = _base_scores(centres), sigmoid_loss(shares, _asked(centres))
    else:
        # Rows with wrong labels have little in common, so their groups are the widest.
        spreads = (1 - centres.squares) * scale**2 * (rows < 2 * rows.mean() + 3)
        weights = rows * numpy.exp(-_PENALTY_ON_SPREAD * (spreads - numpy.median(spreads)).clip(0))
        weights *= (rows.sum() / shares.shape[1] / (weights @ shares))[centres.owners]
        of_centres = softmax_loss(centres.owners, weights)
    found = numpy.zeros((features.shape[1], shares.shape[1]), numpy.float32)
    for freedom in freedoms:
        found = regress(features, lambda scores: of_centres(scores + bias), freedom, found)
        # A few rows cover little of their label's ground.
        fair = bias if sets else _BONUS_OF_ONE_ROW / numpy.sqrt(rows @ shares)
        slopes = mapping @ found[:-1]
        yield Classifier(centres, numpy.vstack([slopes, 0.5 * found[-1] - middle @ slopes + fair]), sets)


def _asked(centres: Centres) -> Floats:
    """How many of each centre's rows say anything of each label. Rows with none may have had one that came later."""
    unknown = numpy.isnan(centres.shares)
    stale = numpy.outer(unknown.any(1), [label == EMPTY_SET for label in centres.labels])
    found: Floats = centres.rows[:, None] * ~unknown * numpy.where(stale, numpy.float32(_SAY_OF_STALE), 1)
    return found


def _base_scores(centres: Centres) -> Floats:
    rows = _asked(centres)
    having, asked = (rows * numpy.nan_to_num(centres.shares)).sum(0), rows.sum(0)
    found: Floats = numpy.log((having + 0.5) / ((asked - having).clip(0) + 0.5))
    return found
