"""What a source of replay works with, and the account of what its samples turned out to be."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence

from askfirst.basics.seeds import derive
from askfirst.data import Example
from askfirst.lm.answering import answer
from askfirst.lm.writing import Sample
from askfirst.records import ANY_TASK, ReplayCount, TaskRecord, task_named, weights_know
from askfirst.records.relabel import relabel
from askfirst.training import quotas
from askfirst.training.orders import Order
from askfirst.training.part import Stage, with_state
from askfirst.training.sampler import Sampler


class Replay:
    """The old tasks' samples, as a stage's parts shape them. `quotas` says how many each task is owed.

    A task with free answers is topped up only while it has less than `enough` of its samples, as a share.
    """

    def __init__(self, stage: Stage, total: int, enough: float = 1.0) -> None:
        self._stage, self._model, self._tasks = stage, stage.model, weights_know(stage.model.tasks)
        self._parts, self._enough = with_state(stage.plan.acting, stage.model.state), enough
        self._sampler = Sampler(stage.model, stage.seed, stage.listener, stage.checkpointer)
        self.seed, self.quotas = stage.seed, quotas.of_tasks(total, self._tasks)

    def generate(self, task: str, count: int) -> list[Sample]:
        """Up to `count` well-formed samples from the task's begin token, topped up for a bounded number of rounds."""
        return self.generate_all({task: count})

    def generate_all(self, counts: Mapping[str, int]) -> list[Sample]:
        """As `generate` for each task, but in common batches, which is faster."""
        tasks = [task_named(name, self._tasks) for name in counts]
        orders = [Order(task, counts[task.name], enough=1.0 if task.labels else self._enough) for task in tasks]
        for part in self._parts:
            orders = [narrower for order in orders for narrower in part.orders(order, self._stage)]
        return self._sampler.fill(orders)

    def draw_real(self, task: str, count: int) -> list[Sample]:
        """Up to `count` real examples. There are none unless the recipe keeps data."""
        examples = self._stage.real.get(task, ())
        chosen = random.Random(derive(self.seed, "real", task)).sample(examples, min(count, len(examples)))
        return [Sample(task, now) for example in chosen if (now := relabel(example, self._model.task(task)))]

    def answer(self, examples: Sequence[Example]) -> list[str]:
        """The model's greedy answers, as it is before the new task."""
        return [found.answer or "" for found in answer(self._model, examples)]

    def counts(self, samples: Sequence[Sample]) -> dict[str, ReplayCount]:
        """Each task's account, given the samples that are replayed."""
        replayed, counts = Counter(sample.task for sample in samples), {}
        common = ANY_TASK in self._sampler.tally
        asked = {ANY_TASK: sum(self.quotas.values())} if common else self.quotas
        for name in dict.fromkeys([*self.quotas, *asked]):
            tally = self._sampler.tally.get(name, Counter())
            judged = tally["first_round"] and not common and self._could_stray(self._model.task(name), tally)
            counts[name] = ReplayCount(
                asked=asked.get(name, 0),
                generated=tally["generated"],
                kept=replayed[name],
                first_round=tally["first_round"],
                corresponding=tally["corresponding"] if judged else None,
            )
        return counts

    def _could_stray(self, task: TaskRecord, tally: Counter[str]) -> bool:
        """Whether the samples could have been another task's.

        One that was given its question can only if another task asks the same, and one that was given its answer does
        not begin with its task's token.
        """
        shared = sum(other.question == task.question for other in self._tasks) > 1
        return can_tell(task, self._tasks) and not tally["given answer"] and (shared or not tally["given question"])


def can_tell(task: TaskRecord, tasks: Sequence[TaskRecord]) -> bool:
    """Whether a sample's question and answer can show if it belongs to `task`."""
    rivals = [other for other in tasks if other.question == task.question and other.name != task.name]
    if task.questions:
        return False
    if rivals:
        return bool(task.labels) and all(r.labels and r.labels.keys().isdisjoint(task.labels) for r in rivals)
    return task.question is not None or len(tasks) > 1
