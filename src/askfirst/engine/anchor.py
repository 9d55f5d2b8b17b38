"""A pull of the weights back to where they began, so that only moves which the loss keeps asking for remain."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from askfirst.engine.optimizer import Optimisation

# A pull is a pass over all the weights, so a few steps share one.
_STEPS_TO_A_PULL = 4


class Anchor:
    """Pulls follow the learning rate. Over all the `steps`, they shrink a move by about exp(-`settings.anchor`)."""

    def __init__(self, weights: Iterable[Tensor], settings: Optimisation, steps: int) -> None:
        self._settings, self._steps = settings, steps
        self._weights = [weight.data for weight in weights if settings.anchor]
        self._starts = [weight.clone() for weight in self._weights]

    def pull(self, step: int) -> None:
        settings, steps = self._settings, self._steps
        if self._starts and (step + 1) % _STEPS_TO_A_PULL == 0:
            # The mean rate is half the peak.
            share = _STEPS_TO_A_PULL * settings.rate(step, steps) / (steps * settings.lr / 2)
            torch._foreach_lerp_(self._weights, self._starts, -math.expm1(-settings.anchor * share))
