"""How replay is shared: among the old tasks, among a task's questions, and among its labels."""

import math
import random
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from itertools import accumulate, pairwise
from typing import TypeVar

from askfirst.records import TaskRecord

Key = TypeVar("Key", bound=Hashable)


def apportion(total: int, weights: Mapping[Key, float]) -> dict[Key, int]:
    """Whole numbers in proportion to `weights` that add up to `total`. Of equal claims, the first wins."""
    whole = sum(weights.values())
    exact = {key: total * weight / whole for key, weight in weights.items()}
    counts = {key: math.floor(share) for key, share in exact.items()}
    for key in sorted(exact, key=lambda key: counts[key] - exact[key])[: total - sum(counts.values())]:
        counts[key] += 1
    return counts


def of_tasks(total: int, tasks: Iterable[TaskRecord]) -> dict[str, int]:
    return apportion(total, {task.name: 1 for task in tasks})


def of_questions(total: int, task: TaskRecord) -> dict[str | None, int]:
    """Each question's share. None stands for all the questions that were too rare to be stored."""
    if task.question is not None:
        return {task.question: total}
    rare = task.examples - sum(task.questions.values())
    return apportion(total, dict[str | None, int]([*task.questions.items(), (None, rare)]))


def of_labels(total: int, labels: Mapping[str, int], seed: int) -> Counter[str]:
    """Each label's share, rounded at random so that with more labels than samples each has its turn in some stage."""
    rng, whole = random.Random(seed), sum(labels.values())
    order, offset = rng.sample(list(labels), len(labels)), rng.randrange(whole)
    ends = [(total * so_far + offset) // whole for so_far in accumulate((labels[one] for one in order), initial=0)]
    return Counter({label: end - start for label, (start, end) in zip(order, pairwise(ends), strict=True)})
