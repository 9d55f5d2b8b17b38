"""The rule by which training ends early, once the new examples' answers are learned."""

from collections.abc import Sequence
from dataclasses import dataclass

_LEAST_GAIN = 0.02


@dataclass(frozen=True)
class Stopping:
    """Training ends one `epoch` of steps after the first in which the answers' mean chance reaches `enough`.

    Noisy labels can keep it below that, so it also ends once an epoch gains next to nothing. Either counts only
    halfway or more from `guessing`, the mean chance of a model that knows only how common each answer is, to certainty.
    """

    epoch: int
    enough: float
    guessing: float = 0.0

    def steps(self, chances: Sequence[Sequence[float]], most: int) -> int:
        """The steps to train for, given for each step so far the sum of its answers' chances and their number."""
        before = 0.0
        for end in range(self.epoch, len(chances) + 1, self.epoch):
            total, count = map(sum, zip(*chances[end - self.epoch : end], strict=True))
            mean = total / count
            if mean >= (1 + self.guessing) / 2 and (mean >= self.enough or mean < before + _LEAST_GAIN):
                return min(most, end + self.epoch)
            before = mean
        return most
