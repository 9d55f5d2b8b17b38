"""A pull of each linear layer back to where it began, along the input directions that the old tasks rely on.

A layer's move changes its output only through the inputs that it gets. With O and N the second moments of the old and
the new data's inputs, (O + 3N + 0.1)⁻¹O keeps of a move the part that the old data would notice and the new can spare.
"""

import math
from collections.abc import Sequence
from contextlib import ExitStack

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.pytorch_utils import Conv1D

from askfirst.engine.backbone import Backbone
from askfirst.engine.optimizer import Optimisation
from askfirst.engine.packing import Tokens, pack, pad, within_budget

_NEW_WEIGHT, _FLOOR = 3.0, 0.1
# A pull costs about as much as a step, so several steps share one.
_PULLS, _FEWEST_STEPS_TO_A_PULL = 30, 4


class Anchor:
    """Pulls follow the learning rate. Together they shrink a move that only `old` would notice by exp(-`strength`)."""

    def __init__(self, backbone: Backbone, old: Sequence[Tokens], new: Sequence[Tokens], strength: float) -> None:
        self._strength = strength
        self._layers: list[tuple[Tensor, Tensor, Tensor]] = []
        olds, news = _input_moments(backbone, old), _input_moments(backbone, new)
        while olds:
            layer, moment = olds.popitem()
            total = moment + _NEW_WEIGHT * news.pop(layer, 0)
            total.diagonal().add_(_FLOOR)
            # Rows are inputs, as Conv1D stores them.
            weight = layer.weight.data.T if isinstance(layer, nn.Linear) else layer.weight.data
            self._layers.append((weight, weight.clone(), _solve(total, moment)))

    def pull(self, settings: Optimisation, done: int, steps: int) -> None:
        period = max(_FEWEST_STEPS_TO_A_PULL, steps // _PULLS)
        if done % period == 0:
            # The mean rate is half the peak.
            share = sum(settings.rate(step, steps) for step in range(done - period, done)) / (steps * settings.lr / 2)
            for weight, start, noticed in self._layers:
                weight.addmm_(noticed, weight - start, alpha=math.expm1(-self._strength * share))


def _input_moments(backbone: Backbone, sequences: Sequence[Tokens]) -> dict[nn.Linear | Conv1D, Tensor]:
    """The second moment of each learning layer's inputs, scaled to a mean eigenvalue of 1."""
    moments: dict[nn.Linear | Conv1D, Tensor] = {}

    def note(layer: nn.Linear | Conv1D, inputs: tuple[Tensor, ...]) -> None:
        # Otherwise a few tokens with huge activations, such as the first, would outweigh all the rest.
        rows = functional.normalize(inputs[0].flatten(0, -2).float())
        with torch.autocast(rows.device.type, enabled=False):
            moments[layer] = moments[layer].addmm_(rows.T, rows) if layer in moments else rows.T @ rows

    with backbone.inferring(), ExitStack() as hooks:
        for layer in backbone.model.base_model.modules():
            if isinstance(layer, nn.Linear | Conv1D) and layer.weight.requires_grad:
                hooks.enter_context(layer.register_forward_pre_hook(note))
        for group in within_budget(sequences, backbone.token_budget, padded=not backbone.packs):
            rows = [sequences[index] for index in group]
            if backbone.packs:
                packed = pack(rows)
                with backbone.reading(packed, list(range(len(packed.tokens)))):
                    pass
            else:
                backbone.padded_logits(pad(rows))
    return {layer: moment.mul_(len(moment) / trace) for layer, moment in moments.items() if (trace := moment.trace())}


def _solve(positive: Tensor, right: Tensor) -> Tensor:
    # Apple's GPUs lack this solver.
    place = torch.device("cpu") if right.is_mps else right.device
    return torch.cholesky_solve(right.to(place), torch.linalg.cholesky(positive.to(place))).to(right.device)
