"""Linear layers of a model that will only answer, converted once to the form in which they multiply fastest."""

import warnings
from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.pytorch_utils import Conv1D

_USUAL_ROWS = 16

Product = Callable[[Tensor], Tensor]
"""A linear layer as a function of its input rows."""


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`functional.linear`, without gradients."""
    if _suits_onednn(weight):
        result: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
        return result
    return functional.linear(rows, weight, bias)


def frozen_product(weight: Tensor, bias: Tensor | None, dtype: torch.dtype, int8: bool) -> Product:
    weight, bias = weight.detach().to(dtype).contiguous(), None if bias is None else bias.detach().to(dtype)
    if int8:
        return partial(_int8_linear, packed=_quantized(weight, bias))
    if _suits_onednn(weight):
        weight = torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS)
    return partial(linear, weight=weight, bias=bias)


def freeze_linears(body: nn.Module, trial: Callable[[], object], int8: bool) -> bool:
    """Convert the linear layers of `body`, unless a `trial` run shows that it does more with one than call it."""
    places = [
        (parent, name)
        for parent in body.modules()
        for name, child in parent.named_children()
        # Adapters are small, and PEFT reads their weights. It keeps each in a dictionary.
        if type(child) in (nn.Linear, Conv1D) and not isinstance(parent, nn.ModuleDict)
    ]
    stand_ins = [_StandIn(getattr(parent, name)) for parent, name in places]
    for place, stand_in in zip(places, stand_ins, strict=True):
        setattr(*place, stand_in)
    try:
        trial()
    except AttributeError:
        for place, stand_in in zip(places, stand_ins, strict=True):
            setattr(*place, stand_in.layer)
        return False
    for stand_in in stand_ins:
        stand_in.prepare_for_inference(int8)
    return True


class _StandIn(nn.Module):
    """A linear layer that can only be called. Until it is frozen, it notes the precision that it is called in."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.layer, self._dtype = layer, layer.weight.dtype
        self._product: Product | None = None

    def forward(self, rows: Tensor) -> Tensor:
        if self._product:
            return self._product(rows)
        result: Tensor = self.layer(rows)
        self._dtype = result.dtype
        return result

    def prepare_for_inference(self, int8: bool) -> None:
        weight = self.layer.weight.T if isinstance(self.layer, Conv1D) else self.layer.weight
        self._product = frozen_product(weight, self.layer.bias, self._dtype, int8)
        del self.layer


def _suits_onednn(weight: Tensor) -> bool:
    return weight.device.type == "cpu" and weight.dtype == torch.float32 and _has_onednn()


@cache
def _has_onednn() -> bool:
    """On x86 CPUs oneDNN multiplies a few rows by a wide matrix up to three times as fast as the default BLAS.

    Torch's calls for it are private, so a release may lack them, or take other arguments.
    """
    ones = torch.ones(2, 2, dtype=torch.float32, device="cpu")
    try:
        weight = torch.ops.mkldnn._reorder_linear_weight(ones, _USUAL_ROWS)
        torch.ops.mkldnn._linear_pointwise(ones, weight, None, "none", [], "")
    except (AttributeError, RuntimeError):
        return False
    return torch.backends.cpu.get_cpu_capability().startswith("AVX")


def _quantized(weight: Tensor, bias: Tensor | None) -> tuple[object, Tensor | None]:
    """The weights in eight bits, with a scale for each output."""
    scales = (weight.abs().amax(1) / 127).clamp_(min=1e-12).double()
    # Torch deprecates these tensors, but none of its other int8 products is fast on a CPU for a few rows.
    with warnings.catch_warnings(action="ignore"):
        integers = torch.quantize_per_channel(weight, scales, torch.zeros_like(scales).long(), 0, torch.qint8)
    return torch.ops.quantized.linear_prepack(integers, None), bias


def _int8_linear(rows: Tensor, packed: tuple[object, Tensor | None]) -> Tensor:
    """Torch rounds all rows on one scale, set by their extremes, which would make an answer depend on its batch.

    So each row is brought to the range from -1 to 1, and one more row holds both of those.
    """
    (weight, bias), flat = packed, rows.flatten(0, -2)
    scales = flat.abs().amax(1, keepdim=True).clamp_(min=1e-12)
    scaled = functional.pad(flat / scales, (0, 0, 0, 1), value=1)
    scaled[-1, 0] = -1
    result: Tensor = torch.ops.quantized.linear_dynamic(scaled, weight, True)[:-1].mul_(scales)
    return (result if bias is None else result.add_(bias)).view(*rows.shape[:-1], -1)
