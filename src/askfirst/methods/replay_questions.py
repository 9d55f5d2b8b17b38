"""Replay Questions (RQ), which teaches a model the question that belongs to each old task's begin token."""

from dataclasses import dataclass, replace

from askfirst.training.objective import Objective
from askfirst.training.part import Part, Stage


@dataclass
class ReplayQuestions(Part):
    """Adds the loss of a replayed sample's question, at the paper's weight η."""

    weight: float
    needs_old_tasks = True

    def objective(self, objective: Objective, stage: Stage) -> Objective:
        return replace(objective, rq_weight=self.weight)
