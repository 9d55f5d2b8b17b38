"""Label cues: each label is replayed in its share, from texts that the model writes for that label."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice

from askfirst.basics.seeds import derive
from askfirst.data import Task
from askfirst.lm.writing import Sample
from askfirst.methods.language_modelling import LanguageModelling
from askfirst.methods.question_cues import QuestionCues
from askfirst.records import TaskRecord
from askfirst.training import quotas
from askfirst.training.objective import Objective
from askfirst.training.part import Stage, StagePlan
from askfirst.training.sampling import Order, SamplingPart


@dataclass
class LabelCues(SamplingPart):
    """Holds samples to their labels' shares. With `QuestionCues`, it also teaches writing a text for a given label."""

    needs_old_tasks = False

    def objective(self, objective: Objective, stage: Stage) -> Objective:
        new = {task.name for task in stage.plan.tasks}
        taught = [task for task in stage.model.tasks if task.label_first or task.name in new]
        return replace(objective, label_first=frozenset(task.name for task in taught if _cued(task, stage.plan)))

    def orders(self, order: Order, stage: Stage) -> list[Order]:
        task = order.task
        if not task.bound_to_labels:
            return [order]
        shares = quotas.of_labels(order.count, task.labels, derive(stage.seed, "labels", task.name))
        answers = partial(_short_labels, task, shares) if task.label_first and _cued(task, stage.plan) else None
        return [replace(order, answers=answers, filters=(*order.filters, partial(_within, shares)))]

    def key(self, plan: StagePlan, old: Sequence[Task]) -> object:
        cued = [task.name for task in plan.tasks if _cued(task, plan)]
        return cued if cued or old else None


def _cued(task: Task | TaskRecord, plan: StagePlan) -> bool:
    """Whether a task is written from its labels. Plain sampling covers two well enough."""
    able = all(any(isinstance(part, kind) for part in plan.parts) for kind in (QuestionCues, LanguageModelling))
    return able and plan.settings.format != "bcqa" and len(task.labels) > 2 and task.question is not None


def _within(shares: Counter[str], samples: Sequence[Sample]) -> Iterator[Sample]:
    """The samples whose label still has room in its share."""
    room = Counter(shares)
    for sample in samples:
        room[sample.example.answer] -= 1
        if room[sample.example.answer] >= 0:
            yield sample


def _short_labels(task: TaskRecord, shares: Counter[str], accepted: Sequence[Sample], size: int) -> list[str]:
    """So many labels, in proportion to how far each is short of its share."""
    short, labels = shares - Counter(sample.example.answer for sample in accepted), list[str]()
    for label, count in quotas.apportion(size, short).items():
        # The model may know a renamed label only by an earlier name, so its names take turns.
        names = [*(old for old, new in task.renamed.items() if new == label), label]
        labels += islice(cycle(names), count)
    return labels
