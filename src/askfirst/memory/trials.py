"""The record of rows that were answered without having been learned, which tunes and calibrates the classifier."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy

from askfirst.memory.arrays import Flags, Floats, Ints, log_sigmoid, log_softmax

FREEDOMS, CLOSENESSES = (1.0, 4.0, 16.0), (1.0, 5.0)
TEMPERATURES = numpy.geomspace(0.1, 10, 33, dtype=numpy.float32)
DISTANCES = numpy.geomspace(1e-3, 10, 384)
_SHAPE = len(FREEDOMS), len(CLOSENESSES), len(TEMPERATURES)
# With few trials or none, the usual choice stands: the last of each list, and a temperature of 1.
_LEANING = numpy.full(_SHAPE, 1.0) + 0.01 * abs(numpy.log(TEMPERATURES))
_LEANING[-1, -1] -= 1


class Tuning(NamedTuple):
    """The regression's `freedom`, what a label loses for each unit of distance, and the divisor of the scores."""

    freedom: float
    closeness: float
    temperature: float


@dataclass
class Trials:
    """Sums over left-out rows: their Brier scores under each tuning, and a histogram of their distances.

    `right` of `answers` is the accuracy, or for sets the F1.
    """

    briers: Floats = field(default_factory=lambda: numpy.zeros(_SHAPE))
    distances: Floats = field(default_factory=lambda: numpy.zeros(len(DISTANCES) + 1))
    right: float = 0.0
    answers: float = 0.0

    def faded(self, share: float) -> "Trials":
        return Trials(self.briers * share, self.distances * share, self.right * share, self.answers * share)

    @property
    def best(self) -> tuple[int, ...]:
        return tuple(map(int, numpy.unravel_index((self.briers + _LEANING).argmin(), _SHAPE)))

    @property
    def tuning(self) -> Tuning:
        freedom, closeness, temperature = self.best
        return Tuning(FREEDOMS[freedom], CLOSENESSES[closeness], float(TEMPERATURES[temperature]))

    @property
    def error_rate(self) -> float:
        """By Laplace's rule, so that it is never 0."""
        return (self.answers - self.right + 1) / (self.answers + 2)

    @property
    def threshold(self) -> float:
        """The probability from which a label belongs to a set. Half of the F1 gives the best F1."""
        return (1 - self.error_rate) / 2

    def familiarity(self, distances: Floats) -> Floats:
        """The share of the left-out rows that lay further from their nearest centre."""
        return share_beyond(
            self.distances if self.distances.any() else self.distances + 1, DISTANCES.searchsorted(distances)
        )


def share_beyond(histogram: Floats, bins: Ints) -> Floats:
    shares: Floats = (histogram.sum() - histogram.cumsum() + histogram / 2).clip(0) / histogram.sum()
    return shares[bins]


def calibrated(scores: Floats, temperature: float, base: Floats | None) -> Floats:
    """Log-probabilities of labels, or if they have `base` scores, of each one's belonging to a set."""
    return log_softmax(scores / temperature) if base is None else log_sigmoid(base + (scores - base) / temperature)


def briers(scores: Floats, truth: Flags, base: Floats | None, doubt: float) -> list[float]:
    """The Brier score at each temperature. As in Platt's scaling, `doubt` keeps right answers from being certain."""
    wanted = truth * numpy.float32(1 - doubt) + numpy.float32(doubt / truth.shape[1])
    return [
        float(numpy.square(numpy.exp(calibrated(scores, one, base).clip(-30)) - wanted).sum()) for one in TEMPERATURES
    ]
