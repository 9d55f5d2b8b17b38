"""Averaging the gradients of processes that each hold the whole model, by torch's DistributedDataParallel."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from askfirst.lm.engine.processes import Processes

Averaging = Callable[[Tensor], Tensor]
"""A function that returns its tensor. The backward pass from there averages all gradients so far, as it goes."""


def averaging(weights: Iterable[nn.Parameter], processes: Processes) -> Averaging:
    return DistributedDataParallel(
        _AllWeights(weights), process_group=processes.group, init_sync=False, gradient_as_bucket_view=True
    )


class _AllWeights(nn.Module):
    """Makes a tensor depend on every weight, since torch waits for each, and the output layer is not in the graph."""

    def __init__(self, weights: Iterable[nn.Parameter]) -> None:
        super().__init__()
        self.weights = nn.ParameterList(weights)

    def forward(self, outputs: Tensor) -> Tensor:
        joined: Tensor = _Depending.apply(outputs, *self.weights)  # type: ignore[no-untyped-call]
        return joined


class _Depending(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, outputs: Tensor, *weights: Tensor) -> Tensor:
        return outputs.view_as(outputs)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return gradients[0], *[None] * (len(context.needs_input_grad) - 1)
