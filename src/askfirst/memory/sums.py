"""One question's running sums, and the linear discriminant analysis that they give.

Sums do not depend on the order of their rows, so a stream of tasks ends where learning them all at once would.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import torch
from torch import Tensor

Source = tuple[str, str]
"""A task and one of its labels. Two tasks' rows are summed apart, since either may rename the label."""

Key = TypeVar("Key")
_SHRINKAGE = 0.03
# Texts that are all alike would leave nothing but rounding errors in the covariance.
_LEAST_VARIANCE = 0.02
_FOLDS, _MOST_ROWS_LEFT_OUT = 5, 1500
_TEMPERATURES = torch.logspace(-1.6, 1, 79)
_ROWS, _RIGHT, _SCORES = 0, 1, slice(2, None)
_DISTANCES = torch.logspace(-4, 0.5, 256)


@dataclass(frozen=True)
class Discriminant:
    """A classifier that takes each label's rows to be Gaussian, with one covariance for all."""

    labels: list[str]
    means: Tensor
    weights: Tensor

    @classmethod
    def of(cls, labels: list[str], counts: Tensor, totals: Tensor, moment: Tensor) -> "Discriminant":
        means = totals / counts[:, None]
        covariance = (moment - totals.T @ means) / max(1.0, float(counts.sum()) - len(labels))
        # Shrinking towards the mean variance makes it invertible, however few the rows are.
        variance = covariance.diagonal().mean().clamp(min=_LEAST_VARIANCE / len(covariance))
        covariance.mul_(1 - _SHRINKAGE).diagonal().add_(_SHRINKAGE * variance)
        # The means have much in common, which would only cost precision.
        centred = (means - means.mean(0)).T
        weights = torch.cholesky_solve(centred.double(), torch.linalg.cholesky(covariance.double())).float()
        # Few rows make the labels look further apart. In units of that distance, one temperature fits any number.
        return cls(labels, means, (weights / (centred * weights).sum(0).mean().clamp(min=1e-6)).contiguous())

    def scores(self, rows: Tensor) -> Tensor:
        """Each row's log-likelihood under each label, less a constant of the row and over a constant of the sums."""
        centre = self.means.mean(0)
        return (rows - centre) @ self.weights - ((self.means - centre) * self.weights.T).sum(1) / 2


