"""What a memory of format 2 knew: a linear discriminant on random Fourier features.

Its rows were never grouped, and their means alone would classify some points worse. So it stays, as it was, and has a
say among its own labels in proportion to its rows.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy

from askfirst.memory.arrays import Floats, log_softmax, places_of
from askfirst.memory.centres import Source
from askfirst.memory.classifier import Classifier
from askfirst.memory.trials import share_beyond

_DISTANCES = numpy.logspace(-4, 0.5, 256)


@dataclass(frozen=True)
class Inherited:
    """The features, and three rows for each of the `sources`.

    Its `weights` end in the bias, its `totals` sum its features, and its `spreads` are a histogram of its distances.
    """

    sources: list[Source]
    frequencies: Floats
    phases: Floats
    weights: Floats
    totals: Floats
    spreads: Floats

    def relabelled(self, now: Callable[[Source], Source | None]) -> "Inherited | None":
        kept = {place: new for place, source in enumerate(self.sources) if (new := now(source))}
        own = (rows[list(kept)] for rows in (self.weights, self.totals, self.spreads))
        return Inherited(list(kept.values()), self.frequencies, self.phases, *own) if kept else None

    def familiarity(self, vectors: Floats) -> Floats:
        features, labels = self._features(vectors), places_of(label for _, label in self.sources).values()
        means = numpy.stack([self.totals[own].sum(0) / self.spreads[own].sum() for own in labels])
        distances = (numpy.square(means).sum(1) - 2 * features @ means.T).min(1) + numpy.square(features).sum(1)
        return share_beyond(self.spreads.sum(0), _DISTANCES.searchsorted(distances))

    def _features(self, vectors: Floats) -> Floats:
        found: Floats = numpy.cos(vectors @ self.frequencies + self.phases) * math.sqrt(2 / len(self.phases))
        return found

    def revised(self, vectors: Floats, log_probabilities: Floats, classifier: Classifier) -> Floats:
        """The classifier's log-probabilities, with the part that falls to these labels divided anew."""
        scores = self._features(vectors) @ self.weights[:, :-1].T + self.weights[:, -1]
        labels = places_of(label for _, label in self.sources)
        own = log_softmax(numpy.column_stack([scores[:, columns].max(1) for columns in labels.values()]))
        columns, centres = [classifier.labels.index(label) for label in labels], classifier.centres
        say = float(self.spreads.sum() / (centres.rows @ numpy.nan_to_num(centres.shares[:, columns])).sum())
        found, theirs = log_probabilities.copy(), log_softmax(log_probabilities[:, columns])
        found[:, columns] += log_softmax(say * own + (1 - say) * theirs) - theirs
        return found
