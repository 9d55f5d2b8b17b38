"""All that it takes to answer one question."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy

from askfirst.data.kinds.sets import EMPTY_SET
from askfirst.memory.arrays import Flags, Floats, log_sigmoid
from askfirst.memory.centres import Centres
from askfirst.memory.classifier import Classifier, classifiers
from askfirst.memory.inherited import Inherited
from askfirst.memory.reading import Passages, divided
from askfirst.memory.remembering_encoder import RememberingEncoder
from askfirst.memory.trials import CLOSENESSES, FREEDOMS, Trials, calibrated

_FOCUS, _FIRMNESS = 20.0, 3.0
_AT_ONCE = 512


@dataclass(frozen=True)
class Judgement:
    """The memory's view of a text: each label's calibrated log-probability, likeliest first, and its familiarity.

    It gives the text so many of the first labels as are `chosen`: one, unless the answer `is_set`.
    """

    log_probabilities: dict[str, float]
    familiarity: float
    chosen: int = 1
    is_set: bool = False

    @property
    def best(self) -> str:
        return next(iter(self.log_probabilities))

    @property
    def labels(self) -> tuple[str, ...]:
        """The chosen labels in order. The empty set has a label of its own."""
        return tuple(sorted({*islice(self.log_probabilities, self.chosen)} - {EMPTY_SET})) or (EMPTY_SET,)

    @property
    def confidence(self) -> float:
        """The probability of the very label, or the very set, that was chosen."""
        if not self.is_set:
            return math.exp(self.log_probabilities[self.best])
        chosen, others = self.labels, (one for one in self.log_probabilities.items() if one[0] != EMPTY_SET)
        return math.prod(math.exp(own) if label in chosen else 1 - math.exp(own) for label, own in others)


@dataclass(frozen=True)
class Judge:
    """A `classifier` with its `trials`, and a `sieve` that tells boilerplate from content, if there has been any.

    A taught text has so many `passages` of content on average.
    """

    classifier: Classifier
    trials: Trials
    sieve: Classifier | None
    passages: float
    inherited: Inherited | None

    def views(self, texts: Sequence[str], encoder: RememberingEncoder) -> Iterator[Judgement]:
        for start in range(0, len(texts), _AT_ONCE):
            yield from self.views_of(self.read(Passages.of(divided(texts[start : start + _AT_ONCE], encoder), encoder)))

    def views_of(self, vectors: Floats) -> Iterator[Judgement]:
        labels = self.classifier.labels
        for start in range(0, len(vectors), _AT_ONCE):
            found, familiarities = self.weigh(vectors[start : start + _AT_ONCE])
            orders, chosen = (-found).argsort(kind="stable").tolist(), self.chosen(found).sum(1).tolist()
            for own, order, familiarity, count in zip(
                found.tolist(), orders, familiarities.tolist(), chosen, strict=True
            ):
                yield Judgement({labels[at]: own[at] for at in order}, familiarity, count, self.classifier.sets)

    def content(self, vectors: Floats) -> Floats:
        """The worth of each passage: nothing for content, and less the more it is like boilerplate."""
        return _FIRMNESS * log_sigmoid(self._log_odds_of_content(vectors))

    def read(self, passages: Passages) -> Floats:
        """A vector for each text. Where taught texts were short, a long one is read for the passage most like them."""
        if passages.are_whole:
            return passages.vectors
        vectors = passages.vectors
        likeness = self._log_odds_of_content(vectors) - _FOCUS * self.classifier.distances(vectors).min(1).clip(0)
        return passages.pooled(self.content(vectors) + likeness / self.passages**3)

    def _log_odds_of_content(self, vectors: Floats) -> Floats:
        if not self.sieve:
            return numpy.zeros(len(vectors))
        scores = self.sieve.linear(vectors) - CLOSENESSES[-1] * self.sieve.nearest(self.sieve.distances(vectors))
        return numpy.diff(scores)[:, 0]

    def weigh(self, vectors: Floats) -> tuple[Floats, Floats]:
        """For each text, the log-probability of each label, and its familiarity."""
        classifier, tuning = self.classifier, self.trials.tuning
        nearest = classifier.nearest(distances := classifier.distances(vectors))
        found = calibrated(self.scores(vectors, nearest, tuning.closeness), tuning.temperature, self.base)
        familiarity = self.trials.familiarity(nearest.min(1))
        if self.inherited:
            found = self.inherited.revised(vectors, found, classifier)
            familiarity = numpy.maximum(self.inherited.familiarity(vectors), familiarity * self.trials.distances.any())
        if (known := (bonus := classifier.recognised(distances)).any(1)).any():
            found[known] = calibrated(found[known].clip(-10) + bonus[known], 1, self.base)
        return found, familiarity

    def scores(self, vectors: Floats, nearest: Floats, closeness: float) -> Floats:
        """The scores before calibration. Only a label's distance beyond the nearest one's counts against it."""
        found: Floats = self.classifier.linear(vectors) - closeness * (nearest - nearest.min(1, keepdims=True))
        return found

    @property
    def base(self) -> Floats | None:
        return self.classifier.base_scores if self.classifier.sets else None

    def chosen(self, log_probabilities: Floats) -> Flags:
        """The labels that each text is given: its likeliest, and in a set any other that is likely enough."""
        best = numpy.arange(log_probabilities.shape[1]) == log_probabilities.argmax(1)[:, None]
        found: Flags = best | (self.classifier.sets & (log_probabilities >= numpy.log(self.trials.threshold)))
        return found


def sieve_of(content: Centres, boilerplate: Centres, weights: Floats | None = None) -> Classifier | None:
    """The classifier of passages into boilerplate and content, in that order. It is fitted unless it has `weights`."""
    if not boilerplate:
        return None
    sizes, both = [len(boilerplate), len(content)], (boilerplate, content)
    vectors, rows, squares = (
        numpy.concatenate([getattr(one, n) for one in both]) for n in ("vectors", "rows", "squares")
    )
    shares = numpy.eye(2, dtype=numpy.float32).repeat(sizes, 0)
    kinds = Centres([("", "boilerplate"), ("", "content")], vectors, rows, squares, shares, vectors[:0])
    return next(classifiers(kinds, False, FREEDOMS[-1:])) if weights is None else Classifier(kinds, weights, False)
