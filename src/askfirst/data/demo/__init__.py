"""Three small synthetic tasks, made from templates, that need no download."""

import random
from collections.abc import Callable

from askfirst.data.demo.templates import describe, extract, route
from askfirst.data.example import Example
from askfirst.data.task import Task

_TRAIN, _TEST = 160, 40


def demo_tasks() -> list[Task]:
    """The same examples every time. No test input is among the training inputs."""
    return [
        _task("route", "Which team handles this?", "em", route),
        _task("extract", "Which city is it going to?", "nf1", extract),
        _task("describe", "How would you say this?", "rouge", describe),
    ]


def _task(name: str, question: str, metric: str, write: Callable[[random.Random, int], tuple[str, str]]) -> Task:
    rng = random.Random(name)
    answers: dict[str, str] = {}
    while len(answers) < _TRAIN + _TEST:
        context, answer = write(rng, len(answers))
        answers[context] = answer
    examples = tuple(Example(question, context, (answer,)) for context, answer in answers.items())
    notes = (f"{name} is synthetic: its examples are made from templates.",)
    return Task(name, examples[:_TRAIN], examples[_TRAIN:], metric=metric, notes=notes)
