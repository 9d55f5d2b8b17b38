"""The Python interface to a model folder."""

import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial, wraps
from inspect import signature
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar, Unpack, cast

from askfirst.answering.answerer import Answerer, last_recipe
from askfirst.answering.scoring import EvalSet, Evaluation, evaluate, question_scores
from askfirst.data import Example, Task, load_task, sample_tests
from askfirst.data.files.cells import unwrapped
from askfirst.errors import InputError
from askfirst.events import Listener, Note, ignore
from askfirst.learning.editing import forgetting, save_edited
from askfirst.learning.eval_sets import EvalSets
from askfirst.learning.folder_stages import FolderStages
from askfirst.learning.loop import Checks, learn_stages
from askfirst.learning.planning import for_its_base, plan, relabelled, settle
from askfirst.learning.rebasing.move import rebase
from askfirst.lm.answering import Answer
from askfirst.lm.engine.hardware import Runtime, choose_hardware, keep_freed_memory
from askfirst.lm.engine.loading import exact_revision
from askfirst.lm.engine.processes import Processes
from askfirst.lm.language_model import LanguageModel
from askfirst.lm.writing import Sample
from askfirst.memory.memory import Memory
from askfirst.methods.label_memory import MEMORY_STATE, LabelMemory
from askfirst.methods.recipes import RECIPES, recipe_for, with_format
from askfirst.records import History, StageRecord, TaskRecord, mean_score
from askfirst.records.editing import Edit
from askfirst.records.known_tasks import load_for, rows_to_ask
from askfirst.records.purging import Purge
from askfirst.records.relabel import change_labels, relabel_all, reused_names
from askfirst.records.settings import SettingChanges, Settings
from askfirst.store.export import check_destination, export
from askfirst.store.folder import ModelFolder
from askfirst.store.models import current_model, untrained_model
from askfirst.training.part import Part, Stage, StagePlan
from askfirst.training.sampling import Replay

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

    def __init__(
        self,
        folder: ModelFolder,
        runtime: Runtime,
        listener: Listener,
        data_dir: Path | None,
        requested: tuple[str, str] = ("auto", "auto"),
    ) -> None:
        self._folder, self._runtime, self._eval_sets = folder, runtime, EvalSets(data_dir)
        self._listener = listener if runtime.processes.is_main else ignore
        self._requested, self._one_thread = requested, threading.RLock()
        # The weights are held once: as the last `learn` left them, with their version, or frozen for answering.
        self._trained: tuple[str | None, LanguageModel] | None = None
        self._frozen: Answerer | None = None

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
        (device, precision), trust = self._requested, self._runtime.trust_remote_code
        where: dict[str, Any] = {"device": device, "precision": precision, "trust_remote_code": trust}
        return partial(type(self).open, **where, data_dir=self._eval_sets.data_dir), (self._folder.path,)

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
        **settings: Unpack[SettingChanges],
    ) -> Self:
        """Start a model in a new or empty folder."""
        runtime = _runtime(device, precision, trust_remote_code)
        runtime.processes.on_main(lambda: ModelFolder.check_vacant(_path(path)))
        chosen = _settle(History(settings=Settings()), settings, runtime)
        folder = runtime.processes.on_main(lambda: ModelFolder.create(_path(path), chosen))
        if runtime.processes.is_main:
            listener(Note(f"Starting a new model in {path}."))
        return cls(folder, runtime, listener, _path(data_dir) if data_dir else None, (device, precision))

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
        return cls(
            ModelFolder(_path(path)), runtime, listener, _path(data_dir) if data_dir else None, (device, precision)
        )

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
        watch: Sequence[Task | str] = (),
        **settings: Unpack[SettingChanges],
    ) -> Learned:
        """Learn the tasks in turn, saving a version after each. `settings` stay in force for later calls."""
        self._check_can_train()
        if misplaced := [name for name in settings if name in signature(load_task).parameters]:
            raise InputError(f"{misplaced[0]} says how data is read. Give it to load_task, and learn that task.")
        if not isinstance(rename or {}, Mapping):
            raise InputError(f"rename cannot be {rename!r}. Give a dictionary, as in {{'old name': 'new name'}}.")
        load = partial(load_for, self.history, data_dir=self._eval_sets.data_dir)
        loaded, to_watch = [load(task).for_learning() for task in tasks], [load(task, hold_out=False) for task in watch]
        retire = [retire] if isinstance(retire, str) else retire
        for task in to_watch:
            task.split("test")
        with self._locked():
            history = self._folder.history()
            chosen = _settle(history, settings, self._runtime)
            # A stage of the memory alone stores its method's format, which nobody chose.
            named = settings.get("format") or self._folder.created_with.format or chosen.format not in (None, "bqca")
            chosen = with_format(chosen) if history.has_weights or named else self._for_its_base(chosen)
            stages = plan(history, chosen, loaded, again, self._listener)
            known = change_labels(history.tasks, [task.name for task in loaded], rename or {}, retire)
            if not stages:
                return self._nothing_to_learn(history, chosen, known)
            for warning in reused_names(history.tasks, rename or {}):
                self._listener(Note(warning))
            stages = relabelled(stages, known, self._listener)
            watched = [EvalSet.of(task.subset(None, chosen.test_limit, chosen.seed)) for task in to_watch]
            self._listener(Note(f"Running on {self._runtime}."))
            keep_freed_memory()
            model = self._starting_model(history, chosen, stages[0].trains)
            model.tasks = known
            model.configure(chosen)
            # A memory cannot be made again once its rows are gone, so it joins any method.
            parts = recipe_for(chosen, with_memory=MEMORY_STATE in model.state).parts
            stages = [replace(stage, parts=parts) for stage in stages]
            self._check_ahead(model, stages)
            checks = Checks(True, chosen.probes, chosen.min_retention or 0, watched=watched)
            store = FolderStages(self._folder, model, self._eval_sets, self._listener)
            learn_stages(stages, store, checks, self._listener)
            self._trained, added = (self._folder.version, model), self._folder.history().stages[len(history.stages) :]
        return Learned(added[-1].scores, added)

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
    ) -> Iterator[Answer]:
        """Answers with their confidence, lazily and in batches.

        An input is a context, a pair (question, context), or a row of a DataFrame or data set. Each answer lists its
        `top` likeliest answers, and is None if its familiarity is below `abstain`.
        """
        if hasattr(inputs, "columns") or hasattr(inputs, "column_names"):
            inputs = (row[1:] for row in rows_to_ask(self.history, inputs, question, task))
        elif isinstance(inputs, Mapping):
            raise InputError("Cannot ask about a dictionary. Give its texts as a list, or make it a DataFrame.")
        remaining, answerer = enumerate([inputs] if isinstance(inputs, str) else inputs, 1), None
        while batch := [(number, *_pair(question, one)) for number, one in islice(remaining, _ASKED_AT_ONCE)]:
            with self._one_thread:
                # One version answers all.
                answerer = answerer or self._answerer()
                queries = [answerer.query(text, asked, task, top, abstain, number) for number, asked, text in batch]
                answers = answerer.asking(self._listener).answers(queries)
            yield from answers

    @_exclusive
    def evaluate(
        self, *tasks: Task | str | PathLike[str], split: str = "test", test_limit: int | None = None
    ) -> Evaluation:
        """Score tasks, files or learned tasks by name; with none given, every task learned."""
        if split not in {"dev", "test"}:
            raise InputError(f"Cannot score the split {split!r}. Use dev or test.")
        history, test_limit = self.history, test_limit or None
        eval_sets: dict[str, EvalSet] = {}
        for given in tasks or [task.name for task in history.tasks]:
            one = self._eval_set(given, history, split, test_limit, named=bool(tasks))
            if eval_sets.setdefault(one.name, one) is not one:
                raise InputError(f"Two of the tasks are called {one.name!r}. Score them one at a time.")
        self._listener(Note(f"Running on {self._runtime}."))
        answerer = self._answerer()
        result = evaluate(answerer.model, list(eval_sets.values()), self._listener, answerer.reviser)
        for name, answers in result.predictions.items():
            if scores := question_scores(eval_sets[name], answers, history.tasks):
                result.question_scores[name] = scores
        return result

    @_exclusive
    def replay(self, count: int = 10, *, task: str | None = None, seed: int = 0) -> list[Sample]:
        """Up to `count` samples of what the model remembers, of one task or shared among all."""
        self._check_taught()
        model = self._answerer().model
        stage = Stage(recipe_for(model.settings).stage([], model.settings), model, seed, listener=self._listener)
        replay = Replay(stage, count)
        if task is not None and model.task(task).name not in replay.quotas:
            raise InputError(f"Only the label memory has learned {task}, so the model cannot write samples of it.")
        # The common begin token gives samples of every task, so more are needed to find those of one.
        needed = count * len(model.tasks) if model.settings.begin == "gen" else count
        quotas = replay.quotas if task is None else {model.task(task).name: needed}
        return [sample for sample in replay.generate_all(quotas) if task in {None, sample.task}][:count]

    @_exclusive
    def undo(self) -> None:
        """Go back to the version before the last stage."""
        with self._locked():
            self._runtime.processes.on_main(self._folder.undo)

    @_exclusive
    def forget(self, *, label: str | None = None, task: str | None = None, purge: bool = False) -> None:
        """Take out a label, a task, or one task's label, as a stage. `purge` deletes the older versions too."""
        with self._locked():
            history = self._folder.history()
            self._edit(*forgetting(self._folder, label, task, purge=purge))
        if history.has_weights:
            untaught = "The weights are not untaught, and an export of them can still give what was forgotten."
            self._listener(Note(f"{untaught} `askfirst rebase` makes weights that never trained on it."))

    @_exclusive
    def rename(self, old: str, new: str) -> None:
        """Give a task another name, as a stage."""
        with self._locked():
            self._edit(Edit.renaming(self._folder.history(), old, new), None)

    @_exclusive
    def rebase(self, path: str | PathLike[str], **settings: Unpack[SettingChanges]) -> "Learner":
        """Move every task to a new model at `path`, which may differ in its `base`, its format or any other setting."""
        self._check_can_train()
        self._check_taught()
        old, target, runtime, on_main = self._answerer(), _path(path), self._runtime, self._runtime.processes.on_main
        if target.resolve().is_relative_to(self._folder.path.resolve()):
            raise InputError(f"{target} is the model itself, or inside it. Give a new folder elsewhere.")
        fresh: dict[str, Any] = {"lora": 0, "epochs": None, "limit": None, "keep_base": None, **settings}
        chosen = _settle(History(settings=old.history.settings), fresh, runtime)
        if not recipe_for(chosen).trains:
            raise InputError(f"{chosen.method} trains no weights. Learn a stage with another --method first.")
        if not settings.get("format") and chosen.base != old.history.settings.base:
            chosen = self._for_its_base(chosen)
        chosen = with_format(chosen)
        if chosen.format == "chat" and not chosen.base_share and "keep_base" not in settings:
            chosen = chosen.updated({"keep_base": old.history.settings.base_share or None})
        existed = target.exists()
        # An interrupted rebase leaves a model with no versions.
        if not ModelFolder.is_at(target) or ModelFolder(target).versions:
            on_main(lambda: ModelFolder.create(target, chosen))
        moved = Learner(ModelFolder(target), runtime, self._listener, self._eval_sets.data_dir, self._requested)
        try:
            with moved._locked():
                rebase(self._folder, old, moved._folder, chosen, self._eval_sets, self._listener)
        except BaseException:
            on_main(lambda: moved._folder.discard_if_empty(keep_folder=existed))
            raise
        return moved

    @_exclusive
    def export(self, path: str | PathLike[str]) -> None:
        """Write a plain Transformers model, with a chat template and a model card, into a new folder."""
        check_destination(_path(path))
        self._check_taught()
        self._runtime.processes.on_main(partial(self._folder.read, partial(self._export, _path(path))))

    def _export(self, path: Path) -> None:
        # Adapters that were merged in half precision would lose their smaller updates.
        exact = replace(self._runtime, hardware=choose_hardware("cpu", "fp32"))
        history, model = self._folder.history(), current_model(self._folder, exact, ignore)
        parts = last_recipe(model).parts if model.settings.method in RECIPES else ()
        revising = [part.state_name for part in parts if type(part).answer not in (Part.answer, LabelMemory.answer)]
        if lost := " and ".join(["the label memory"] * (MEMORY_STATE in model.state) + revising):
            self._listener(Note(f"An export has the weights alone, and answers without {lost}."))
        export(model, history, path, self._listener)

    def _for_its_base(self, settings: Settings) -> Settings:
        settings = for_its_base(settings, self._runtime.trust_remote_code)
        if settings.stays_chat:
            self._listener(Note(f"{settings.base} is a chat model, and stays one. --format bqca would end that."))
        return settings

    def _edit(self, edit: Edit, purge: Purge | None) -> None:
        save_edited(edit, purge, self._folder, self._take_model(), self._eval_sets, self._listener)

    def _nothing_to_learn(self, history: History, settings: Settings, known: list[TaskRecord]) -> Learned:
        if known != history.tasks:
            raise InputError(
                "Labels change only while learning, and this data was already learned. "
                "Add --again, or make the change with the next file."
            )
        if settings != history.settings:
            self._listener(Note("Settings are saved only with a stage, so give these again with the next."))
        if not settings.probes:
            self._runtime.processes.on_main(self._folder.drop_generated)
        return Learned(history.stages[-1].scores, [])

    def _check_ahead(self, model: LanguageModel, stages: Sequence[StagePlan]) -> None:
        """Refuse or point out now what would otherwise be found hours from now."""
        for task in (task for stage in stages if stage.trains for task in stage.tasks):
            model.encode([Example(example.question, "", example.answers) for example in task.train + task.test])
        labelled = any(task.labels and task.question for stage in stages for task in stage.tasks)
        if labelled and LabelMemory() in stages[0].parts:
            Memory(model.state.get(MEMORY_STATE, {}), [], model.settings.encoder, model.runtime).encoder()
        new_weights = model.has_weights and not self._folder.history().has_weights
        if new_weights and model.tokenizer.chat_template and not model.settings.stays_chat:
            keeps = "With --format chat, the default method would keep its skills."
            self._listener(Note(f"{model.settings.base} is a chat model. {keeps}"))
        probes = self._folder.probes()
        for name in (task.name for task in model.tasks if model.settings.min_retention and not probes.get(task.name)):
            self._listener(Note(f"{name} has no probes, so --min-retention cannot guard it."))

    def _eval_set(self, given: Any, history: History, split: str, limit: int | None, named: bool) -> EvalSet:
        """What to score for a task, a file or a learned task's name. A benchmark that is `named` is read afresh."""
        data_dir, seed = self._eval_sets.data_dir, history.settings.seed
        record = next((task for task in history.tasks if isinstance(given, str) and task.name == given), None)
        source = next((test.source for test in record.tests if test.source.benchmark), None) if record else None
        if record and source and (named or split == "dev"):
            given = load_task(source.benchmark, name=record.name, data_dir=data_dir or source.data_dir)
        elif record and split == "test":
            learned = self._eval_sets.of(record, history.stages)
            return replace(learned, examples=sample_tests(tuple(learned.examples), limit, seed))
        elif record and not Path(record.name).is_file():
            raise InputError(f"{record.name} has no dev rows here. Give a file to score it on.")
        task = load_for(history, given, data_dir=data_dir, hold_out=False)
        return _as_known(task.subset(None, limit, seed), split, history.tasks)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with ExitStack() as lock:
            self._runtime.processes.on_main(lambda: lock.enter_context(self._folder.locked()))
            self._folder.refresh()
            yield

    def _take_model(self) -> LanguageModel:
        """The current version, for the caller to change in place. Until it is saved, it cannot be trusted again."""
        trained, self._trained, self._frozen = self._trained, None, None
        if trained and trained[0] == self._folder.version:
            return trained[1]
        del trained
        return current_model(self._folder, self._runtime, self._listener)

    def _starting_model(self, history: History, settings: Settings, trains: bool) -> LanguageModel:
        if history.has_weights:
            return self._take_model()
        model = untrained_model(history, settings, self._runtime, self._listener, with_base=trains)
        model.state, self._frozen = self._take_model().state if history.stages else {}, None
        return model

    def _answerer(self) -> Answerer:
        def newest() -> Answerer:
            if self._frozen is None or self._frozen.version != self._folder.version:
                self._frozen = Answerer(self._folder.version, self._folder.history(), self._take_model())
            return self._frozen

        return self._folder.read(newest)

    def _check_can_train(self) -> None:
        if self._runtime.hardware.int8:
            raise InputError("int8 is only for answering. Learn with the precision auto, fp32, bf16 or fp16.")

    def _check_taught(self) -> None:
        history = self.history
        if not history.stages:
            raise InputError(f"{self._folder.path} has learned nothing yet. Run `askfirst learn` first.")
        if not history.has_weights:
            raise InputError(
                f"{self._folder.path} is only a label memory, and has no weights to export, replay or move. "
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
    return Runtime(hardware, Processes.join(hardware.device), trust_remote_code)


def _settle(history: History, changes: Mapping[str, Any], runtime: Runtime) -> Settings:
    """The settings to use, with the base's exact revision, so that a later change on the hub cannot reach the model."""
    asked = settle(history, {name: value for name, value in changes.items() if name != "revision"})
    if not recipe_for(asked).trains or (history.has_weights and not changes.get("revision")):
        return settle(history, changes)
    revision = asked.updated({"revision": changes.get("revision", asked.revision)}).revision
    return settle(history, {**changes, "revision": exact_revision(asked.base, revision, runtime.trust_remote_code)})


def _as_known(task: Task, split: str, known: Sequence[TaskRecord]) -> EvalSet:
    """The split as a set to score, under the labels and metric of any learned task with its name or question."""
    examples = task.split(split)
    asked = {example.question for example in examples}
    same = [r for r in known if r.name == task.name] or [r for r in known if asked == {r.question}]
    if len(same) != 1:
        return EvalSet.of(task, split)
    metric = same[0].metric if task.metric_was_guessed else task.metric
    return EvalSet(task.name, relabel_all(examples, same[0]), metric, task.is_benchmark, list(same[0].labels))
