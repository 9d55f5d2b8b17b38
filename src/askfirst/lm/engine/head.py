"""The output layer, applied by hand so that it runs only where there is a target and a few rows at a time."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from askfirst.lm.engine.hardware import Hardware
from askfirst.lm.engine.inference import Product, inference_product, linear
from askfirst.lm.engine.lora import token_rows
from askfirst.lm.engine.packing import with_rows

# A half-precision product is widened in a copy before it is added. This many rows of both stay in a CPU's cache.
_ROWS_IN_CACHE = 2048


class Head:
    """The output layer as its weights are now, cast once to the working precision.

    With `tokens`, which are in order, it has a logit for those alone.
    """

    def __init__(
        self, model: Any, hardware: Hardware, learning_rows: Tensor | None = None, tokens: Tensor | None = None
    ) -> None:
        self._hardware, self._learning_rows, self._tokens = hardware, learning_rows, tokens
        layer, config = model.get_output_embeddings(), model.config.get_text_config()
        self._token_rows = token_rows(layer)
        if self._token_rows:
            layer, ids, rows = self._token_rows
        self._weight, self._bias = layer.weight, getattr(layer, "bias", None)
        weight, dtype, own = self._weight.detach(), hardware.dtype, slice(None) if tokens is None else tokens
        if self._token_rows:
            weight = weight.index_copy(0, ids, rows.detach().to(weight.dtype))
        self._working_weight = weight[own].to(dtype)
        self._working_bias = None if self._bias is None else self._bias.detach()[own].to(dtype)
        self._scale = (getattr(config, "logit_scale", None) or 1) / (getattr(config, "logits_scaling", None) or 1)
        self._cap = getattr(config, "final_logit_softcapping", None)
        self._dtype = dtype
        self._product: Product = partial(linear, weight=self._working_weight, bias=self._working_bias)

    def prepare_for_inference(self, int8: bool) -> None:
        """Make `logits` faster, at the price of `backward`."""
        # A few features of GPT-2's last hidden state are far larger than the rest.
        self._product = inference_product(self._working_weight, self._working_bias, self._dtype, int8, outliers=True)
        del self._working_weight

    def logits(self, hidden: Tensor) -> Tensor:
        inputs = with_rows(hidden.detach().to(self._dtype), self._hardware.spare_rows(len(hidden)))
        logits = self._product(inputs)[: len(hidden)].float()
        if self._scale != 1:
            logits.mul_(self._scale)
        return logits if self._cap is None else logits.div_(self._cap).tanh_().mul_(self._cap)

    def backward(self, hidden: Tensor, logits: Tensor, gradient: Tensor) -> Tensor:
        """Add to the layer's gradients, and return that of `hidden`. The logits' `gradient` is overwritten."""
        weight, columns = self._working_weight, self._tokens
        if self._cap is not None:
            gradient.mul_(1 - (logits / self._cap).square_())
        if self._scale != 1:
            gradient.mul_(self._scale)
        if self._bias is not None and self._bias.requires_grad:
            (self._bias if columns is None else self._bias[columns]).backward(gradient.sum(0).to(self._bias.dtype))
        if self._token_rows:
            _, ids, trainable = self._token_rows
            trainable.backward(_of_tokens(gradient, columns, ids).T @ hidden.detach().float())
        spare = self._hardware.spare_rows(len(hidden))
        gradient, inputs = (with_rows(tensor.to(weight.dtype), spare) for tensor in (gradient, hidden.detach()))
        if self._weight.requires_grad:
            if self._weight.grad is None:
                self._weight.grad = torch.zeros_like(self._weight)
            total = self._weight.grad
            if (learning := self._learning_rows) is not None:
                total.index_add_(0, learning, (_of_tokens(gradient, columns, learning).T @ inputs).to(total.dtype))
            elif columns is not None:
                total.index_add_(0, columns, (gradient.T @ inputs).to(total.dtype))
            elif total.dtype == gradient.dtype:
                total.addmm_(gradient.T, inputs)
            else:
                size = _ROWS_IN_CACHE if total.is_cpu else len(total)
                for part, of_part in zip(total.split(size), gradient.T.split(size), strict=True):
                    part.add_(of_part @ inputs)
        return torch.mm(gradient, weight)[: len(hidden)].to(hidden.dtype)


def _of_tokens(gradient: Tensor, columns: Tensor | None, tokens: Tensor) -> Tensor:
    if columns is None:
        return gradient[:, tokens]
    places = torch.searchsorted(columns, tokens).clamp_(max=len(columns) - 1)
    return gradient[:, places].mul_(columns[places] == tokens)
