"""Replay that grows with the number of old labels."""

from collections.abc import Sequence
from dataclasses import dataclass

from askfirst.data import Task
from askfirst.records import TaskRecord
from askfirst.training.sampling import SamplingPart

_MOST_SAMPLES = 1000


@dataclass
class ReplayPerLabel(SamplingPart):
    """Shows at least `samples` of each old label in an epoch, unless γ was given."""

    samples: int

    def fewest_samples(self, old: Sequence[Task | TaskRecord]) -> int:
        return min(_MOST_SAMPLES, self.samples * sum(len(task.labels) for task in old))
