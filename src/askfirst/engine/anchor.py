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
from askfirst.engine.packing import Tokens, pack, pad, upload, within_budget

_NEW_WEIGHT, _FLOOR = 3.0, 0.1
# A pull costs about as much as a step, so several steps share one.
_PULLS, _FEWEST_STEPS_TO_A_PULL = 30, 4
_MOST_BYTES = 2**31


class Anchor:
    """Pulls follow the learning rate. Together they shrink a move that only `old` would notice by exp(-`strength`)."""

    def __init__(self, backbone: Backbone, old: Sequence[Tokens], new: Sequence[Tokens], strength: float) -> None:
        self._strength = strength
        self._blocks: list[tuple[Tensor, Tensor, Tensor]] = []
        modules = backbone.model.base_model.modules()
        layers = [layer for layer in modules if isinstance(layer, nn.Linear | Conv1D) and layer.weight.requires_grad]
        size = _block_size([len(_by_input(layer)) for layer in layers])
        olds, news = (_input_moments(backbone, layers, size, sequences) for sequences in (old, new))
        while olds:
            layer, moments = olds.popitem()
            rivals = news.pop(layer, None) or [torch.zeros_like(moment) for moment in moments]
            for weight, moment, rival in zip(_by_input(layer).split(size), moments, rivals, strict=True):
                total = moment + _NEW_WEIGHT * rival
                total.diagonal().add_(_FLOOR)
                self._blocks.append((weight, weight.clone(), _solve(total, moment)))

    def pull(self, settings: Optimisation, done: int, steps: int) -> None:
        period = max(_FEWEST_STEPS_TO_A_PULL, steps // _PULLS)
        if done % period == 0:
            # The mean rate is half the peak.
            share = sum(settings.rate(step, steps) for step in range(done - period, done)) / (steps * settings.lr / 2)
            for weight, start, noticed in self._blocks:
                weight.addmm_(noticed, weight - start, alpha=math.expm1(-self._strength * share))


def _by_input(layer: nn.Module) -> Tensor:
    """A view of the weights with a row for each input, which is how Conv1D stores them."""
    weight = layer.get_parameter("weight").data
    return weight.T if isinstance(layer, nn.Linear) else weight


def _block_size(widths: Sequence[int]) -> int:
    """Where whole moments would take too much memory, only blocks along their diagonals are kept."""
    size = max(widths, default=1)
    while size > 1 and 4 * sum(width * min(width, size) for width in widths) > _MOST_BYTES:
        size = -(-size // 2)
    return size


def _input_moments(
    backbone: Backbone, layers: Sequence[nn.Module], size: int, sequences: Sequence[Tokens]
) -> dict[nn.Module, list[Tensor]]:
    """The blocks of the second moment of each layer's inputs, scaled to a mean eigenvalue of 1."""
    moments: dict[nn.Module, list[Tensor]] = {}

    def note(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        # Otherwise a few tokens with huge activations, such as the first, would outweigh all the rest.
        parts = functional.normalize(inputs[0].flatten(0, -2).float()).nan_to_num_().split(size, dim=1)
        if layer not in moments:
            moments[layer] = [part.new_zeros(part.shape[1], part.shape[1]) for part in parts]
        for moment, part in zip(moments[layer], parts, strict=True):
            moment.addmm_(part.T, part)

    with backbone.inferring(), ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(note))
        for group in within_budget(sequences, backbone.token_budget, padded=not backbone.packs):
            rows = [sequences[index] for index in group]
            if backbone.packs:
                packed = pack(rows)
                with backbone.reading(packed, list(range(len(packed.tokens)))):
                    pass
            else:
                backbone.model.base_model(input_ids=upload(pad(rows), backbone.device), use_cache=False)
    for blocks in moments.values():
        if trace := sum(float(block.trace()) for block in blocks):
            torch._foreach_mul_(blocks, sum(map(len, blocks)) / trace)
    return moments


def _solve(positive: Tensor, right: Tensor) -> Tensor:
    # Apple's GPUs lack this solver.
    place = torch.device("cpu") if right.is_mps else right.device
    return torch.cholesky_solve(right.to(place), torch.linalg.cholesky(positive.to(place))).to(right.device)
