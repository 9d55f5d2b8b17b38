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


class Shield:
    def __init__(self, reliance, strength, settings, steps):
        self._layers = [(layer, layer.weight.detach().clone(), matrix) for layer, matrix in reliance.items()]
        self._strength, self._settings, self._steps, self._owed = strength, settings, steps, 0.0

    def pull(self, step):
        settings, steps = self._settings, self._steps
        self._owed += self._strength * settings.rate(step, steps) / (steps * settings.lr / 2)
        if (step + 1) % max(4, steps // 30) == 0:
            share, self._owed = -math.expm1(-self._owed), 0.0
            for layer, start, matrix in self._layers:
                weight = layer.weight.data
                if isinstance(layer, torch.nn.Linear):
                    weight.addmm_(weight - start, matrix.T, alpha=-share)
                else:
                    weight.addmm_(matrix, weight - start, alpha=-share)
