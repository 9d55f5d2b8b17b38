"""Online elastic weight consolidation (Schwarz et al. 2018): hold still the weights that old tasks depend on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, kw_only=True)
class OnlineEWC:
    """Adds strength / 2 · Σ F (θ − θ*)², where F is a decaying sum of each stage's empirical Fisher diagonal."""

    strength: float = 1000.0
    decay: float = 0.95
    examples: int = 200

    def value(self, parameters: dict[str, Tensor], kept: dict[str, Tensor]) -> Tensor | None:
        total = None
        for name, weight in parameters.items():
            if (anchor := kept.get(f"anchor/{name}")) is not None:
                # The embeddings may have grown by a block of task tokens since.
                term = (kept[f"fisher/{name}"] * (weight[: len(anchor)] - anchor).square()).sum() * (self.strength / 2)
                total = term if total is None else total + term
        return total

    def keep(
        self, parameters: dict[str, Tensor], kept: dict[str, Tensor], gradients: Iterator[dict[str, Tensor]]
    ) -> dict[str, Tensor]:
        fisher, count = {name: weight.new_zeros(weight.shape) for name, weight in parameters.items()}, 0
        for gradient in islice(gradients, self.examples):
            count += 1
            for name, part in gradient.items():
                fisher[name].addcmul_(part, part)
        new: dict[str, Tensor] = {}
        for name, weight in parameters.items():
            fisher[name] /= count
            if (old := kept.get(f"fisher/{name}")) is not None:
                fisher[name][: len(old)] += self.decay * old
            new |= {f"fisher/{name}": fisher[name], f"anchor/{name}": weight.detach().clone()}
        return new
