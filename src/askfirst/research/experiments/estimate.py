"""What a grid has left to train, with its time and disk, from a few steps measured on this machine."""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from askfirst.data import Example, Task
from askfirst.events import Note
from askfirst.lm.answering import answer
from askfirst.lm.engine.hardware import Runtime, keep_freed_memory
from askfirst.lm.engine.training import train
from askfirst.lm.language_model import LanguageModel
from askfirst.methods.shortcuts import Shortcut
from askfirst.research.experiments.plans import RunPlan
from askfirst.research.experiments.runner import Runner
from askfirst.training.batches import Batches
from askfirst.training.part import Stage, StagePlan, Training
from askfirst.training.stage import prepare

_STEPS, _ANSWERS, _ANSWER_TOKENS = 3, 32, 8
_FORWARD_SHARE = 1 / 3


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
class _Cost:
    """Seconds for one example of a task, and the size of the weights that learn."""

    training: float
    answering: float
    writing: float
    bytes: int


def estimate(runner: Runner) -> Estimate:
    meter, pending = _Meter(runner.shared.runtime), dict[str, Pending]()
    runner.shared.listener(Note(f"Measuring on {runner.shared.runtime}."))
    keep_freed_memory()
    for run in runner.runs:
        for stage, entry in zip(run.plan.stages, run.entries, strict=True):
            if entry.key not in pending and run.needs_training(stage.number):
                pending[entry.key] = _pending(run.plan, stage, meter, runner.shared.checks.each_epoch)
    keys = [entry.key for run in runner.runs for entry in run.entries]
    return Estimate(list(pending.values()), len(keys), len(set(keys)))


def _pending(run: RunPlan, stage: StagePlan, meter: "_Meter", each_epoch: bool) -> Pending:
    if not stage.trains:
        return Pending(str(run), stage.name, 0.0, 0)
    old = run.tasks_before(stage.number)
    cost = {task.name: meter.cost(stage, task) for task in (*old, *stage.tasks)}
    training = fmean([cost[task.name].training for task in stage.tasks], [len(task.train) for task in stage.tasks])
    workloads = [part.workload(stage, old) for part in stage.parts]
    epochs = stage.settings.epochs_for(stage.size + sum(work.replayed for work in workloads))

    scoring = sum(len(task.test) * cost[task.name].answering for task in (*old, *stage.tasks))
    seconds = epochs * stage.size * training + scoring * (epochs if each_epoch else 1)
    for work in workloads:
        seconds += (work.trained + work.read * _FORWARD_SHARE) * training
        for one in (cost[task.name] for task in old):
            seconds += (epochs * work.replayed * one.training + work.written * one.writing) / len(old)
    copies = 1 + sum(work.stored for work in workloads)
    return Pending(str(run), stage.name, seconds, copies * cost[stage.tasks[0].name].bytes)


class _Meter:
    """The measurer of tasks, which times each once for each way of training that differs in speed."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._costs: dict[tuple[object, ...], _Cost] = {}
        self._model: LanguageModel | None = None

    def cost(self, stage: StagePlan, task: Task) -> _Cost:
        settings, model = stage.settings, self._model
        if model is None or (model.settings.base, model.settings.lora) != (settings.base, settings.lora):
            model = self._model = LanguageModel.from_base(settings, self._runtime)
        model.configure(settings)
        model.tasks = []
        batch = min(settings.batch_size_for(len(task.train)), len(task.train))
        encoded = model.encode(random.Random(0).choices(task.train, k=batch * _STEPS))
        trial = Stage(replace(stage, tasks=[task]), model)
        training = prepare(trial, stage.parts, {task.name: encoded})
        shortcuts = [part for part in stage.parts if isinstance(part, Shortcut)]
        speed = {"base", "lora", "objective", "batch_size", "dropout", "softmax_floor", "max_length"}
        targets = bool(training.objective.lm_weight), training.objective.label_first, repr(shortcuts)
        if (key := (task.name, targets, settings.model_dump_json(include=speed))) not in self._costs:
            for part in shortcuts:
                part.before_training(trial, training)
            self._costs[key] = _measure(model, training, batch, task.test[:_ANSWERS])
        return self._costs[key]


def _measure(model: LanguageModel, training: Training, batch: int, asked: Sequence[Example]) -> _Cost:
    def answering(room: int) -> float:
        started = time.monotonic()
        answer(model, asked, room=room)
        return (time.monotonic() - started) / len(asked)

    # At a rate of zero the model stays untrained, so that each answer below runs to its full length.
    still, ends = replace(training.optimisation, lr=0.0), list[float]()
    batches = Batches(training.new, training.objective, batch, 1, 0)
    train(model.backbone, batches, still, 0, progress=lambda *step: ends.append(time.monotonic()))
    # The first step, which allocates the optimiser's state, is left out.
    learning = (ends[-1] - ends[0]) / (_STEPS - 1) / batch
    reading = answering(1)
    token = max(answering(1 + _ANSWER_TOKENS) - reading, 0.0) / _ANSWER_TOKENS
    answer_tokens = fmean(len(item.example.answer) for item in training.new)
    all_tokens = fmean(len(model.layout.sequence(item.begin, item.example)) for item in training.new)
    size = sum(weight.nbytes for weight in model.backbone.trainable().values())
    return _Cost(learning, reading + answer_tokens * token, all_tokens * token, size)
