"""The language-modelling loss, which teaches a model to write whole examples of a task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from askfirst.data import Task
from askfirst.training.objective import Objective
from askfirst.training.part import Part, Stage, StagePlan


@dataclass
class LanguageModelling(Part):
    """Adds the loss of every token after the begin token, at the paper's weight λ."""

    weight: float

    def objective(self, objective: Objective, stage: Stage) -> Objective:
        return replace(objective, lm_weight=self.weight)

    def key(self, plan: StagePlan, old: Sequence[Task]) -> object:
        return float(self.weight), plan.settings.begin
