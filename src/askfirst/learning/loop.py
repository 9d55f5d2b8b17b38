"""The loop over stages, for `learn` and `experiment` alike: train, score, ask the guard, save."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache
from typing import Protocol

from askfirst.answering.answerer import Answerer
from askfirst.answering.model import Model
from askfirst.answering.scoring import EvalSet, Evaluation, evaluate
from askfirst.basics.seeds import derive
from askfirst.data import Example
from askfirst.events import Listener, Note, StageFinished
from askfirst.learning.forecast import Forecast
from askfirst.learning.guard import Limits, Tested, check_retention, check_scores, estimate_retention
from askfirst.learning.memory_guard import MemoryGuard
from askfirst.learning.probes import add_probes, samples_for_probes
from askfirst.learning.remembering import note_untaught, remember
from askfirst.learning.workspace import stage_record
from askfirst.lm.engine.hardware import release_freed_memory
from askfirst.lm.engine.resuming import Checkpointer
from askfirst.records import Probes, StageRecord, duration, weights_know
from askfirst.records.describe import known_after
from askfirst.training.part import Stage, StagePlan, with_state
from askfirst.training.stage import Trained, stage_facts, train_stage


@dataclass(frozen=True)
class Start:
    """What a stage starts from. If the store has its weights already, `model` has them and `trained` says how."""

    model: Model
    eval_sets: Sequence[EvalSet]
    real: Mapping[str, Sequence[Example]]
    probes: Probes
    checkpointer: Checkpointer
    trained: Trained | None = None
    pass_seconds: float | None = None
    """The seconds of a pass in the model's last training, if that was on this hardware."""
    tested: Mapping[str, Tested] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    """What a stage ends with. `evaluations` has one for each epoch that was scored, which the last always is."""

    model: Model
    record: StageRecord
    trained: Trained
    evaluations: list[Evaluation]
    probes: Probes


class StageStore(Protocol):
    """Where stages start from and are saved to: a model folder, or the cache of experiments."""

    def open(self, plan: StagePlan) -> AbstractContextManager[Start | None]:
        """Hold a stage while it is worked on. Yields None if there is nothing left to do for it."""

    def save(self, plan: StagePlan, outcome: Outcome) -> bool:
        """Keep what a stage ended with, and say whether its scores are new."""


@dataclass(frozen=True)
class Checks:
    """What is measured after each stage, beside its scores."""

    guard: bool = False
    keep_probes: bool = True
    limits: Limits = field(default_factory=Limits)
    each_epoch: bool = False
    as_published: bool = False
    """Whether a method that only trains weights is scored by the weights alone, as in the papers."""
    watched: Sequence[EvalSet] = ()


def learn_stages(plans: Sequence[StagePlan], store: StageStore, checks: Checks, listener: Listener) -> None:
    """Learn and save each stage in turn. Weights change in place, so after an error only saved ones can be trusted."""
    previous = None
    for plan in plans:
        with store.open(plan) as start:
            if start is None:
                continue
            outcome = _learn(plan, start, checks, previous, listener)
            is_new = store.save(plan, outcome)
        previous = outcome.record
        # The next stage may load other weights, and needs the memory.
        del start, outcome
        if is_new:
            listener(StageFinished(previous))


def _learn(plan: StagePlan, start: Start, checks: Checks, previous: StageRecord | None, listener: Listener) -> Outcome:
    model, checkpointer = start.model, start.checkpointer
    model.configure(plan.settings)
    if not start.trained:
        asked = sum(len(one.examples) for one in (*start.eval_sets, *checks.watched))
        written = sum(samples_for_probes(task.labels) for task in plan.tasks) * checks.guard * checks.keep_probes
        probed = written + sum(map(len, start.probes.values()))
        listener = Forecast(listener, plan, weights_know(model.tasks), start.pass_seconds, written, asked + probed)

    alone = checks.as_published and not plan.remembers and not plan.answering

    @cache
    def score(epoch: int) -> Evaluation:
        answerer = Answerer(model, plan.answering)
        return evaluate(answerer, start.eval_sets, listener, checkpointer, f"epoch {epoch}", weights_alone=alone)

    def watch() -> dict[str, float | None]:
        return evaluate(Answerer(model, plan.answering), checks.watched, listener).scores

    before = {name: after for name, (_, after) in previous.watched.items()} if previous else watch()
    guard = MemoryGuard(checks.limits) if checks.guard else None
    trained = start.trained or _teach(plan, start, guard, listener, score if checks.each_epoch else None)
    # Scoring's large blocks do not fit into the gaps that training leaves, and would come on top of them.
    release_freed_memory()

    # Epochs that an earlier attempt scored come back from the checkpointer.
    scoring_began, epochs = time.monotonic(), trained.record.epochs
    evaluations = [score(epoch) for epoch in range(min(1, epochs) if checks.each_epoch else epochs, epochs + 1)]
    seconds = trained.record.seconds + time.monotonic() - scoring_began

    check_scores(plan.name, start.eval_sets, evaluations[-1], start.tested, checks.limits.least)
    retention, probes, copied = {}, start.probes if checks.guard else Probes(), dict[str, float]()
    if checks.guard and plan.trains and (weights := model.weights):
        retention = estimate_retention(Answerer(model), start.probes, listener)
        for part in with_state(plan.acting, weights.state):
            retention |= part.retention(weights)
        check_retention(plan.name, model, retention, checks.limits, bool(trained.record.replay))
        probes, copied = add_probes(weights, plan.tasks, start.probes, listener, keep=checks.keep_probes, epochs=epochs)

    record = stage_record(
        trained.record,
        model,
        evaluations[-1],
        seconds=seconds,
        checksums=plan.checksums,
        digests=plan.digests,
        request=plan.request,
        epoch_scores=[evaluation.scores for evaluation in evaluations if checks.each_epoch],
        watched={name: (before[name], after) for name, after in watch().items()},
        retention=retention,
        memory_retention=guard.retention if guard else {},
        copied=copied,
    )
    return Outcome(model, record, trained, evaluations, probes)


def _teach(
    plan: StagePlan,
    start: Start,
    guard: MemoryGuard | None,
    listener: Listener,
    after_epoch: Callable[[int], object] | None,
) -> Trained:
    """Teach the memory, and then the weights, whose replay the memory may check."""
    model, began, seed = start.model, time.monotonic(), derive(plan.settings.seed, plan.number, plan.name)
    remember(model, plan, seed, guard, start.checkpointer, listener)
    if plan.trains and model.weights:
        if guard and (memory := model.memory) and all(map(memory.suffices_for, known_after(plan.tasks, model.tasks))):
            listener(
                Note(
                    f"The label memory already answers {plan.name} well, after {duration(time.monotonic() - began)}. "
                    "The rest of the stage trains the weights, for about a point more. "
                    "--method memory saves that time."
                )
            )
        stage = Stage(plan, model.weights, seed, start.real, start.checkpointer, listener, model.memory)
        return train_stage(stage, after_epoch, began)
    note_untaught(model, plan)
    return Trained(stage_facts(plan, model.runtime, seconds=time.monotonic() - began), [])
