"""The sums of one question's words, and the ridge regression that they give."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy

from askfirst.data.kinds.fields import Field
from askfirst.memory.arrays import Floats, places_of
from askfirst.memory.centres import Source
from askfirst.memory.fields.tagger import Tagger
from askfirst.memory.regression import regress, sigmoid_loss

MARGINS = numpy.linspace(0, 3, 61, dtype=numpy.float32)
_USUAL_CALIBRATION = numpy.array([4.0, 0.0], numpy.float32)


@dataclass
class Moment:
    """The upper triangle of the features' second moment. It is large, and only learning `read`s it from its `file`."""

    read: Callable[[], Floats]
    file: str | None = None


@dataclass(frozen=True)
class WordSums:
    """For each feature, each of the `sources` and each role, the `totals` of its words and the `weights`.

    `trials` counts the spans that were found in left-out rows, and the right ones, at each of the `MARGINS`.
    `wholly_right` has the number of those rows that were, and the number that their spans' confidence foretold.
    """

    sources: list[Source]
    totals: Floats
    weights: Floats
    moment: Moment
    trials: Floats = field(default_factory=lambda: numpy.zeros((2, len(MARGINS))))
    wholly_right: tuple[float, float] = (0.0, 0.0)

    def relabelled(self, now: Callable[[Source], Source | None]) -> "WordSums | None":
        """These with fields renamed, merged or dropped.

        The words of one that is dropped cannot leave the moment. They count as outside any value, unless another task
        has the same field, which that would harm.
        """
        heirs = {old[1]: new for old in self.sources if (new := now(old))}
        columns = places_of(now(old) or heirs.get(old[1]) for old in self.sources)
        columns.pop(None, None)
        if not columns:
            return None
        totals, weights = (_merged(one, columns.values()) for one in (self.totals, self.weights))
        return replace(self, sources=list(columns), totals=totals, weights=weights)

    def tagger(self, forms: Mapping[str, Field]) -> Tagger:
        several = {name: form.several / max(form.rows, 1) for name, form in forms.items()}
        numbers = [name for name, form in forms.items() if form.is_literal]
        return Tagger(*self._by_field, self.calibration, several, numbers)

    @cached_property
    def _by_field(self) -> tuple[list[str], Floats]:
        """The fields, and their weights over all tasks."""
        columns = places_of(name for _, name in self.sources)
        return list(columns), _merged(self.weights, columns.values())

    @cached_property
    def calibration(self) -> tuple[float, float]:
        """Platt's scaling of the margins. With few trials, the usual one stands."""
        features, (found, right) = numpy.column_stack([MARGINS, MARGINS**0]), self.trials[..., None]
        usual, loss = features @ _USUAL_CALIBRATION[:, None], sigmoid_loss(right / found.clip(1e-9), found)
        slope, bias = (
            regress(features, lambda scores: loss(scores + usual), 4, numpy.zeros((2, 1)))[:, 0] + _USUAL_CALIBRATION
        )
        return float(slope), float(bias)

    @property
    def completeness(self) -> float:
        """The probability that a record lacks no value, which those that it has cannot show."""
        return min(1.0, (self.wholly_right[0] + 4) / (self.wholly_right[1] + 5))


def _merged(by_source: Floats, columns: Iterable[list[int]]) -> Floats:
    return numpy.stack([by_source[:, own].sum(1) for own in columns], 1)
