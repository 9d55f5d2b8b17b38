"""A pull of the weights back to where they began, so that only moves which the loss keeps asking for remain."""

import math
from collections.abc import Iterable

from torch import Tensor

from askfirst.engine.optimizer import Optimisation

# A pull is a pass over all the weights, so a few steps share one.
_STEPS_TO_A_PULL = 4


class Anchor:
    """Pulls follow the learning rate. Over all the `steps`, they shrink a move by about exp(-`settings.anchor`)."""

    def __init__(self, weights: Iterable[Tensor], settings: Optimisation, steps: int) -> None:
        self._settings, self._steps = settings, steps
        self._starts = [(weight.data, weight.detach().clone()) for weight in weights if settings.anchor]

    def pull(self, step: int) -> None:
        settings, steps = self._settings, self._steps
        if self._starts and (step + 1) % _STEPS_TO_A_PULL == 0:
            # The mean rate is half the peak.
            share = _STEPS_TO_A_PULL * settings.rate(step, steps) / (steps * settings.lr / 2)
            for weight, start in self._starts:
                weight.lerp_(start, -math.expm1(-settings.anchor * share))
