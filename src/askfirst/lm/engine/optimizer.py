"""AdamW as one kernel, with the gradient's scaling folded in and no waiting for the device."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from askfirst.lm.engine.backbone import Backbone
from askfirst.lm.engine.packing import upload
from askfirst.lm.engine.sampled_softmax import Candidates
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
        return list(dict.fromkeys(self.new_tokens + self.words)) if self.words else []

    def rate(self, step: int, steps: int) -> float:
        """Linear warm-up, then linear decay. No step is wasted at a rate of zero.

        A run that may stop early holds its rate until its last epoch, so that it can make any epoch the last.
        """
        warm = max(1, round(self.warmup * steps))
        decay = min(steps - warm + 1, self.stopping.epoch if self.stopping else steps)
        return self.lr * min((step + 1) / warm, 1, (steps - step) / decay)


class Optimizer:
    """AdamW over a backbone's trainable weights. Under fp16, `scale` is what the loss must be multiplied by."""

    def __init__(self, backbone: Backbone, settings: Optimisation) -> None:
        parameters, hardware = backbone.trainable(), backbone.hardware
        self._weights, self._lr_multiplier = list(parameters.values()), settings.new_token_pace
        places = rows_of(backbone.model, settings.new_tokens) if settings.new_tokens else []
        # Where only some rows learn, Adam sees a copy of those in the table's place, and keeps no state for the rest.
        self._rows = upload(settings.learning_tokens, hardware.device)
        tables = [table for table, _ in places if settings.words]
        self._stand_ins = {table: table.detach()[self._rows].requires_grad_() for table in tables}
        self._parameters = {name: self._stand_ins.get(weight, weight) for name, weight in parameters.items()}
        if self._stand_ins:
            # The new tokens come first among the rows that learn.
            places = [(stand_in, list(range(len(settings.new_tokens)))) for stand_in in self._stand_ins.values()]
        self._new_rows = [(table, upload(rows, hardware.device)) for table, rows in places]
        groups = [
            {"params": [p for p in self._parameters.values() if p.ndim > 1], "weight_decay": settings.weight_decay},
            {"params": [p for p in self._parameters.values() if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self._adam: Any = torch.optim.AdamW(groups, lr=settings.lr, eps=settings.epsilon, fused=True)
        self.scale = torch.full((), 2.0**12, device=hardware.device) if hardware.precision == "fp16" else None

    def gradient_norm(self) -> Tensor:
        """The norm of the gradient of all that learns, without the loss scale."""
        norm = _norm([gradient for weight in self._weights if (gradient := self._gradient(weight)) is not None])
        return norm if self.scale is None else norm / self.scale

    def step(self, rate: float, divisor: Tensor) -> None:
        """Update the weights by the gradient over `divisor`, unless that is not finite, and clear the gradient."""
        for table, stand_in in self._stand_ins.items():
            stand_in.grad = self._gradient(table)
            # No other row of the gradient is ever read, so it is not made anew.
            if table.grad is not None:
                table.grad.index_fill_(0, self._rows, 0)
        # The fused kernel divides each gradient by `grad_scale`, and does nothing if `found_inf` is set.
        self._adam.grad_scale = divisor if self.scale is None else divisor * self.scale
        self._adam.found_inf = (~divisor.isfinite()).float()
        for group in self._adam.param_groups:
            group["lr"] = rate
        before = [table.data[rows] for table, rows in self._new_rows]
        self._adam.step()
        # A rate belongs to a whole tensor, so these rows' step is stretched afterwards.
        for (table, rows), old in zip(self._new_rows, before, strict=True):
            table.data[rows] = old.lerp_(table.data[rows], self._lr_multiplier)
        self._adam.zero_grad()
        self._write_back()
        if self.scale is not None:
            self.scale = torch.where(divisor.isfinite(), self.scale * _SCALE_GROWTH, self.scale / 2)

    def _gradient(self, weight: Tensor) -> Tensor | None:
        return weight.grad[self._rows] if weight in self._stand_ins and weight.grad is not None else weight.grad

    def _write_back(self) -> None:
        for table, stand_in in self._stand_ins.items():
            table.data[self._rows] = stand_in.data

    def state(self, moments: bool = True) -> dict[str, Tensor]:
        """The weights, and with the `moments` all else that the next step depends on."""
        state = {} if self.scale is None else {"scale": self.scale}
        for name, parameter in self._parameters.items():
            state[f"weight/{name}"] = parameter.detach()
            state |= {f"{kind}/{name}": value for kind, value in self._adam.state[parameter].items() if moments}
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        if self.scale is not None and "scale" in state:
            self.scale.copy_(state["scale"])
        for name, parameter in self._parameters.items():
            parameter.data.copy_(state[f"weight/{name}"])
            if f"step/{name}" in state:
                kinds = ("step", "exp_avg", "exp_avg_sq")
                self._adam.state[parameter] = {k: state[f"{k}/{name}"].to(parameter.device, copy=True) for k in kinds}
        self._write_back()


def _norm(gradients: list[Tensor]) -> Tensor:
    if gradients[0].device.type != "cpu":
        return torch.nn.utils.get_total_norm(gradients)
    # On a CPU `norm` runs on one thread, and `dot` on all.
    return torch.stack([torch.dot(flat, flat) for flat in (g.reshape(-1) for g in gradients)]).sum().sqrt()
