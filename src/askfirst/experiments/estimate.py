"""What a grid has left to train, with its time and disk, from a few steps measured on this machine."""

import random
import time
from dataclasses import dataclass, replace
from statistics import fmean

from askfirst.engine.hardware import keep_freed_memory
from askfirst.engine.training import train
from askfirst.events import Note
from askfirst.experiments.keys import replay_size
from askfirst.experiments.plans import Part, Plan
from askfirst.experiments.runner import Runner
from askfirst.method.objective import Item, Lesson
from askfirst.method.recipes import recipe_for
from askfirst.method.stage import objective, optimisation
from askfirst.method.student import Runtime, Student
from askfirst.records import ANY_TASK, History
from askfirst.settings import Settings

_STEPS, _ANSWERS, _ANSWER_TOKENS = 3, 32, 8
# A teacher is trained like the student, and then makes a forward pass for each of the student's steps.
_WITH_A_TEACHER = 2 + 1 / 3
# Weights, and the two tensors of that size that a loss such as EWC keeps.
_WITH_A_LOSS = 3


@dataclass(frozen=True)
class Pending:
    """A stage that the cache lacks, under the first run that needs it."""

    run: str
    task: str
    seconds: float
    bytes: int


@dataclass(frozen=True)
class Estimate:
    """`stages` counts every stage of every run, and `distinct` those that are shared only once."""

    pending: list[Pending]
    stages: int
    distinct: int


@dataclass(frozen=True)
class _Cost:
    """Seconds for one example of a task, and the size of the weights that learn."""

    training: float
    answering: float
    writing: float
    bytes: int


def estimate(runner: Runner) -> Estimate:
    meter, pending, seen = _Meter(runner.bench.runtime), [], set()
    runner.bench.listener(Note(f"Measuring on {runner.bench.runtime}."))
    keep_freed_memory()
    for chain in runner.chains:
        steps = range(len(chain.entries))
        wanted = {index for index in steps if not chain.is_trained(index)}
        for index in reversed(steps):
            # A stage starts from its parent's weights, which may have been pruned.
            if index + 1 in wanted and not chain.entries[index].weights.exists():
                wanted.add(index)
        for index in sorted(wanted):
            if chain.entries[index].key not in seen:
                seen.add(chain.entries[index].key)
                pending.append(_pending(chain.plan, index, meter, runner.bench.score_each_epoch))
    keys = [entry.key for chain in runner.chains for entry in chain.entries]
    return Estimate(pending, len(keys), len(set(keys)))


def _pending(plan: Plan, index: int, meter: "_Meter", each_epoch: bool) -> Pending:
    step, earlier = plan.steps[index], plan.steps[:index]
    settings, recipe = step.settings, recipe_for(step.settings)
    old = [part for before in earlier for part in before.parts]
    replayed = replay_size(step, earlier) if old and recipe.replay else 0
    size = sum(len(task.train) for task in step.tasks) + replayed
    epochs = settings.epochs_for(size)
    cost = {part.task.name: meter.cost(settings, part) for part in [*old, *step.parts]}

    seconds = epochs * sum(len(task.train) * cost[task.name].training for task in step.tasks)
    seconds *= _WITH_A_TEACHER if recipe.teacher_temperature else 1
    for part in old:
        one = cost[part.task.name]
        writing = 0 if recipe.keeps_data else one.writing * min(recipe.refinements.pool, epochs)
        seconds += replayed / len(old) * (epochs * one.training + writing)
    scoring = sum(len(part.task.test) * cost[part.task.name].answering for part in [*old, *step.parts])
    seconds += scoring * (epochs if each_epoch else 1)
    weights = cost[step.tasks[0].name].bytes * (_WITH_A_LOSS if recipe.loss else 1)
    return Pending(str(plan), step.name, seconds, weights)


class _Meter:
    """Measures each task once for each way of training that differs in speed."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._costs: dict[tuple[object, ...], _Cost] = {}
        self._student: Student | None = None

    def cost(self, settings: Settings, part: Part) -> _Cost:
        speed = {"base", "lora", "objective", "batch_size", "dropout", "softmax_floor", "max_length"}
        recipe, task = recipe_for(settings), part.task
        cued = recipe.cues(task.labels, task.question)
        key = (task.name, bool(recipe.lm_weight), cued, settings.model_dump_json(include=speed))
        if key not in self._costs:
            self._costs[key] = self._measure(self._student_for(settings), part, cued)
        return self._costs[key]

    def _student_for(self, settings: Settings) -> Student:
        held = self._student
        if held is None or (held.settings.base, held.settings.lora) != (settings.base, settings.lora):
            held = self._student = Student.from_base(History(settings=settings), self._runtime)
        held.configure(settings)
        return held

    def _measure(self, student: Student, part: Part, cued: bool) -> _Cost:
        settings, examples = student.settings, part.task.train
        batch = min(settings.batch_size_for(len(examples)), len(examples))
        encoded = student.encode(random.Random(0).choices(examples, k=batch * _STEPS))
        items = [Item(example, student.begin(ANY_TASK), task=part.task.name) for example in encoded]
        plain = objective(student, replace(recipe_for(settings), teacher_temperature=None))
        plain = replace(plain, label_first=frozenset([part.task.name] * cued))
        ends: list[float] = []
        # At a rate of zero the model stays untrained, so that each answer below runs to its full length.
        still = replace(optimisation(student), lr=0.0)
        lesson = Lesson(items, plain, batch, 1, 0)
        train(student.backbone, lesson, still, 0, after_step=lambda done, loss: ends.append(time.monotonic()))

        # The first step, which allocates the optimiser's state, is left out.
        training = (ends[-1] - ends[0]) / (_STEPS - 1) / batch
        reading, longer = (self._answering(student, part, room) for room in (1, 1 + _ANSWER_TOKENS))
        token = max(longer - reading, 0.0) / _ANSWER_TOKENS
        answer = fmean(len(example.answer) for example in encoded)
        whole = answer + fmean(len(e.question) + len(e.context) for e in encoded) + student.layout.overhead
        size = sum(weight.nbytes for weight in student.backbone.trainable().values())
        return _Cost(training, reading + answer * token, whole * token, size)

    @staticmethod
    def _answering(student: Student, part: Part, room: int) -> float:
        asked, started = part.task.test[:_ANSWERS], time.monotonic()
        student.answer(asked, room=room)
        return (time.monotonic() - started) / len(asked)
