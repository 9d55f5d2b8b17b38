"""The Python interface to a model folder."""

import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial, wraps
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar, cast

from askfirst.answering.scoring import EvalSet, Evaluation, evaluate, question_scores
from askfirst.data import Task, TaskOptions
from askfirst.data.files.cells import unwrapped
from askfirst.errors import InputError, RetentionError
from askfirst.events import Listener, Note, ignore
from askfirst.learning.comparing import Comparison, compare_versions, evaluate_version
from askfirst.learning.editing import forgetting, save_edited
from askfirst.learning.eval_sets import EvalSets
from askfirst.learning.planning import pinned
from askfirst.learning.teaching import teach
from askfirst.learning.workspace import Workspace
from askfirst.lm.engine.hardware import Runtime, choose_hardware
from askfirst.lm.engine.processes import Processes
from askfirst.lm.writing import Sample
from askfirst.methods.recipes import recipe_for
from askfirst.records import History, StageRecord, mean_score
from askfirst.records.answer import Answer
from askfirst.records.editing import Edit
from askfirst.records.known_tasks import load_for, rows_to_ask
from askfirst.records.settings import Settings
from askfirst.store.export import check_destination, export
from askfirst.store.folder import ModelFolder
from askfirst.store.models import current_model
from askfirst.training.part import Stage
from askfirst.training.replay import Replay

_ASKED_AT_ONCE = 1024
_Method = TypeVar("_Method", bound=Callable[..., Any])


@dataclass(frozen=True)
class Learned:
    """The result of `learn`: the latest `scores` on every task so far, and the `stages` that the call added."""

    scores: dict[str, float | None]
    stages: list[StageRecord]

    @property
    def mean(self) -> float | None:
        return mean_score(self.scores)


def _exclusive(method: _Method) -> _Method:
    """Let one thread at a time into a learner's method, since its weights and their hooks are shared."""

    @wraps(method)
    def guarded(learner: "Learner", *args: Any, **kwargs: Any) -> Any:
        with learner._one_thread:
            return method(learner, *args, **kwargs)

    return cast(_Method, guarded)


