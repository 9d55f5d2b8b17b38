"""AdamW as one kernel, with the gradient's scaling folded in and no waiting for the device."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from askfirst.lm.engine.backbone import Backbone
from askfirst.lm.engine.packing import upload
from askfirst.lm.engine.processes import Processes
from askfirst.lm.engine.sampled_softmax import Candidates
from askfirst.lm.engine.shards import Shard, shard_of
from askfirst.lm.engine.stopping import Stopping
from askfirst.lm.engine.vocabulary import rows_of

_SCALE_GROWTH = 2 ** (1 / 500)


@dataclass(frozen=True)
class Optimisation:
    """The settings of a training run.

    `new_token_pace` is the learning-rate multiplier of the `new_tokens`' embeddings. If `words` are given, all
    embeddings are frozen but theirs and the new tokens'. So are the first `frozen_layers`.
    """

    lr: float
    epsilon: float
    weight_decay: float
    warmup: float
    clip: float
    dropout: float | None = 0.0
    new_tokens: tuple[int, ...] = ()
    new_token_pace: float = 1.0
    gradient_checkpointing: bool = False
    words: tuple[int, ...] = ()
    frozen_layers: int = 0
    candidates: Candidates | None = None
    stopping: Stopping | None = None

    @property
    def learning_tokens(self) -> list[int]:
        return sorted({*self.new_tokens, *self.words}) if self.words else []

    def rate(self, step: int, steps: int) -> float:
        """Linear warm-up, then linear decay. No step is wasted at a rate of zero.

        A run that may stop early holds its rate until its last epoch, so that it can make any epoch the last.
        """
        warm = max(1, round(self.warmup * steps))
        decay = min(steps - warm + 1, self.stopping.epoch if self.stopping else steps)
        return self.lr * min((step + 1) / warm, 1, (steps - step) / decay)


class _Learning:
    """What this process updates of one `weight`, whose `new_rows` are the new tokens'.

    Where only some `rows` learn, Adam sees a copy of those, and keeps no state for the rest.
    """

    def __init__(self, weight: Tensor, new_rows: Sequence[int], rows: Sequence[int]) -> None:
        self.weight, self._table = weight, shard_of(weight)
        self.shard = self._table.copy_of(rows) if rows else self._table
        self._rows = upload(self._table.own_rows(rows), weight.device) if rows else None
        places = [rows.index(row) for row in new_rows] if rows else new_rows
        self.new_rows = upload(self.shard.own_rows(places), weight.device) if places else None

    def gradient(self) -> Tensor | None:
        if self.weight.grad is None:
            return None
        found = shard_of(self.weight.grad).values
        return found if self._rows is None else found[self._rows]

    def clear_gradient(self, in_place: bool) -> None:
        # No other row of a table's gradient is ever read, so it is not made anew.
        if self._rows is not None and self.weight.grad is not None:
            shard_of(self.weight.grad).values.index_fill_(0, self._rows, 0)
        elif in_place and self.weight.grad is not None:
            self.weight.grad.zero_()
        else:
            self.weight.grad = None

    def write_back(self) -> None:
        if self._rows is not None:
            self._table.values[self._rows] = self.shard.values


class Optimizer:
    """AdamW over a backbone's trainable weights. Under fp16, `scale` is what the loss must be multiplied by."""

    def __init__(self, backbone: Backbone, settings: Optimisation) -> None:
        hardware, self._lr_multiplier = backbone.hardware, settings.new_token_pace
        self._processes = backbone.processes if backbone.sharding else Processes()
        self._is_replicated = backbone.is_replicated
        tables = dict(rows_of(backbone.model, settings.new_tokens) if settings.new_tokens else [])
        self._learning = {
            name: _Learning(weight, tables.get(weight, ()), settings.learning_tokens if weight in tables else ())
            for name, weight in backbone.trainable().items()
        }
        values = [one.shard.values for one in self._learning.values()]
        groups = [
            {"params": [one for one in values if one.ndim > 1], "weight_decay": settings.weight_decay},
            {"params": [one for one in values if one.ndim <= 1], "weight_decay": 0.0},
        ]
        self._adam: Any = torch.optim.AdamW(groups, lr=settings.lr, eps=settings.epsilon, fused=True)
        self.scale = torch.full((), 2.0**12, device=hardware.device) if hardware.precision == "fp16" else None

    def gradient_norm(self) -> Tensor:
        """The norm of the gradient of all that learns, without the loss scale."""
        square = _square([gradient for one in self._learning.values() if (gradient := one.gradient()) is not None])
        self._processes.all_reduce([square])
        return square.sqrt() if self.scale is None else square.sqrt() / self.scale

    def step(self, rate: float, divisor: Tensor) -> None:
        """Update the weights by the gradient over `divisor`, unless that is not finite, and clear the gradient."""
        for one in self._learning.values():
            one.shard.values.grad = one.gradient()
        # The fused kernel divides each gradient by `grad_scale`, and does nothing if `found_inf` is set.
        self._adam.grad_scale = divisor if self.scale is None else divisor * self.scale
        self._adam.found_inf = (~divisor.isfinite()).float()
        for group in self._adam.param_groups:
            group["lr"] = rate
        tables = [(one.shard.values, one.new_rows) for one in self._learning.values() if one.new_rows is not None]
        before = [table[rows] for table, rows in tables]
        self._adam.step()
        # A rate belongs to a whole tensor, so these rows' step is stretched afterwards.
        for (table, rows), old in zip(tables, before, strict=True):
            table[rows] = old.lerp_(table[rows], self._lr_multiplier)
        self._adam.zero_grad()
        for one in self._learning.values():
            # A replica's gradients stand in torch's buffers, which stay.
            one.clear_gradient(in_place=self._is_replicated)
            one.write_back()
        if self.scale is not None:
            self.scale = torch.where(divisor.isfinite(), self.scale * _SCALE_GROWTH, self.scale / 2)

    def state(self, moments: bool = True) -> dict[str, Tensor | Shard]:
        """The weights, and with the `moments` all else that the next step depends on."""
        state: dict[str, Tensor | Shard] = {} if self.scale is None else {"scale": self.scale}
        for name, shard in ((name, one.shard) for name, one in self._learning.items()):
            for kind, values in (
                {"weight": shard.values} | (self._adam.state[shard.values] if moments else {})
            ).items():
                state[f"{kind}/{name}"] = values if shard.is_whole or kind == "step" else replace(shard, values=values)
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        """The `state` has whole tensors, however many processes wrote it."""
        if self.scale is not None and "scale" in state:
            self.scale.copy_(state["scale"])
        for name, one in self._learning.items():
            (values := one.shard.values).copy_(one.shard.of(state[f"weight/{name}"]))
            one.write_back()
            if (step := state.get(f"step/{name}")) is not None:
                own = {kind: one.shard.of(state[f"{kind}/{name}"]) for kind in ("exp_avg", "exp_avg_sq")} | {
                    "step": step
                }
                self._adam.state[values] = {kind: part.to(values.device, copy=True) for kind, part in own.items()}


def _square(gradients: list[Tensor]) -> Tensor:
    if gradients[0].device.type != "cpu":
        return torch.nn.utils.get_total_norm(gradients).square()
    # On a CPU `norm` runs on one thread, and `dot` on all.
    return torch.stack([torch.dot(flat, flat) for flat in (g.reshape(-1) for g in gradients)]).sum()
