"""The stage cache as the place that one run's stages start from and are saved to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace

from pydantic import BaseModel

from askfirst.answering.model import Model
from askfirst.answering.scoring import EvalSet
from askfirst.errors import InputError
from askfirst.events import Listener, Note, ignore
from askfirst.learning.loop import Checks, Outcome, Start, learn_stages
from askfirst.lm.engine.hardware import Runtime
from askfirst.lm.writing import Sample
from askfirst.records import Probes, Retention, StageRecord, TaskRecord, TrainingRecord
from askfirst.research.experiments.cache import Entry, StageCache, discard, is_whole, list_checksums
from askfirst.research.experiments.keys import Keys
from askfirst.research.experiments.plans import RunPlan
from askfirst.research.experiments.results import Reading, StageAnswers
from askfirst.store.files import replacing
from askfirst.store.models import load_model, save_model, with_base
from askfirst.store.shared import SharedFiles
from askfirst.store.unfinished import FolderCheckpointer
from askfirst.training.part import StagePlan
from askfirst.training.stage import Trained

_SAMPLES_OF_A_TASK = 4


class CachedTraining(BaseModel):
    """How a stage's weights came about, and what the model knows of its tasks once it is over."""

    record: TrainingRecord
    tasks: list[TaskRecord]
    samples: list[Reading]
    commit: str | None


class CachedStage(BaseModel):
    """A stage as it was scored on one choice of test examples."""

    record: StageRecord
    answers: StageAnswers
    training: CachedTraining


class _LostWeightsError(Exception):
    """Cached weights were damaged, or pruned a moment ago. The next attempt finds them missing, and trains them."""


class _Guarded(BaseModel):
    retention: dict[str, Retention] = {}
    probes: Probes = {}
    copied: dict[str, float] = {}


@dataclass(frozen=True)
class Shared:
    """What all the runs of a grid share."""

    cache: StageCache
    keys: Keys
    runtime: Runtime
    checks: Checks
    listener: Listener
    commit: str | None = None

    def checkpointer(self, key: str, entry: Entry) -> FolderCheckpointer:
        return FolderCheckpointer(key, entry.unfinished, entry.unfinished, self.runtime.processes, self.listener)


