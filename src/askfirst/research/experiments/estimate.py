"""What a grid has left to train, with its time and disk, from a few steps measured on this machine."""

import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean

from askfirst.data import Task
from askfirst.events import Note
from askfirst.learning.forecast import Cost, examples_in_epoch, training_seconds
from askfirst.lm.answering import answer
from askfirst.lm.engine.hardware import Runtime, keep_freed_memory
from askfirst.lm.engine.training import train
from askfirst.lm.language_model import LanguageModel
from askfirst.research.experiments.plans import RunPlan
from askfirst.research.experiments.runner import Runner
from askfirst.training.batches import Batches
from askfirst.training.part import Stage, StagePlan, Workload, with_state
from askfirst.training.stage import prepare

_STEPS, _ANSWERS, _ANSWER_TOKENS = 3, 32, 8
_SETTINGS_OF_SPEED = {"base", "lora", "format", "objective", "batch_size", "dropout", "shortcuts", "max_length"}


@dataclass(frozen=True)
class Pending:
    """A stage that the cache lacks, under the first run that needs it."""

    run: str
    task: str
    seconds: float
    bytes: int


@dataclass(frozen=True)
class Estimate:
    """What is left to train. `stages` counts every stage of every run, and `distinct` a shared one only once."""

    pending: list[Pending]
    stages: int
    distinct: int


@dataclass(frozen=True)
class _Measured(Cost):
    """The cost of a task's example, with the seconds to answer one, and the size of the weights that are saved."""

    answering: float
    bytes: int


def estimate(runner: Runner) -> Estimate:
    shared, pending, measured = runner.shared, dict[str, Pending](), dict[object, _Measured]()
    shared.listener(Note(f"Measuring on {shared.runtime}."))
    keep_freed_memory()

    def measure_once(stage: StagePlan, task: Task) -> _Measured:
        key = task.name, repr(stage.acting), stage.settings.model_dump_json(include=_SETTINGS_OF_SPEED)
        if key not in measured:
            measured[key] = _measure(replace(stage, tasks=[task]), shared.runtime)
        return measured[key]

    for run in runner.runs:
        for stage, entry in zip(run.plan.stages, run.entries, strict=True):
            if entry.key not in pending and run.needs_training(stage.number):
                pending[entry.key] = _pending(run.plan, stage, measure_once, shared.checks.each_epoch)
    keys = [entry.key for run in runner.runs for entry in run.entries]
    return Estimate(list(pending.values()), len(keys), len(set(keys)))


def _pending(
    run: RunPlan, stage: StagePlan, measure: Callable[[StagePlan, Task], _Measured], each_epoch: bool
) -> Pending:
    if not stage.trains:
        return Pending(str(run), stage.name, 0.0, 0)
    old = run.tasks_before(stage.number)
    cost = {task.name: measure(stage, task) for task in (*old, *stage.tasks)}
    new = _mean([cost[task.name] for task in stage.tasks], [len(task.train) for task in stage.tasks])
    # A first stage may replay the base's own texts.
    seconds = training_seconds(stage, old, new, _mean([cost[task.name] for task in old]) if old else new)
    scorings = stage.settings.epochs_for(examples_in_epoch(stage, old)) if each_epoch else 1
    seconds += scorings * sum(len(task.test) * cost[task.name].answering for task in (*old, *stage.tasks))
    copies = 1 + sum(part.workload(stage, old).stored for part in stage.acting)
    return Pending(str(run), stage.name, seconds, copies * cost[stage.tasks[0].name].bytes)


def _mean(costs: Sequence[Cost], weights: Sequence[int] | None = None) -> Cost:
    return Cost(fmean([cost.training for cost in costs], weights), fmean([cost.writing for cost in costs], weights))


def _measure(plan: StagePlan, runtime: Runtime) -> _Measured:
    """Time a few steps and answers of the plan's one task, on a model of its own, since a part may change it."""
    [task], model = plan.tasks, LanguageModel.from_base(plan.settings, runtime)
    batch = min(plan.settings.batch_size_for(plan.size), plan.size)
    trial, parts, asked = Stage(plan, model), with_state(plan.acting, {}), task.test[:_ANSWERS]
    training = prepare(trial, parts, {task.name: random.Random(0).choices(task.train, k=batch * _STEPS)})
    size = sum(weight.nbytes for weight in model.backbone.trainable().values())
    # A part with a workload, such as training a teacher, is counted and not run.
    for part in parts:
        if part.workload(plan, []) == Workload():
            # A plug-in's part may need what only a real stage would have left it, and then goes untimed.
            with suppress(Exception):
                part.before_training(trial, training)

    def answering(room: int) -> float:
        started = time.monotonic()
        answer(model, asked, room=room)
        return (time.monotonic() - started) / len(asked)

    # At a rate of zero the model stays untrained, so that each answer below runs to its full length.
    optimisation, ends = replace(training.optimisation, lr=0.0), list[float]()
    batches = Batches(training.new, training.objective, batch, 1, 0)
    train(model.backbone, batches, optimisation, 0, progress=lambda *step: ends.append(time.monotonic()))
    # The first step, which allocates the optimiser's state, is left out.
    learning = (ends[-1] - ends[0]) / (_STEPS - 1) / batch
    reading = answering(1)
    token = max(answering(1 + _ANSWER_TOKENS) - reading, 0.0) / _ANSWER_TOKENS
    answer_tokens = fmean(len(item.example.answer) for item in training.new)
    all_tokens = fmean(len(model.layout.sequence(item.begin, item.example)) for item in training.new)
    return _Measured(learning, all_tokens * token, reading + answer_tokens * token, size)
