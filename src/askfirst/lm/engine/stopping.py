"""The rule by which training ends early, once the new examples' answers are learned."""

from collections.abc import Sequence
from dataclasses import dataclass

_LEAST_GAIN = 0.02


@dataclass(frozen=True)
class Stopping:
    """Training ends one `epoch` of steps after the first in which the answers' mean probability reaches `enough`.

    Noisy labels can keep it below that, so it also ends once an epoch gains next to nothing. Either counts only
    halfway or more from `guessing`, which a model gets by knowing only how common each answer is, to certainty.
    """

    epoch: int
    enough: float
    guessing: float = 0.0

    def steps(self, probabilities: Sequence[Sequence[float]], most: int) -> int:
        """The steps to train for, given each past step's sum of answer probabilities and its number of answers."""
        before = 0.0
        for end in range(self.epoch, len(probabilities) + 1, self.epoch):
            total, count = map(sum, zip(*probabilities[end - self.epoch : end], strict=True))
            mean = total / count
            if mean >= (1 + self.guessing) / 2 and (mean >= self.enough or mean < before + _LEAST_GAIN):
                return min(most, end + self.epoch)
            before = mean
        return most
