"""One run's stages, each taken from the cache or trained into it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from askfirst.errors import InputError
from askfirst.events import Listener, Note, StageFinished
from askfirst.experiments.cache import Entry, StageCache, discard
from askfirst.experiments.keys import Keys
from askfirst.experiments.plans import Plan
from askfirst.experiments.results import Reading, StageAnswers
from askfirst.method import guard
from askfirst.method.recipes import recipe_for
from askfirst.method.replay import Sample
from askfirst.method.scoring import Exam, evaluate
from askfirst.method.stage import Outcome, Stage, learn_stage
from askfirst.method.student import Runtime, Student
from askfirst.records import History, Probe, Retention, StageRecord, TaskRecord
from askfirst.store.files import remove, replacing
from askfirst.store.unfinished import FolderWorkspace
from askfirst.store.weights import load_weights, save_weights

_SAMPLES_OF_A_TASK = 4


class CachedStage(BaseModel):
    """`tasks` is all that the model knows of its tasks once the stage is over."""

    record: StageRecord
    tasks: list[TaskRecord]
    answers: StageAnswers
    samples: list[Reading]
    commit: str | None


class _Probes(BaseModel):
    probes: dict[str, list[Probe]] = {}
    copied: dict[str, float] = {}


class _Retained(BaseModel):
    retention: dict[str, Retention] = {}


@dataclass(frozen=True)
class Bench:
    """What all the runs of a grid share."""

    cache: StageCache
    keys: Keys
    runtime: Runtime
    listener: Listener
    commit: str | None = None
    guard: bool = False
    score_each_epoch: bool = False

    def workspace(self, key: str, folder: Path) -> FolderWorkspace:
        return FolderWorkspace(key, folder, folder, self.runtime.team, self.listener)


class Chain:
    def __init__(self, plan: Plan, bench: Bench) -> None:
        self.plan, self._bench = plan, bench
        self.entries = [bench.cache[key] for key in bench.keys.of_stages(plan)]
        self._scored = [f"stage-{exams}" for exams in bench.keys.of_exams(plan)]
        guarded = bench.keys.of_guard(plan.settings)
        self._probes, self._retained = f"probes-{guarded}", f"retention-{guarded}"
        self._in_memory: tuple[int, Student] | None = None
        self.at: Entry | None = None

    def complete(self) -> None:
        """Do whatever the cache lacks. Raises BusyError where another worker is doing it."""
        try:
            for index, entry in enumerate(self.entries):
                self.at = entry
                entry.touch()
                if self._is_scored(index) and not self._lacks_retention(index) and not self._lacks_probes(index):
                    continue
                with entry.locked():
                    fresh = not self._is_scored(index)
                    if fresh and not self._score_again(index):
                        self._train(index)
                    self._guard(index)
                if fresh:
                    self._bench.listener(StageFinished(self.stage(index).record))
        finally:
            self._in_memory = None

    def is_trained(self, index: int) -> bool:
        return self._is_scored(index) or self._scored_otherwise(index) is not None

    def stage(self, index: int) -> CachedStage:
        """A finished stage, with this run's own settings and whatever the guard has found."""
        entry, step = self.entries[index], self.plan.steps[index]
        if (cached := entry.read(self._scored[index], CachedStage)) is None:
            raise InputError(f"{entry.path} was deleted while it was in use. Run the same command again.")
        own = {
            "settings": step.settings,
            "digests": [part.train for part in step.parts],
            "checksums": {n: sha for task in step.tasks if task.source for n, sha in task.source.checksums.items()},
            "retention": (entry.read(self._retained, _Retained) or _Retained()).retention,
            "copied": (entry.read(self._probes, _Probes) or _Probes()).copied,
        }
        return cached.model_copy(update={"record": cached.record.model_copy(update=own)})

    def _is_scored(self, index: int) -> bool:
        cached = self.entries[index].read(self._scored[index], CachedStage)
        return cached is not None and (bool(cached.answers.epochs) or not self._bench.score_each_epoch)

    def _scored_otherwise(self, index: int) -> CachedStage | None:
        """The stage as it was scored on other test examples, if its weights are all that this run needs."""
        entry = self.entries[index]
        enough = entry.weights.exists() and not self._bench.score_each_epoch
        return entry.read_any("stage-*", CachedStage) if enough else None

    def _score_again(self, index: int) -> bool:
        """The caller holds the entry's lock."""
        if (other := self._scored_otherwise(index)) is None or (student := self._load(index, other)) is None:
            return False
        bench, entry = self._bench, self.entries[index]
        found = evaluate(
            student, self._exams(index), bench.listener, bench.workspace(entry.key, entry.path / "scoring")
        )
        scores = {"scores": found.scores, "label_reports": found.label_reports, "epoch_scores": []}
        own = {"record": other.record.model_copy(update=scores), "answers": StageAnswers(final=found.predictions)}
        entry.write(self._scored[index], other.model_copy(update=own))
        remove(entry.path / "scoring")
        return True

    def _exams(self, index: int) -> list[Exam]:
        return [Exam.of(task) for step in self.plan.steps[: index + 1] for task in step.tasks]

    def _student_after(self, index: int) -> Student:
        """From memory, from the cache, or by training again what was pruned."""
        if self._in_memory is None or self._in_memory[0] != index:
            with self.entries[index].locked():
                if self._load(index, self.stage(index)) is None:
                    name = self.plan.steps[index].name
                    self._bench.listener(Note(f"The weights after {name} are no longer cached. Training them again."))
                    self._train(index)
        assert self._in_memory
        return self._in_memory[1]

    def _load(self, index: int, stage: CachedStage) -> Student | None:
        entry, history = self.entries[index], History(settings=self.plan.steps[index].settings, tasks=stage.tasks)
        self._in_memory = None
        if entry.weights.exists():
            try:
                self._in_memory = (index, load_weights(entry.weights, history, self._bench.runtime))
            except InputError:
                discard(entry.weights)
        return self._in_memory[1] if self._in_memory else None

    def _history(self, index: int) -> History:
        stages = [self.stage(earlier) for earlier in range(index + 1)]
        records = [stage.record for stage in stages]
        return History(settings=self.plan.steps[index].settings, tasks=stages[-1].tasks, stages=records)

    def _train(self, index: int) -> None:
        """The caller holds the entry's lock."""
        bench, entry, step = self._bench, self.entries[index], self.plan.steps[index]
        # An epoch cannot be scored once it is past, so such a stage goes on only from a checkpoint that has its scores.
        key = entry.key + self._scored[index] if bench.score_each_epoch else entry.key
        workspace = bench.workspace(key, entry.unfinished)
        if index:
            entry.builds_on(self.entries[index - 1])
            student = self._student_after(index - 1)
            student.history = self._history(index - 1)
            student.configure(step.settings)
        else:
            student = Student.from_base(History(settings=step.settings), bench.runtime)
        self._in_memory = None
        old = [task for earlier in self.plan.steps[:index] for task in earlier.tasks]
        real = {task.name: task.train for task in old} if recipe_for(step.settings).keeps_data else {}
        stage = Stage(step.tasks, self._exams(index), real, bench.score_each_epoch)
        outcome = learn_stage(student, stage, workspace, bench.listener)

        if not entry.weights.exists():
            with replacing(entry.weights) as partial:
                partial.mkdir()
                save_weights(student, partial)
        if not self._is_scored(index):
            entry.write(self._scored[index], self._to_keep(student, outcome, quoted=not real))
        discard(entry.unfinished)
        bench.cache.prune()
        self._in_memory = (index, student)

    def _to_keep(self, student: Student, outcome: Outcome, quoted: bool) -> CachedStage:
        """Samples are not `quoted` where they could be real examples."""
        epochs = [evaluation.predictions for evaluation in outcome.epochs]
        return CachedStage(
            record=outcome.record,
            tasks=[task.model_copy(update={"tests": []}) for task in student.history.tasks],
            answers=StageAnswers(final=outcome.evaluation.predictions, epochs=epochs),
            samples=_readings(outcome.samples, f"replayed with {outcome.record.task}") if quoted else [],
            commit=self._bench.commit,
        )

    def _lacks_retention(self, index: int) -> bool:
        return self._bench.guard and index > 0 and self.entries[index].read(self._retained, _Retained) is None

    def _lacks_probes(self, index: int) -> bool:
        wanted = self._bench.guard and index < len(self.entries) - 1
        return wanted and self.entries[index].read(self._probes, _Probes) is None

    def _guard(self, index: int) -> None:
        entry, listener = self.entries[index], self._bench.listener
        if self._lacks_retention(index):
            earlier = [old.read(self._probes, _Probes) or _Probes() for old in self.entries[:index]]
            probes = {name: made for found in earlier for name, made in found.probes.items()}
            retention = guard.estimate_retention(self._student_after(index), probes, listener)
            entry.write(self._retained, _Retained(retention=retention))
        if self._lacks_probes(index):
            probes, copied = guard.add_probes(self._student_after(index), self.plan.steps[index].tasks, {}, listener)
            entry.write(self._probes, _Probes(probes=probes, copied=copied))


def _readings(samples: Sequence[Sample], when: str) -> list[Reading]:
    return [
        Reading(when=when, task=task, question=example.question, context=example.context, answer=example.answer)
        for task in dict.fromkeys(sample.task for sample in samples)
        for example in [sample.example for sample in samples if sample.task == task][:_SAMPLES_OF_A_TASK]
    ]