class Learner:
    """A model that learns task after task. Make one with `create` or `open`."""

    def __init__(self, workspace: Workspace, opened_with: dict[str, Any]) -> None:
        self._workspace, self._opened_with, self._one_thread = workspace, opened_with, threading.RLock()
        self._folder, self._runtime, self._listener = workspace.folder, workspace.runtime, workspace.listener

    def __repr__(self) -> str:
        try:
            history = self.history
        except InputError:
            return f"<Learner {self._folder.path}, which cannot be read>"
        base = f" on {history.settings.base}" if history.has_weights else ""
        tasks = [task.name for task in history.tasks]
        return f"<Learner {self._folder.path}: {history.settings.method}{base}, tasks {tasks}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the folder's path and how it was opened, but neither the weights nor the listener."""
        return partial(type(self).open, **self._opened_with), (self._folder.path,)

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
        """Start a model in a new or empty folder."""
        runtime = _runtime(device, precision, trust_remote_code)
        runtime.processes.on_main(lambda: ModelFolder.check_vacant(_path(path)))
        chosen = pinned(History(settings=Settings()), settings, trust_remote_code)
        runtime.processes.on_main(lambda: ModelFolder.create(_path(path), chosen).path)
        where: dict[str, Any] = {"device": device, "precision": precision, "trust_remote_code": trust_remote_code}
        learner = cls.open(path, data_dir=data_dir, listener=listener, **where)
        learner._listener(Note(f"Starting a new model in {path}."))
        return learner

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
        runtime = _runtime(device, precision, trust_remote_code, may_only_answer=True)
        finder, speaker = (
            EvalSets(_path(data_dir) if data_dir else None),
            listener if runtime.processes.is_main else ignore,
        )
        where = {"device": device, "precision": precision, "trust_remote_code": trust_remote_code}
        return cls(Workspace(ModelFolder(_path(path)), runtime, speaker, finder), where | {"data_dir": finder.data_dir})

    @property
    def history(self) -> History:
        """The settings, tasks and stages of the newest version."""
        with self._one_thread:
            return self._folder.read(self._folder.history)

    @_exclusive
    def learn(
        self,
        *tasks: Task | str | PathLike[str],
        again: bool = False,
        rename: Mapping[str, str] | None = None,
        retire: Collection[str] = (),
        split: Collection[str] = (),
        watch: Sequence[Task | str] = (),
        shard: bool = False,
        **settings: Any,
    ) -> Learned:
        """Learn the tasks in turn, saving a version after each. `settings` stay in force for later calls."""
        self._check_can_train()
        if misplaced := [name for name in settings if name in TaskOptions.model_fields]:
            raise InputError(f"{misplaced[0]} says how data is read. Give it to load_task, and learn that task.")
        if not isinstance(rename or {}, Mapping):
            raise InputError(f"rename cannot be {rename!r}. Give a dictionary, as in {{'old name': 'new name'}}.")
        load = partial(load_for, self.history, data_dir=self._workspace.eval_sets.data_dir)
        loaded, to_watch = [load(task).for_learning() for task in tasks], [load(task, hold_out=False) for task in watch]
        retire, split = ([labels] if isinstance(labels, str) else labels for labels in (retire, split))
        for task in to_watch:
            task.split("test")
        with self._workspace.locked():
            history = self._folder.history()
            teach(
                self._workspace,
                loaded,
                settings,
                again=again,
                rename=rename or {},
                retire=retire,
                split=split,
                watch=to_watch,
                shard=shard,
            )
            stages = self._folder.history().stages
        return Learned(stages[-1].scores, stages[len(history.stages) :])

    def ask(self, context: str, *, question: str | None = None, task: str | None = None) -> str:
        """The answer to `question`, or to `task`'s own. A task with a closed set of labels answers with one."""
        if not isinstance(context, str):
            raise InputError(f"ask takes one text, not {context!r:.60}. For several, use ask_many.")
        if (found := next(self.ask_many([context], question=question, task=task)).answer) is None:
            raise InputError(
                f"The model has no valid answer for {context[:60]!r}. ask_many gives None for such a text."
            )
        return found

    def ask_many(
        self,
        inputs: Iterable[str | tuple[str, str]],
        *,
        question: str | None = None,
        task: str | None = None,
        top: int = 0,
        abstain: float = 0.0,
        min_confidence: float = 0.0,
    ) -> Iterator[Answer]:
        """Answers with their confidence, lazily and in batches.

        An input is a context, a pair (question, context), or a row of a DataFrame or data set. Each answer lists its
        `top` likeliest answers, and is None if its familiarity is below `abstain` or its confidence below
        `min_confidence`.
        """
        if hasattr(inputs, "columns") or hasattr(inputs, "column_names"):
            inputs = (row[1:] for row in rows_to_ask(self.history, inputs, question, task))
        elif isinstance(inputs, Mapping):
            raise InputError("Cannot ask about a dictionary. Give its texts as a list, or make it a DataFrame.")
        remaining, answerer = enumerate([inputs] if isinstance(inputs, str) else inputs, 1), None
        while batch := [(number, *_pair(question, one)) for number, one in islice(remaining, _ASKED_AT_ONCE)]:
            with self._one_thread:
                # One version answers all, unless a newer one has come by the time that the weights are first needed.
                answerer = answerer or self._workspace.answerer(whole=False)
                queries = [
                    answerer.query(text, asked, task, top, abstain, number, min_confidence)
                    for number, asked, text in batch
                ]
                if not (answerer.is_whole or all(answerer.needs_no_weights(queries))):
                    answerer = self._workspace.answerer()
                answers = answerer.answers(queries, self._listener)
            yield from answers

    @_exclusive
    def evaluate(
        self,
        *tasks: Task | str | PathLike[str],
        split: str = "test",
        test_limit: int | None = None,
        version: str | int | None = None,
    ) -> Evaluation:
        """Score tasks, files or learned tasks by name; with none given, every task learned. `version` is a kept one."""
        eval_sets = self._eval_sets(tasks, split, test_limit)
        if version is None:
            result = evaluate(self._workspace.answerer(), list(eval_sets.values()), self._listener)
        else:
            result = evaluate_version(self._workspace, str(version), list(eval_sets.values()))
        known = self.history.tasks
        for name, answers in result.predictions.items():
            if scores := question_scores(eval_sets[name], answers, known):
                result.question_scores[name] = scores
        return result

    @_exclusive
    def compare(
        self, *tasks: Task | str | PathLike[str], split: str = "test", test_limit: int | None = None
    ) -> Comparison:
        """Score every kept version on the rows that `evaluate` would take."""
        return compare_versions(self._workspace, list(self._eval_sets(tasks, split, test_limit).values()))

    def _eval_sets(self, tasks: Sequence[Any], split: str, test_limit: int | None) -> dict[str, EvalSet]:
        if split not in {"dev", "test"}:
            raise InputError(f"Cannot score the split {split!r}. Use dev or test.")
        history, test_limit = self.history, test_limit or None
        eval_sets: dict[str, EvalSet] = {}
        for given in tasks or [task.name for task in history.tasks]:
            one = self._workspace.eval_sets.named(given, history, split, test_limit, afresh=bool(tasks))
            if eval_sets.setdefault(one.name, one) is not one:
                raise InputError(f"Two of the tasks are called {one.name!r}. Score them one at a time.")
            # A memory alone has no answer to a question that it was not taught, so there would be nothing to score.
            asked = {example.question for example in one.examples}
            if asked and not history.has_weights and not any(map(history.as_taught, asked)):
                history.question(min(asked), None)
        self._listener(Note(f"Running on {self._runtime.described(history.has_weights)}."))
        return eval_sets

    @_exclusive
    def replay(self, count: int = 10, *, task: str | None = None, seed: int = 0) -> list[Sample]:
        """Up to `count` samples of what the model remembers, of one task or shared among all."""
        self._check_taught()
        model = self._workspace.answerer().model
        plan = recipe_for(model.settings).stage([], model.settings, len(self.history.stages))
        replay = Replay(Stage(plan, model.language_model, seed, listener=self._listener, memory=model.memory), count)
        if task is not None and model.task(task).name not in replay.quotas:
            raise InputError(f"Only the label memory has learned {task}, so the model cannot write samples of it.")
        # The common begin token gives samples of every task, so more are needed to find those of one.
        needed = count * len(model.tasks) if model.settings.begin == "gen" else count
        quotas = replay.quotas if task is None else {model.task(task).name: needed}
        return [sample for sample in replay.generate_all(quotas) if task in {None, sample.task}][:count]

    @_exclusive
    def undo(self) -> None:
        """Go back to the version before the last stage."""
        with self._workspace.locked():
            self._runtime.processes.on_main(self._folder.undo)

    @_exclusive
    def forget(self, *, label: str | None = None, task: str | None = None, purge: bool = False) -> None:
        """Take out a label, a task, or one task's label, as a stage. `purge` deletes the older versions too."""
        with self._workspace.locked():
            save_edited(self._workspace, *forgetting(self._folder, label, task, purge=purge))
        if self.history.has_weights:
            untaught = "The weights are not untaught, and an export of them can still give what was forgotten."
            self._listener(Note(f"{untaught} `askfirst rebase` makes weights that never trained on it."))

    @_exclusive
    def rename(self, old: str, new: str, *, label: bool = False, task: str | None = None) -> None:
        """Rename a task, or a `label` in every task or in one, as a stage. Another label's name merges the two."""
        if task is not None and not label:
            raise InputError("--task says where to rename a label. Add --label, or leave it out.")
        with self._workspace.locked():
            history = self._folder.history()
            edit = Edit.renaming_label(history, old, new, task) if label else Edit.renaming(history, old, new)
            save_edited(self._workspace, edit)
        if label and history.has_weights:
            self._listener(Note(f"Until the weights next learn, an export of them still writes {old!r}."))

    @_exclusive
    def rebase(self, path: str | PathLike[str], **settings: Any) -> "Learner":
        """Move every task to a new model at `path`, which may differ in its `base`, its format or any other setting."""
        from askfirst.learning.rebasing.move import rebase, settings_of_move

        self._check_can_train()
        self._check_taught()
        old, target, on_main = self._workspace.answerer(), _path(path), self._runtime.processes.on_main
        if target.resolve().is_relative_to(self._folder.path.resolve()):
            raise InputError(f"{target} is the model itself, or inside it. Give a new folder elsewhere.")
        chosen = settings_of_move(old.history.settings, settings, self._runtime.trust_remote_code, self._listener)
        existed = target.exists()
        # An interrupted rebase leaves a model with no versions.
        if not ModelFolder.is_at(target) or ModelFolder(target).versions:
            on_main(lambda: ModelFolder.create(target, chosen))
        moved = Workspace(ModelFolder(target), self._runtime, self._listener, self._workspace.eval_sets)
        try:
            with moved.locked():
                rebase(self._folder, old, moved, chosen, overridden=settings.get("min_retention") == 0)
        except BaseException as error:
            # The other processes may not have failed, so none is waited for.
            if self._runtime.processes.is_main:
                # What only the default limit refused stays, so that accepting it repeats no work.
                if isinstance(error, RetentionError) and chosen.min_retention:
                    moved.folder.drop_unfinished()
                moved.folder.discard_if_empty(keep_folder=existed)
            raise
        return Learner(moved, self._opened_with)

    @_exclusive
    def export(self, path: str | PathLike[str]) -> None:
        """Write the weights as a plain Transformers model, and the label memory for ONNX Runtime, into a new folder."""
        check_destination(_path(path))
        self._check_taught(weights=False)
        self._runtime.processes.on_main(partial(self._folder.read, partial(self._export, _path(path))))

    def _export(self, path: Path) -> None:
        # Adapters that were merged in half precision would lose their smaller updates.
        exact = replace(self._runtime, hardware=choose_hardware("cpu", "fp32"))
        export(current_model(self._folder, exact, ignore), self._folder.history(), path, self._listener)

    def _check_can_train(self) -> None:
        if self._runtime.hardware.int8:
            raise InputError("int8 is only for answering. Learn with the precision auto, fp32, bf16 or fp16.")

    def _check_taught(self, weights: bool = True) -> None:
        history = self.history
        if not history.stages:
            raise InputError(f"{self._folder.path} has learned nothing yet. Run `askfirst learn` first.")
        if weights and not history.has_weights:
            raise InputError(
                f"{self._folder.path} is only a label memory, and has no weights to replay or move. "
                "Learn its data with another --method and --again."
            )


def _path(given: str | PathLike[str]) -> Path:
    """The path as it is meant now, whatever the working folder becomes."""
    return Path(os.path.expanduser(given)).absolute()  # noqa: PTH111 (never raises)


def _pair(question: str | None, given: object) -> tuple[str | None, str]:
    match given if isinstance(given, Set) else unwrapped(given):
        case str() | None as context:
            return question, context or ""
        case [str(asked), text] if isinstance(context := unwrapped(text), str | None):
            return asked, context or ""
    raise InputError(f"Cannot ask about {given!r:.60}. Give each input as a text, or as a (question, context) pair.")


def _runtime(device: str, precision: str, trust_remote_code: bool, may_only_answer: bool = False) -> Runtime:
    hardware = choose_hardware(device, precision, may_only_answer=may_only_answer)
    return Runtime(hardware, Processes.join(lambda: hardware.device), trust_remote_code)
