"""Label cues: each label is replayed in its share, from texts that the model writes for that label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from askfirst.data import Task
from askfirst.training.objective import Objective
from askfirst.training.orders import Order, by_label, worth_cueing
from askfirst.training.part import Part, Stage, StagePlan


@dataclass
class LabelCues(Part):
    """Holds samples to their labels' shares, and unless `cued` is off, teaches writing a text for a given label.

    Under the shortcuts, only one example in `every` is written a second time for that.
    """

    every: int = 1
    cued: bool = True

    def objective(self, objective: Objective, stage: Stage) -> Objective:
        plan, new = stage.plan, {task.name for task in stage.plan.tasks}
        tasks = [task for task in stage.model.tasks if self._teaches(plan) and (task.label_first or task.name in new)]
        taught = frozenset(task.name for task in tasks if worth_cueing(task.question, task.labels))
        return replace(objective, label_first=taught, label_first_every=self.every if plan.settings.shortcuts else 1)

    def orders(self, order: Order, stage: Stage) -> list[Order]:
        return [by_label(order, stage.seed, cued=self._teaches(stage.plan))]

    def key(self, plan: StagePlan, old: Sequence[Task]) -> object:
        teaches = self._teaches(plan) and any(worth_cueing(task.question, task.labels) for task in plan.tasks)
        return self if teaches or old else None

    def _teaches(self, plan: StagePlan) -> bool:
        return self.cued and plan.lm_weight > 0 and plan.settings.format != "bcqa"