class CachedRun:
    """The stage store of `experiment`, for one run. `at` is the entry that was last worked on."""

    def __init__(self, plan: RunPlan, shared: Shared) -> None:
        self.plan, self._shared = plan, shared
        self.entries = [shared.cache[key] for key in shared.keys.of_stages(plan)]
        self._scored = [f"stage-{tests}" for tests in shared.keys.of_tests(plan)]
        self._guarded = f"guard-{shared.keys.of_guard(plan.settings)}"
        self._in_memory: dict[int, Model] = {}
        self.at: Entry | None = None

    def complete(self) -> None:
        """Do whatever the cache lacks. Raises BusyError where another worker is doing it."""
        try:
            learn_stages(self.plan.stages, self, replace(self._shared.checks, as_published=True), self._shared.listener)
        except _LostWeightsError:
            self.complete()
        finally:
            self._in_memory.clear()

    @contextmanager
    def open(self, plan: StagePlan) -> Iterator[Start | None]:
        index = plan.number
        entry = self.at = self.entries[index]
        entry.touch()
        # A finished stage needs no lock, and one that was waited for may have been finished meanwhile.
        with entry.locked() if self._has_work(index) else nullcontext():
            yield self._start(plan) if entry.held and self._has_work(index) else None

    def save(self, plan: StagePlan, outcome: Outcome) -> bool:
        index, entry, record = plan.number, self.entries[plan.number], outcome.record
        if not entry.weights.exists():
            with replacing(entry.weights) as partial:
                partial.mkdir()
                save_model(outcome.model, partial, SharedFiles(partial))
                list_checksums(partial)
        if is_new := not self._is_scored(index):
            epochs = [evaluation.predictions for evaluation in outcome.evaluations if record.epoch_scores]
            answers = StageAnswers(final=outcome.evaluations[-1].predictions, epochs=epochs)
            training = self._training(index) or CachedTraining(
                record=outcome.trained.record,
                tasks=[task.model_copy(update={"tests": []}) for task in outcome.model.tasks],
                # Where data is kept, the samples could be real examples.
                samples=[] if plan.keeps_data else _readings(outcome.trained.samples, f"replayed with {plan.name}"),
                commit=self._shared.commit,
            )
            entry.write(self._scored[index], CachedStage(record=record, answers=answers, training=training))
        if self._shared.checks.guard:
            entry.write(
                self._guarded, _Guarded(retention=record.retention, probes=outcome.probes, copied=record.copied)
            )
        discard(entry.unfinished)
        self._shared.cache.prune()
        self._in_memory = {index: outcome.model}
        return is_new

    def needs_training(self, index: int) -> bool:
        """Whether the stage has work left that its cached weights, if there are any, cannot serve."""
        past_epochs = self._shared.checks.each_epoch and not self._is_scored(index)
        return self._has_work(index) and (past_epochs or not self._has_weights(index))

    def stage(self, index: int) -> CachedStage:
        """A finished stage, with this run's own settings and whatever the guard has found."""
        entry, plan = self.entries[index], self.plan.stages[index]
        if (cached := entry.read(self._scored[index], CachedStage)) is None:
            raise InputError(f"{entry.path} was deleted while it was in use. Run the same command again.")
        guarded = self._guard(index) or _Guarded()
        own = {"settings": plan.settings, "digests": list(plan.digests), "checksums": plan.checksums}
        found = {"retention": guarded.retention, "copied": guarded.copied}
        return cached.model_copy(update={"record": cached.record.model_copy(update=own | found)})

    def _has_work(self, index: int) -> bool:
        if not self._is_scored(index) or (self._shared.checks.guard and self._guard(index) is None):
            return True
        # The next stage starts from these weights, which may have been pruned.
        return index + 1 < len(self.entries) and not self._has_weights(index) and self.needs_training(index + 1)

    def _has_weights(self, index: int) -> bool:
        return self.entries[index].weights.exists() and self._training(index) is not None

    def _is_scored(self, index: int) -> bool:
        cached = self.entries[index].read(self._scored[index], CachedStage)
        return cached is not None and (bool(cached.answers.epochs) or not self._shared.checks.each_epoch)

    def _training(self, index: int) -> CachedTraining | None:
        cached = self.entries[index].read_any("stage-*", CachedStage)
        return cached.training if cached else None

    def _guard(self, index: int) -> _Guarded | None:
        return self.entries[index].read(self._guarded, _Guarded)

    def _start(self, plan: StagePlan) -> Start:
        shared, index, entry, trained = self._shared, plan.number, self.entries[plan.number], None
        # An epoch cannot be scored once it is past, so such a stage goes on only from a checkpoint that has its scores.
        checkpointer = shared.checkpointer(entry.key + self._scored[index] * shared.checks.each_epoch, entry)
        if not self.needs_training(index) and (training := self._training(index)):
            model, trained = self._model_after(index), Trained(training.record, [])
        elif index:
            entry.builds_on(self.entries[index - 1])
            model = self._model_after(index - 1)
        else:
            model = Model(plan.settings, shared.runtime)
            model = with_base(model, ignore) if plan.trains else model
        if not trained and self._is_scored(index):
            shared.listener(Note(f"The weights after {plan.name} are no longer cached. Training them again."))
        old = self.plan.tasks_before(index)
        real = {task.name: task.train for task in old if plan.keeps_data}
        probes = guarded.probes if index and (guarded := self._guard(index - 1)) else {}
        eval_sets = [] if self._is_scored(index) else [EvalSet.of(task) for task in (*old, *plan.tasks)]
        return Start(model, eval_sets, real, probes, checkpointer, trained)

    def _model_after(self, index: int) -> Model:
        model, entry = self._in_memory.get(index), self.entries[index]
        self._in_memory.clear()
        if model:
            return model
        with entry.locked():
            # Whole weights may fail to load too, as when their base is out of reach, and must then be kept.
            if (training := self._training(index)) and is_whole(entry.weights):
                plan, runtime = self.plan.stages[index], self._shared.runtime
                files = entry.weights, SharedFiles(entry.weights)
                return load_model(*files, plan.settings, training.tasks, runtime, plan.trains)
            discard(entry.weights)
        raise _LostWeightsError


def _readings(samples: Sequence[Sample], when: str) -> list[Reading]:
    return [
        Reading(when=when, task=task, question=example.question, context=example.context, answer=example.answer)
        for task in dict.fromkeys(sample.task for sample in samples)
        for example in [sample.example for sample in samples if sample.task == task][:_SAMPLES_OF_A_TASK]
    ]
