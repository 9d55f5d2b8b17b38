"""Shape cues: samples are written for the shapes of a task's answers, each in its share.

Left alone, a model writes the easiest examples of its newest data, and more so with every stage.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from askfirst.data import Task
from askfirst.lm.engine.sequences import Tokens
from askfirst.lm.layout import Layout
from askfirst.records import TaskRecord
from askfirst.records.shapes import shapes_of
from askfirst.training.objective import Objective
from askfirst.training.orders import Order, by_shape
from askfirst.training.part import Part, Stage, StagePlan


@dataclass
class ShapeCues(Part):
    """Teaches writing an example from one of its fields or labels, or from its answer's length, and replays so."""

    def acts(self, plan: StagePlan) -> bool:
        return plan.lm_weight > 0 and plan.settings.begin == "task"

    def objective(self, objective: Objective, stage: Stage) -> Objective:
        new = {task.name for task in stage.plan.tasks}
        tasks = [task for task in stage.model.tasks if task.has_shapes and (task.shape_cued or task.name in new)]
        return replace(objective, shape_cues={task.name: partial(_cues, task, stage.model.layout) for task in tasks})

    def orders(self, order: Order, stage: Stage) -> list[Order]:
        return [by_shape(order, stage.seed)]

    def key(self, plan: StagePlan, old: Sequence[Task]) -> object:
        return None if all(task.labels for task in (*old, *plan.tasks)) else self


def _cues(task: TaskRecord, layout: Layout, answer: Tokens) -> list[Tokens]:
    return list(map(layout.cue, shapes_of(layout.text(answer), task)))