@dataclass
class Sums:
    """All that is kept of one question's rows.

    For each source, `totals` has the sum of its rows and `spreads` a histogram of their distances from their label's
    mean, which also counts them. `trials` is the record on rows that were left out: their number, how many were right,
    and their Brier score at each temperature. `files` name where the sums are stored, until they change.
    """

    read_moment: Callable[[], Tensor]
    totals: dict[Source, Tensor] = field(default_factory=dict)
    spreads: dict[Source, Tensor] = field(default_factory=dict)
    trials: Tensor = field(default_factory=lambda: torch.zeros(2 + len(_TEMPERATURES)))
    files: tuple[str, str] | None = None

    @cached_property
    def moment(self) -> Tensor:
        """The sum of every row's outer product. It is large, and answering does not need it."""
        return self.read_moment()

    @cached_property
    def classifier(self) -> Discriminant:
        return self.discriminant()

    def add(self, sources: Sequence[Source], rows: Tensor) -> None:
        """Add rows, each from its source."""
        self._change()
        self.moment = self.moment.addmm(rows.T, rows)
        for source, own in _places(sources).items():
            total = self.totals[source] = self.totals.get(source, 0) + rows[own].sum(0)
            spread = self.spreads.get(source, torch.zeros(len(_DISTANCES) + 1))
            count = float(spread.sum()) + len(own)
            # A row is measured from the mean of the others, as a new text will be.
            distances = (rows[own] - (total - rows[own]) / max(count - 1, 1)).square().sum(1)
            self.spreads[source] = spread + torch.bucketize(distances, _DISTANCES).bincount(minlength=len(spread))

    def relabel(self, now: Callable[[Source], Source | None]) -> None:
        """Rename, merge or drop sources. Of one that is dropped, only its share in the covariance stays."""
        totals, spreads, self.totals, self.spreads = self.totals, self.spreads, {}, {}
        for source, total in totals.items():
            if (new := now(source)) is None or new[1] != source[1]:
                self._change()
            if new is None:
                self.moment = self.moment - total.outer(total) / spreads[source].sum()
            else:
                self.totals[new] = self.totals.get(new, 0) + total
                self.spreads[new] = self.spreads.get(new, 0) + spreads[source]

    def discriminant(self, less_labels: Sequence[str] = (), less_rows: Tensor | None = None) -> Discriminant:
        """The classifier of these sums, or of them without some of their rows."""
        sources = _places([label for _, label in self.totals])
        labels, moment = sorted(sources), self.moment
        all_totals, all_counts = torch.stack([*self.totals.values()]), torch.stack([*self.spreads.values()]).sum(1)
        totals, counts = (
            torch.stack([one[sources[label]].sum(0) for label in labels]) for one in (all_totals, all_counts)
        )
        if less_rows is not None:
            places = torch.tensor([labels.index(label) for label in less_labels])
            totals.index_add_(0, places, less_rows, alpha=-1)
            counts, moment = counts - places.bincount(minlength=len(labels)), moment - less_rows.T @ less_rows
        return Discriminant.of(labels, counts, totals, moment)

    def cross_validate(self, labels: Sequence[str], rows: Tensor) -> float | None:
        """Classify rows that were just added, leaving them out a fold at a time, and return the share that is right."""
        if len(self.labels) < 2:
            return None
        # Every fold has rows of every label, and leaves some of each in the sums.
        order = [row for own in _places(labels).values() for row in own]
        order = order[:: -(-len(order) // _MOST_ROWS_LEFT_OUT)]
        trials, doubt = torch.zeros_like(self.trials), 1 / (len(order) + 2)
        for fold in filter(None, (order[start::_FOLDS] for start in range(_FOLDS))):
            without = self.discriminant([labels[row] for row in fold], rows[fold])
            scores, truth = without.scores(rows[fold]), [without.labels.index(labels[row]) for row in fold]
            # As in Platt's scaling, a little doubt keeps rows that are all right from asking for certainty.
            wanted = torch.eye(len(without.labels))[truth] * (1 - doubt) + doubt / len(without.labels)
            trials[_SCORES] += torch.stack(
                [((scores / one).softmax(1) - wanted).square().sum() for one in _TEMPERATURES]
            )
            trials[[_ROWS, _RIGHT]] += torch.tensor([len(fold), float((scores.argmax(1) == torch.tensor(truth)).sum())])
        # Earlier trials were of smaller sums, and count for less the more these have grown.
        self.trials = self.trials * (1 - len(rows) / sum(float(own.sum()) for own in self.spreads.values())) + trials
        return float(trials[_RIGHT] / trials[_ROWS])

    @property
    def labels(self) -> set[str]:
        return {label for _, label in self.totals}

    @property
    def temperature(self) -> float:
        """The divisor that made the scores of left-out rows the best probabilities."""
        return float(_TEMPERATURES[self.trials[_SCORES].argmin()])

    @property
    def error_rate(self) -> float:
        """The share of left-out rows that were wrong, by Laplace's rule, so that it is never 0."""
        return float((self.trials[_ROWS] - self.trials[_RIGHT] + 1) / (self.trials[_ROWS] + 2))

    @property
    def skill(self) -> float:
        """The accuracy on left-out rows, on a scale from 0 for guessing to 1 for no error."""
        chance = 1 / len(self.labels)
        return (
            (float(self.trials[_RIGHT] / self.trials[_ROWS]) - chance) / (1 - chance)
            if chance < 1 and self.trials[_ROWS]
            else 0
        )

    def familiarity(self, rows: Tensor, means: Tensor) -> Tensor:
        """For each row, the share of the summed rows that lie further from their label's mean than it does from any."""
        spread = torch.stack([*self.spreads.values()]).sum(0)
        further = (spread.sum() - spread.cumsum(0) + spread / 2) / spread.sum()
        return further[torch.bucketize(torch.cdist(rows, means).square().amin(1), _DISTANCES)]

    def _change(self) -> None:
        self.files = None
        vars(self).pop("classifier", None)


def _places(keys: Sequence[Key]) -> dict[Key, list[int]]:
    places = defaultdict(list)
    for place, key in enumerate(keys):
        places[key].append(place)
    return places
