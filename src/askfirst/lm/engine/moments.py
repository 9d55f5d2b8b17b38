"""The second moments of the inputs that a model's linear layers get on some data."""

from collections.abc import Sequence
from contextlib import ExitStack

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.pytorch_utils import Conv1D

from askfirst.lm.engine.attention import TreePlan
from askfirst.lm.engine.backbone import Backbone
from askfirst.lm.engine.packing import pack, pad, upload, within_budget
from askfirst.lm.engine.resuming import Ticker
from askfirst.lm.engine.sequences import Tokens

_MOST_BYTES = 2**31


def input_moments(backbone: Backbone, sequences: Sequence[Tokens], progress: Ticker) -> list[tuple[Tensor, Tensor]]:
    """Each block of trainable linear weights, as a view with a row for each input, and the moment of those inputs."""
    modules = backbone.model.base_model.modules()
    layers = [layer for layer in modules if isinstance(layer, nn.Linear | Conv1D) and layer.weight.requires_grad]
    size = _block_size([len(_by_input(layer)) for layer in layers])
    moments, blocks = _measure(backbone, layers, size, sequences, progress), list[tuple[Tensor, Tensor]]()
    for layer in layers:
        weights = _by_input(layer).split(size)
        # An expert that no token was sent to has had no input.
        own = moments.get(layer) or [weight.new_zeros(len(weight), len(weight)) for weight in weights]
        blocks += zip(weights, own, strict=True)
    return blocks


def _by_input(layer: nn.Module) -> Tensor:
    """A view of the weights with a row for each input, which is how Conv1D stores them."""
    weight = layer.get_parameter("weight").data
    return weight.T if isinstance(layer, nn.Linear) else weight


def _block_size(widths: Sequence[int]) -> int:
    """The width of a block. Where whole moments would take too much memory, only blocks on the diagonal are kept."""
    size = max(widths, default=1)
    while size > 1 and 4 * sum(width * min(width, size) for width in widths) > _MOST_BYTES:
        size = -(-size // 2)
    return size


def _measure(
    backbone: Backbone, layers: Sequence[nn.Module], size: int, sequences: Sequence[Tokens], progress: Ticker
) -> dict[nn.Module, list[Tensor]]:
    """The blocks of the second moment of each layer's inputs, scaled to a mean eigenvalue of 1."""
    moments: dict[nn.Module, list[Tensor]] = {}
    done = 0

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
                tokens, positions = upload([packed.tokens, packed.positions], backbone.device)
                backbone.run(tokens, positions, TreePlan(packed, backbone.device), bare=True)
            else:
                backbone.model.base_model(input_ids=upload(pad(rows), backbone.device), use_cache=False)
            progress(done := done + len(rows), len(sequences))
    for blocks in moments.values():
        if trace := sum(float(block.trace()) for block in blocks):
            scale = sum(map(len, blocks)) / trace
            for block in blocks:
                block.mul_(scale)
    return moments


def solve(positive: Tensor, right: Tensor) -> Tensor:
    """The inverse of a positive definite matrix, times `right`."""
    # Apple's GPUs lack this solver.
    place = torch.device("cpu") if right.is_mps else right.device
    return torch.cholesky_solve(right.to(place), torch.linalg.cholesky(positive.to(place))).to(right.device)
