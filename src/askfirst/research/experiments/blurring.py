"""A stream in which the tasks run into one another."""

import random
from collections.abc import Sequence
from dataclasses import replace

from askfirst.basics.seeds import derive
from askfirst.data import Example, Task


def blurred(tasks: Sequence[Task], share: float, seed: int) -> list[Task]:
    """The tasks after each has dealt `share` of its training examples evenly to the others. Names and tests stay."""
    chunks: list[list[Example]] = [[] for _ in tasks]
    for place, task in enumerate(tasks):
        shuffled = random.Random(derive(seed, "blur", task.name)).sample(task.train, len(task.train))
        others, dealt = chunks[:place] + chunks[place + 1 :], round(share * len(shuffled))
        chunks[place] += shuffled[dealt:] if others else shuffled
        for turn, other in enumerate(others):
            other += shuffled[turn : dealt : len(others)]
    return [replace(task, train=tuple(chunk), whole=None) for task, chunk in zip(tasks, chunks, strict=True)]
