"""The Python interface to a model folder."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, Self

from askfirst.engine.hardware import choose_hardware, keep_freed_memory
from askfirst.engine.loading import exact_revision
from askfirst.engine.team import Team
from askfirst.errors import InputError
from askfirst.events import Listener, Note, ignore
from askfirst.known_tasks import load_for
from askfirst.lifelong import Lifelong
from askfirst.method.relabel import change_labels, current_label, relabel_all
from askfirst.method.replay import Replay, Sample
from askfirst.method.scoring import Evaluation, Exam, evaluate, question_scores
from askfirst.method.student import Answer, Runtime, Student
from askfirst.planning import plan, settle
from askfirst.records import History, StageRecord, TaskRecord, mean_score
from askfirst.settings import Settings
from askfirst.store.exams import Exams
from askfirst.store.export import check_destination, export
from askfirst.store.folder import ModelFolder
from askfirst.store.weights import load_weights
from askfirst.tasks import Example, Task, sample_tests

_ASKED_AT_ONCE = 1024


@dataclass(frozen=True)
class Learned:
    """`scores` are the latest on every task so far; `stages` are the ones that this call added."""

    scores: dict[str, float | None]
    stages: list[StageRecord]

    @property
    def mean(self) -> float | None:
        return mean_score(self.scores)


class Learner:
    """A model that learns task after task. Make one with `create` or `open`."""

    def __init__(self, folder: ModelFolder, runtime: Runtime, listener: Listener, data_dir: Path | None) -> None:
        self._folder, self._runtime, self._exams = folder, runtime, Exams(data_dir)
        self._listener = listener if runtime.team.leads else ignore
        self._loaded: tuple[str | None, Student] | None = None

    @classmethod
    def create(
        cls,
        path: str | PathLike[str],
        *,
        device: str = "auto",
        precision: str = "auto",
        trust_remote_code: bool = False,
        data_dir: str | PathLike[str] | None = None,
        listener: Listener = ignore,
        **settings: Any,
    ) -> Self:
        """Start a model in a new or empty folder. `settings` are the fields of `Settings`."""
        runtime = _runtime(device, precision, trust_remote_code)
        runtime.team.lead(lambda: ModelFolder.check_vacant(_path(path)))
        chosen = _settle(History(settings=Settings()), settings, runtime)
        folder = runtime.team.lead(lambda: ModelFolder.create(_path(path), chosen))
        if runtime.team.leads:
            listener(Note(f"Starting a new model in {path}."))
        return cls(folder, runtime, listener, Path(data_dir) if data_dir else None)

    @classmethod
    def open(
        cls,
        path: str | PathLike[str],
        *,
        device: str = "auto",
        precision: str = "auto",
        trust_remote_code: bool = False,
        data_dir: str | PathLike[str] | None = None,
        listener: Listener = ignore,
    ) -> Self:
        """Open a model. Its weights are read when they are first needed."""
        runtime = _runtime(device, precision, trust_remote_code)
        return cls(ModelFolder(_path(path)), runtime, listener, Path(data_dir) if data_dir else None)

    @property
    def history(self) -> History:
        """The settings, tasks and stages of the newest version."""
        return self._folder.read(self._folder.history)

    def learn(
        self,
        *tasks: Task | str | PathLike[str],
        again: bool = False,
        rename: Mapping[str, str] | None = None,
        retire: Collection[str] = (),
        watch: Sequence[Task | str] = (),
        **settings: Any,
    ) -> Learned:
        """Learn the tasks in turn, saving a version after each. `settings` stay in force for later calls."""
        load = partial(load_for, self.history, data_dir=self._exams.data_dir)
        loaded, to_watch = [load(task) for task in tasks], [load(task, hold_out=False) for task in watch]
        retire = [retire] if isinstance(retire, str) else retire
        for task in to_watch:
            task.split("test")
        with self._locked():
            history = self._folder.history()
            chosen = _settle(history, settings, self._runtime)
            if not (steps := plan(history, chosen, loaded, again, self._listener)):
                if change_labels(history.tasks, [task.name for task in loaded], rename or {}, retire) != history.tasks:
                    raise InputError(
                        "Labels change only while learning, and this data was already learned. "
                        "Add --again, or make the change with the next file."
                    )
                if chosen != history.settings:
                    self._listener(Note("Settings are saved only with a stage, so give these again with the next."))
                if not chosen.probes:
                    self._runtime.team.lead(self._folder.drop_generated)
                return Learned(history.stages[-1].scores, [])
            watched = [task.subset(None, chosen.test_limit, chosen.seed) for task in to_watch]
            self._listener(Note(f"Running on {self._runtime}."))
            keep_freed_memory()
            student = self._student() if history.stages else self._announce(self._fresh(chosen))
            # The weights change in place, so they are trusted again only once they are saved.
            self._loaded = None
            student.configure(chosen)
            exams = [Exam.of(task) for task in watched]
            loop = Lifelong(self._folder, student, self._exams, self._listener, exams, rename or {}, retire)
            stages = loop.learn(steps)
            self._loaded = (self._folder.version, student)
        return Learned(stages[-1].scores, stages)

    def ask(self, context: str, *, question: str | None = None, task: str | None = None) -> str:
        """The answer to `question`, or to `task`'s own. A task with a closed set of labels answers with one."""
        if not isinstance(context, str):
            raise InputError(f"ask takes one text, not {context!r:.60}. For several, use ask_many.")
        return next(self.ask_many([context], question=question, task=task)).answer

    def ask_many(
        self, inputs: Iterable[str | tuple[str, str]], *, question: str | None = None, task: str | None = None
    ) -> Iterator[Answer]:
        """Answers with their confidence, lazily and in batches. An input is a context or (question, context)."""
        student = self._student()
        record = student.task(task) if task is not None else None
        binding = record if record and record.bound_to_labels else None
        fixed = {known.question for known in student.history.tasks}
        remaining = iter([inputs] if isinstance(inputs, str) else inputs)
        while batch := list(islice(remaining, _ASKED_AT_ONCE)):
            pairs = [_pair(question, one) for one in batch]
            examples = [Example(student.history.question(asked, task), context, ("",)) for asked, context in pairs]
            if cut := student.count_cut(examples):
                self._listener(Note(f"Texts so long that the model read only their beginning: {cut}."))
            blank = {example for example in examples if example.question in fixed and not example.context.strip()}
            if blank:
                self._listener(Note("Empty texts get a confidence of 0, since there is nothing to read."))
            for example, answer in zip(examples, student.answer(examples), strict=True):
                held = _as_label(student, example, answer, binding) if binding else answer
                yield replace(held, confidence=0.0) if example in blank else held

    def evaluate(
        self, *tasks: Task | str | PathLike[str], split: str = "test", test_limit: int | None = None
    ) -> Evaluation:
        """Score tasks, files or learned tasks by name; with none given, every task learned."""
        if split not in {"dev", "test"}:
            raise InputError(f"Cannot score the split {split!r}. Use dev or test.")
        history, test_limit = self.history, test_limit or None
        known = {task.name: task for task in history.tasks}
        exams: dict[str, Exam] = {}
        for given in tasks or known:
            record = known.get(given) if isinstance(given, str) else None
            if record and split == "test" and not (tasks and record.benchmark):
                exam = self._exams.of(record)
                exam = replace(exam, examples=sample_tests(tuple(exam.examples), test_limit, history.settings.seed))
            elif record and not record.benchmark and not Path(record.name).is_file():
                raise InputError(f"{record.name} has no dev rows here. Give a file to score it on.")
            else:
                task = load_for(history, given, data_dir=self._exams.data_dir, hold_out=False)
                exam = _exam(task.subset(None, test_limit, history.settings.seed), split, history.tasks)
            if exams.setdefault(exam.name, exam) is not exam:
                raise InputError(f"Two of the tasks are called {exam.name!r}. Score them one at a time.")
        self._listener(Note(f"Running on {self._runtime}."))
        result = evaluate(self._student(), list(exams.values()), self._listener)
        for name, answers in result.predictions.items():
            if scores := question_scores(exams[name], answers, history.tasks):
                result.question_scores[name] = scores
        return result

    def replay(self, count: int = 10, *, task: str | None = None, seed: int = 0) -> list[Sample]:
        """Up to `count` samples of what the model remembers, of one task or shared among all."""
        student = self._taught_student()
        replay = Replay(student, count, seed, listener=self._listener)
        quotas = replay.quotas if task is None else {student.task(task).name: count * self._dilution(student)}
        return [sample for sample in replay.generate_all(quotas) if task in {None, sample.task}][:count]

    def undo(self) -> None:
        """Go back to the version before the last stage."""
        with self._locked():
            self._runtime.team.lead(self._folder.undo)
        self._exams.forget()

    def export(self, path: str | PathLike[str]) -> None:
        """Write a plain Transformers model, with a chat template and a model card, into a new folder."""
        check_destination(_path(path))
        student = self._taught_student()
        self._runtime.team.lead(lambda: export(student, _path(path)))

    @staticmethod
    def _dilution(student: Student) -> int:
        """The common begin token gives samples of every task, so more are needed to find those of one."""
        return len(student.history.tasks) if student.settings.begin == "gen" else 1

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with ExitStack() as lock:
            self._runtime.team.lead(lambda: lock.enter_context(self._folder.locked()))
            self._folder.refresh()
            yield

    def _student(self) -> Student:
        def load() -> Student:
            folder = self._folder
            if self._loaded is None or self._loaded[0] != folder.version:
                self._loaded, history = None, folder.history()
                if folder.version is None:
                    student = self._fresh(history.settings)
                else:
                    student = load_weights(folder.weights(), history, self._runtime)
                self._loaded = (folder.version, self._announce(student))
            return self._loaded[1]

        return self._folder.read(load)

    def _taught_student(self) -> Student:
        if not self.history.stages:
            raise InputError(f"{self._folder.path} has learned nothing yet. Run `askfirst learn` first.")
        return self._student()

    def _fresh(self, settings: Settings) -> Student:
        self._listener(Note(f"Loading {settings.base}."))
        return Student.from_base(History(settings=settings), self._runtime)

    def _announce(self, student: Student) -> Student:
        if reason := student.backbone.why_padded:
            self._listener(Note(f"This base runs in padded batches, which is slower: {reason}."))
        return student


