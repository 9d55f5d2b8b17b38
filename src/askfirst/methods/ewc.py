"""Online elastic weight consolidation (Schwarz et al. 2018): a penalty on moving weights that old tasks depend on."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from askfirst.basics.seeds import derive
from askfirst.data import Task
from askfirst.records import TaskRecord
from askfirst.training.objective import Objective
from askfirst.training.part import Part, Stage, StagePlan, Training, Workload

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(kw_only=True)
class OnlineEWC(Part):
    """Adds strength / 2 · Σ F (θ − θ*)², where F is a decaying sum of each stage's empirical Fisher diagonal."""

    strength: float = 1000.0
    decay: float = 0.95
    examples: int = 200

    def loss(self, parameters: dict[str, Tensor]) -> Tensor | None:
        total = None
        for name, weight in parameters.items():
            if (anchor := self.state.get(f"anchor/{name}")) is not None:
                # The embeddings may have grown by a block of task tokens since.
                moved = weight[: len(anchor)] - anchor
                term = (self.state[f"fisher/{name}"] * moved.square()).sum() * (self.strength / 2)
                total = term if total is None else total + term
        return total

    def after_stage(self, stage: Stage, training: Training) -> None:
        parameters, kept, count = stage.model.backbone.trainable(), self.state, 0
        fisher = {name: weight.new_zeros(weight.shape) for name, weight in parameters.items()}
        for gradient in islice(example_gradients(stage, training), self.examples):
            count += 1
            for name, part in gradient.items():
                fisher[name].addcmul_(part, part)
        self.state = {}
        for name, weight in parameters.items():
            fisher[name] /= count
            if (old := kept.get(f"fisher/{name}")) is not None:
                fisher[name][: len(old)] += self.decay * old
            self.state |= {f"fisher/{name}": fisher[name], f"anchor/{name}": weight.detach().clone()}

    def workload(self, plan: StagePlan, old: Sequence[Task | TaskRecord]) -> Workload:
        return Workload(stored=2)


def example_gradients(stage: Stage, training: Training) -> Iterator[dict[str, Tensor]]:
    """The gradient of one new example's answer at a time, in a random order."""
    from askfirst.lm.engine.loss import backpropagate

    backbone, answering = stage.model.backbone, Objective(stage.model.layout, fused=False, asking=stage.model.asking)
    for item in random.Random(derive(stage.seed, "gradients")).sample(training.new, len(training.new)):
        backpropagate(backbone, answering.weigh([item]))
        found = {name: weight.grad for name, weight in backbone.trainable().items() if weight.grad is not None}
        backbone.model.zero_grad()
        yield found
