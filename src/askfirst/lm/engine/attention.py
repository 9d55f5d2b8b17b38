"""Attention over a packed row, plugged into Transformers' attention interface.

Every other layer treats tokens one by one, so it runs on the prefix tree's nodes as they are. Attention alone needs
whole sequences: it gathers them into short padded blocks, so its cost follows each sequence's length, not the row's.
"""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface

from askfirst.lm.engine.packing import Packed, pad, upload, with_rows

NAME = "askfirst"
_SHORTEST_IN_BLOCK = 0.65
# On a GPU, padding a block up to this size costs less than launching another block's kernels.
_FREE_SLOTS_ON_A_GPU = 8192
# cuDNN plans each new shape afresh, and here the shapes keep changing.
_GPU_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
# On a CPU, the backward pass over sequences up to this length is faster in fp32 than in half precision.
_LONGEST_IN_FP32 = 192


@dataclass(frozen=True)
class Options:
    """The settings of one attention layer."""

    dropout: float
    scale: float | None
    window: int | None
    cap: float | None


class AttentionPlan(Protocol):
    """A rule for which tokens of a row attend to which."""

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, options: Options) -> Tensor:
        """Each tensor, and the result, is (tokens, heads, head size)."""


class TreePlan:
    """The plan for a prefix tree, in which each node attends to itself and its ancestors."""

    def __init__(self, packed: Packed, device: torch.device) -> None:
        blocks: list[list[list[int]]] = []
        free = _FREE_SLOTS_ON_A_GPU if device.type == "cuda" else 0
        for path in sorted(packed.paths, key=len, reverse=True):
            rows, width = (len(blocks[-1]), len(blocks[-1][0])) if blocks else (0, 0)
            if not rows or (len(path) < _SHORTEST_IN_BLOCK * width and (rows + 1) * width > free):
                blocks.append([])
            blocks[-1].append(path)
        nodes = [node for block in blocks for path in pad(block) for node in path]
        self._shapes = [(len(block), len(block[0])) for block in blocks]
        self._nodes = upload(nodes, device)
        self._slots = upload(_first_slots(nodes), device)

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, options: Options) -> Tensor:
        if query.is_cpu and query.requires_grad and self._shapes[0][1] <= _LONGEST_IN_FP32:
            with torch.autocast("cpu", enabled=False):
                return self._attend(query.float(), key.float(), value.float(), options).to(value.dtype)
        return self._attend(query, key, value, options)

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, options: Options) -> Tensor:
        sizes = [rows * length for rows, length in self._shapes]
        gathered = [_gather(tensor, self._nodes).split(sizes) for tensor in (query, key, value)]
        outputs = []
        for shape, *block in zip(self._shapes, *gathered, strict=True):
            queries, keys, values = (tensor.unflatten(0, shape).transpose(1, 2) for tensor in block)
            visible = None
            if options.cap is not None or (options.window is not None and shape[1] > options.window):
                visible = visible_keys(torch.arange(shape[1], device=query.device), shape[1], options.window)
            outputs.append(attention(queries, keys, values, visible, options).transpose(1, 2).flatten(0, 1))
        return _gather(torch.cat(outputs), self._slots)


@dataclass(frozen=True)
class PaddedPlan:
    """A plan for the first `tokens` of a row, whose others are padding."""

    plan: AttentionPlan
    tokens: int

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, options: Options) -> Tensor:
        own = self.plan.attend(layer, query[: self.tokens], key[: self.tokens], value[: self.tokens], options)
        return with_rows(own, len(query) - self.tokens)


def _gather(tensor: Tensor, rows: Tensor) -> Tensor:
    """`tensor[rows]`. On a CPU a lookup's backward pass takes a third of the time of `index_select`'s."""
    if tensor.is_cpu and tensor.requires_grad:
        return functional.embedding(rows, tensor.flatten(1)).view(-1, *tensor.shape[1:])
    return tensor.index_select(0, rows)


def _first_slots(nodes: list[int]) -> list[int]:
    """Where each node first stands. That slot is never padding, and a shared node has the same output in them all."""
    first = dict(zip(reversed(nodes), reversed(range(len(nodes))), strict=True))
    return [first[node] for node in range(len(first))]


def visible_keys(positions: Tensor, length: int, window: int | None) -> Tensor:
    distance = positions[:, None] - torch.arange(length, device=positions.device)
    return (distance >= 0) & (distance < (window or length))


def attention(query: Tensor, key: Tensor, value: Tensor, visible: Tensor | None, options: Options) -> Tensor:
    """Attention on (rows, heads, length, head size); causal when `visible` is None."""
    groups = query.shape[1] // key.shape[1]
    if options.cap is None or visible is None:
        with sdpa_kernel(_GPU_KERNELS) if query.is_cuda else nullcontext():
            return functional.scaled_dot_product_attention(
                query, key, value, visible, options.dropout, visible is None, scale=options.scale, enable_gqa=groups > 1
            )
    scores = query @ key.repeat_interleave(groups, 1).mT * (options.scale or query.shape[-1] ** -0.5)
    scores = (torch.tanh(scores / options.cap) * options.cap).masked_fill(~visible, -torch.inf)
    probs = functional.dropout(scores.softmax(-1, dtype=torch.float32).to(value.dtype), options.dropout)
    return probs @ value.repeat_interleave(groups, 1)


def _follow_plan(
    layer: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: None,
    *,
    askfirst_plan: AttentionPlan,
    **kwargs: Any,
) -> tuple[Tensor, None]:
    if mask is not None or any(kwargs.get(name) is not None for name in ("s_aux", "position_bias", "head_mask")):
        raise NotImplementedError("its attention has terms that packing does not carry")
    options = Options(
        kwargs.get("dropout", 0.0), kwargs.get("scaling"), kwargs.get("sliding_window"), kwargs.get("softcap")
    )
    # Rotary embeddings leave queries and keys in fp32 under autocast.
    query, key, value = (tensor[0].transpose(0, 1).to(value.dtype) for tensor in (query, key, value))
    return askfirst_plan.attend(layer, query, key, value, options)[None], None


AttentionInterface.register(NAME, _follow_plan)
