"""Linear layers prepared for inference: converted once to the form in which they multiply fastest."""

from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.pytorch_utils import Conv1D

_USUAL_ROWS = 16
# Inputs get seven bits: with eight, the sums would saturate on x86 CPUs that lack VNNI.
_WEIGHT_LEVELS, _INPUT_LEVELS = 127, 63

Product = Callable[[Tensor], Tensor]
"""A linear layer as a function of its input rows."""


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`functional.linear`, without gradients."""
    if _suits_onednn(weight):
        result: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
        return result
    return functional.linear(rows, weight, bias)


def inference_product(
    weight: Tensor, bias: Tensor | None, dtype: torch.dtype, int8: bool, *, outliers: bool = False
) -> Product:
    """The layer's fastest form. Inputs with `outliers` get twice the bits, or their small features would vanish."""
    weight, bias = weight.detach().to(dtype).contiguous(), None if bias is None else bias.detach().to(dtype)
    if int8:
        return _int8_product(weight, bias, outliers)
    if _suits_onednn(weight):
        weight = torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS)
    return partial(linear, weight=weight, bias=bias)


def prepare_linears(body: nn.Module, trial: Callable[[], object], int8: bool) -> bool:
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
    """A linear layer that can only be called. Until it is prepared, it notes the precision that it is called in."""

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
        self._product = inference_product(weight, self.layer.bias, self._dtype, int8)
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


def _int8_product(weight: Tensor, bias: Tensor | None, outliers: bool) -> Product:
    """The weights in eight bits, with a scale for each output. No input row affects another's result."""
    integers, scales = _quantized(weight, _WEIGHT_LEVELS)
    kernel = partial(_dynamic_product, outliers=outliers) if _has_onednn() else _weight_only_product
    multiply = kernel(integers.to(torch.int8), scales[:, 0])

    def product(rows: Tensor) -> Tensor:
        result = multiply(rows.flatten(0, -2))
        return (result if bias is None else result.add_(bias)).view(*rows.shape[:-1], -1)

    return product


def _quantized(rows: Tensor, levels: int) -> tuple[Tensor, Tensor]:
    """The rows as whole numbers from -`levels` to `levels`, and each row's scale."""
    scales = rows.abs().amax(1, keepdim=True).clamp_(min=1e-12).div_(levels)
    return (rows / scales).round_(), scales


def _dynamic_product(weight: Tensor, scales: Tensor, outliers: bool) -> Product:
    """oneDNN's integer product, for which each input row is quantized too."""
    packed = torch.ops.onednn.qlinear_prepack(weight, [_USUAL_ROWS, weight.shape[1]])
    zeros = torch.zeros_like(scales, dtype=torch.int32)

    def product(rows: Tensor) -> Tensor:
        inputs, row_scales = _quantized(rows, _INPUT_LEVELS)
        if outliers:
            # What the rounding lost goes through as further rows.
            rest, rest_scales = _quantized(rows - inputs * row_scales, _INPUT_LEVELS)
            inputs, row_scales = torch.cat([inputs, rest]), torch.cat([row_scales, rest_scales])
        # It is fast only on unsigned inputs, so they get a zero point.
        unsigned = inputs.add_(_INPUT_LEVELS).to(torch.uint8)
        result: Tensor = torch.ops.onednn.qlinear_pointwise(
            unsigned, 1.0, _INPUT_LEVELS, packed, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
        ).mul_(row_scales)
        return result[: len(rows)].add_(result[len(rows) :]) if outliers else result

    return product


def _weight_only_product(weight: Tensor, scales: Tensor) -> Product:
    """Torch's product of floats and int8 weights, which it vectorises on Arm. There it reads eight inputs at a time."""
    padded = partial(functional.pad, pad=(0, -weight.shape[1] % 8))
    weight = padded(weight)
    return lambda rows: torch._weight_int8pack_mm(padded(rows).contiguous(), weight, scales)