def _path(given: str | PathLike[str]) -> Path:
    return Path(os.path.expanduser(given))  # noqa: PTH111 (never raises)


def _pair(question: str | None, given: object) -> tuple[str | None, str]:
    match given:
        case str():
            return question, given
        case (str(asked), str(context)):
            return asked, context
    raise InputError(f"Cannot ask about {given!r:.60}. Give each input as a text, or as a (question, context) pair.")


def _runtime(device: str, precision: str, trust_remote_code: bool) -> Runtime:
    hardware = choose_hardware(device, precision)
    return Runtime(hardware, Team.join(hardware.device), trust_remote_code)


def _settle(history: History, changes: Mapping[str, Any], runtime: Runtime) -> Settings:
    """The base is checked and its exact revision named, so that a later change on the hub cannot reach this model."""
    if history.stages and not changes.get("revision"):
        return settle(history, changes)
    asked = history.settings.updated({"revision": changes["revision"]}) if history.stages else settle(history, changes)
    exact = exact_revision(asked.base, asked.revision, runtime.trust_remote_code)
    return settle(history, {**changes, "revision": exact})


def _exam(task: Task, split: str, known: Sequence[TaskRecord]) -> Exam:
    """A file of a learned task, known by its name or its question, is scored with that task's labels and metric."""
    examples = task.split(split)
    asked = {example.question for example in examples}
    same = [r for r in known if r.name == task.name] or [r for r in known if asked == {r.question}]
    if len(same) != 1:
        return Exam.of(task, split)
    metric = same[0].metric if task.metric_was_guessed else task.metric
    return Exam(task.name, relabel_all(examples, same[0]), metric, task.is_benchmark, list(same[0].labels))


def _as_label(student: Student, asked: Example, answer: Answer, task: TaskRecord) -> Answer:
    label = current_label(answer.answer, task)
    return replace(answer, answer=label) if label and label in task.labels else student.choose(asked, list(task.labels))
