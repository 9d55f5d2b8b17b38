"""A penalty: a term of the weights alone, such as EWC's, added to every step's loss."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from askfirst.basics.seeds import derive
from askfirst.data import Task
from askfirst.records import TaskRecord
from askfirst.training.objective import Objective
from askfirst.training.part import Part, Stage, StagePlan, Training, Workload

if TYPE_CHECKING:
    from torch import Tensor

    Tensors = dict[str, Tensor]


class Loss(Protocol):
    """A term added to every step's loss."""

    def value(self, parameters: Tensors, kept: Tensors) -> Tensor | None:
        """The term. `kept` is what `keep` returned after the stage before; it is empty in the first."""

    def keep(self, parameters: Tensors, kept: Tensors, gradients: Iterator[Tensors]) -> Tensors:
        """The tensors for the next stage. `gradients` yields the gradient of one example's answer at a time."""


@dataclass
class Penalty(Part):
    """The part that applies a `Loss`. Its state goes by the loss's class, so that no other loss inherits it."""

    term: Loss

    @property
    def state_name(self) -> str:
        return type(self.term).__name__

    def loss(self, parameters: Tensors) -> Tensor | None:
        return self.term.value(parameters, self.state)

    def after_stage(self, stage: Stage, training: Training) -> None:
        self.state = self.term.keep(dict(stage.model.backbone.trainable()), self.state, _gradients(stage, training))

    def key(self, plan: StagePlan, old: Sequence[Task]) -> object:
        return type(self.term), self

    def workload(self, plan: StagePlan, old: Sequence[Task | TaskRecord]) -> Workload:
        # As for EWC, which saves the weights and their importance.
        return Workload(stored=2)


def _gradients(stage: Stage, training: Training) -> Iterator[Tensors]:
    from askfirst.lm.engine.loss import backpropagate

    backbone, answering = stage.model.backbone, Objective(stage.model.layout, fused=False, asking=stage.model.asking)
    for item in random.Random(derive(stage.seed, "gradients")).sample(training.new, len(training.new)):
        backpropagate(backbone, answering.weigh([item]))
        found = {name: weight.grad for name, weight in backbone.trainable().items() if weight.grad is not None}
        backbone.model.zero_grad()
        yield found
