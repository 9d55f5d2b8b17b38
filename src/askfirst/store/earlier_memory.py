"""A label memory of format 2, which had each label's sum of random Fourier features and one second moment."""

import math

import numpy

from askfirst.memory.arrays import Floats, places_of
from askfirst.memory.centres import Centres, Source
from askfirst.memory.inherited import Inherited
from askfirst.memory.sums import Sums
from askfirst.memory.trials import Trials

_SHRINKAGE, _LEAST_VARIANCE = 0.03, 0.02
_TEMPERATURES = numpy.logspace(-1.6, 1, 79)


def sums_from(
    sources: list[Source],
    totals: Floats,
    spreads: Floats,
    moment: Floats,
    trials: Floats,
    features: tuple[Floats, Floats],
) -> Sums:
    """Today's sums, with one centre for each source and the old classifier beside them.

    `spreads` were histograms of each source's distances, and `trials` the rows, the right ones and the Brier scores.
    """
    rows = spreads.sum(1)
    weights = _discriminant(sources, totals, rows, moment) / _TEMPERATURES[trials[2:].argmin()]
    means = _mean_vectors(totals / rows[:, None], *features)
    shares = numpy.eye(len(rows), dtype=numpy.float32)
    centres = Centres(sources, means, rows, numpy.square(means).sum(1), shares, means[:0])
    record = Trials(answers=float(trials[0]), right=float(trials[1]))
    inherited = Inherited(sources, *features, weights.T.astype(numpy.float32), totals, spreads)
    return Sums(False, centres, Centres.none(means.shape[1]), trials=record, inherited=inherited)


def _discriminant(sources: list[Source], totals: Floats, rows: Floats, moment: Floats) -> Floats:
    """The weights of each source's label, with the bias as the last row."""
    labels = places_of(label for _, label in sources)
    sums = numpy.stack([totals[own].sum(0) for own in labels.values()]).astype(float)
    means = sums / [[rows[own].sum()] for own in labels.values()]
    covariance = (moment - sums.T @ means) / max(1.0, rows.sum() - len(labels))
    variance = max(covariance.diagonal().mean(), _LEAST_VARIANCE / len(covariance))
    centred = (means - means.mean(0)).T
    weights = numpy.linalg.solve(
        (1 - _SHRINKAGE) * covariance + _SHRINKAGE * variance * numpy.eye(len(moment)), centred
    )
    weights /= max((centred * weights).sum(0).mean(), 1e-6)
    bias = -means.mean(0) @ weights - (centred * weights).sum(0) / 2
    return numpy.vstack([weights, bias])[:, [list(labels).index(label) for _, label in sources]]


def _mean_vectors(means: Floats, frequencies: Floats, phases: Floats) -> Floats:
    """The means of the vectors, from those of their features, which are nearly linear in them."""
    size = math.sqrt(2 / len(phases)) * numpy.exp(-numpy.square(frequencies).mean(0) / 2)
    slopes = -frequencies * numpy.sin(phases) * size
    found = numpy.linalg.solve(slopes @ slopes.T, slopes @ (means - numpy.cos(phases) * size).T).T
    return numpy.ascontiguousarray(found / numpy.linalg.norm(found, axis=1, keepdims=True).clip(1), numpy.float32)
