"""Which directions of each linear layer's input some sequences use. A move along the others leaves them unaffected."""

from collections.abc import Sequence
from contextlib import ExitStack

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.pytorch_utils import Conv1D

from askfirst.engine.backbone import Backbone
from askfirst.engine.packing import Tokens, pack, pad, within_budget


def input_moments(backbone: Backbone, sequences: Sequence[Tokens]) -> dict[nn.Module, Tensor]:
    """The second moment of each layer's inputs, scaled to a mean eigenvalue of 1."""
    moments: dict[nn.Module, Tensor] = {}

    def note(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        # A few tokens have activations a thousand times the others'.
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
    return {layer: moment.mul_(len(moment) / moment.trace()) for layer, moment in moments.items()}


def reliance(backbone, old, new, floor, rival):
    """For each layer a matrix that keeps, of a move, the part that `old` would notice."""
    olds = input_moments(backbone, old)
    news = input_moments(backbone, new) if rival else {}
    found = {}
    for layer, moment in olds.items():
        total = moment + floor * torch.eye(len(moment), device=moment.device)
        if rival:
            total += rival * news.pop(layer)
        found[layer] = torch.cholesky_solve(moment, torch.linalg.cholesky(total))
    return found
