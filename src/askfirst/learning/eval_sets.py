"""Each learned task's test examples, found again from where they were read. None is stored."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Any

from askfirst.answering.model import Model
from askfirst.answering.scoring import EvalSet
from askfirst.data import Example, Task, load_task, reload_test, sample_tests
from askfirst.data.holdout import spent_tests
from askfirst.errors import InputError
from askfirst.events import Listener, Note
from askfirst.records import History, StageRecord, TaskRecord, TestData
from askfirst.records.editing import Edit
from askfirst.records.known_tasks import load_for
from askfirst.records.relabel import relabel_all

Examples = tuple[Example, ...]
_Test = Callable[[Example], bool]
_Found = Sequence[tuple[TestData, Examples | None]]
"""Where each piece of test data came from, and its examples unless they are gone."""


@dataclass
class EvalSets:
    """The finder of test examples. Those that came from memory it holds itself, for as long as their stage stands."""

    data_dir: Path | None = None
    _in_memory: list[tuple[StageRecord, str, Examples]] = field(default_factory=list)

    def of(self, record: TaskRecord, stages: Sequence[StageRecord]) -> EvalSet:
        """The task's test examples from all those `stages`, less any since trained on."""
        found = [(test, self._reload(test)) for test in record.tests]
        return _eval_set(record, self._standing(found, record.name, stages), record.labels, found)

    def named(self, given: Any, history: History, split: str, limit: int | None, afresh: bool) -> EvalSet:
        """What to score for a task, a file or a learned task's name. A benchmark may be read `afresh`."""
        data_dir, seed = self.data_dir, history.settings.seed
        record = next((task for task in history.tasks if isinstance(given, str) and task.name == given), None)
        source = next((test.source for test in record.tests if test.source.benchmark), None) if record else None
        if record and source and (afresh or split == "dev"):
            given = load_task(source.benchmark, name=record.name, data_dir=data_dir or source.data_dir)
        elif record and split == "test":
            learned = self.of(record, history.stages)
            return replace(learned, examples=sample_tests(tuple(learned.examples), limit, seed))
        elif record and not Path(record.name).is_file():
            raise InputError(f"{record.name} has no dev rows here. Give a file to score it on.")
        task = load_for(history, given, data_dir=data_dir, hold_out=False)
        return as_known(task.subset(None, limit, seed), split, history.tasks)

    def extended(
        self, record: TaskRecord, stages: Sequence[StageRecord], more: Task, outdated: _Test, listener: Listener
    ) -> tuple[TaskRecord, EvalSet, int]:
        """The record, with a mark on each test row that `more` data trains on or has `outdated`, and the rows to score.

        The old rows come first, and the last result is their number.
        """
        found = [(test, self._reload(test)) for test in record.tests if test.source != more.source]
        earlier = self._standing(found, record.name, stages)
        spent = spent_tests(more.train, earlier)
        if lost := len(spent.difference(more.test)):
            listener(Note(f"Earlier test rows of {more.name} that this data trains on, now not scored: {lost:,}."))
        spent.update(filter(outdated, earlier))
        marked = record.model_copy(update={"tests": [_marked(test, piece or (), spent) for test, piece in found]})
        examples = _joined([standing := _less(earlier, spent), more.test])
        eval_set = _eval_set(record, examples, record.labels | more.labels, found)
        return marked, eval_set, len(relabel_all(standing, record))

    def without(self, record: TaskRecord, spent: set[Example]) -> TaskRecord:
        """The record with a mark on each test row that has the input of a `spent` one."""
        pieces = [(test, self._reload(test) or ()) for test in record.tests if spent]
        tests = [_marked(test, piece, spent_tests(list(spent), piece)) for test, piece in pieces]
        return record.model_copy(update={"tests": tests}) if spent else record

    def learned(self, stages: Sequence[StageRecord], task: Task, outdated: _Test) -> None:
        """Hold the task's examples from memory as they are after the last of `stages`."""
        held = self._held(task.name, stages)
        if held or task.source is None:
            spent = spent_tests(task.train, held).union(filter(outdated, held))
            now = _joined([_less(held, spent), () if task.source else task.test])
            self._in_memory.append((stages[-1], task.name, now))

    def edited(self, edit: Edit, before: Sequence[StageRecord], after: Sequence[StageRecord]) -> None:
        """Hold the examples under the edited records too. Those under the old ones serve after `undo`."""
        for stage, name, test in list(self._in_memory):
            if stage in before and (now := edit.name_of(name)):
                entry = (after[before.index(stage)], now, test)
                self._in_memory += [] if entry in self._in_memory else [entry]

    def _standing(self, found: _Found, task: str, stages: Sequence[StageRecord]) -> Examples:
        return _joined([*(_unmarked(test, piece) for test, piece in found if piece), self._held(task, stages)])

    def _held(self, task: str, stages: Sequence[StageRecord]) -> Examples:
        own = [(stage, test) for stage, name, test in self._in_memory if name == task]
        return next((test for latest in reversed(stages) for stage, test in own if stage == latest), ())

    def _reload(self, test: TestData) -> Examples | None:
        examples = reload_test(test.source, data_dir=self.data_dir)
        return None if examples is None else sample_tests(examples, test.limit, test.seed)


def trained_on(task: Task, model: Model) -> set[Example]:
    """The task's test rows that it trains on, or that the memory has learned. A benchmark is scored as published."""
    if task.is_benchmark:
        return set()
    known = [old for old in model.tasks if old.name == task.name]
    learned = model.memory.has_learned(known[0], task.test) if model.memory and known else []
    return spent_tests(task.train, task.test).union(compress(task.test, learned))


def _eval_set(record: TaskRecord, examples: Examples, labels: Iterable[str], found: _Found) -> EvalSet:
    partial = any(piece is None for _, piece in found)
    return EvalSet(record.name, relabel_all(examples, record), record.metric, record.benchmark, list(labels), partial)


def _marked(test: TestData, examples: Examples, spent: set[Example]) -> TestData:
    places = {*test.trained_on, *(place for place, example in enumerate(examples) if example in spent)}
    return test.model_copy(update={"trained_on": sorted(places)})


def _unmarked(test: TestData, examples: Examples) -> Examples:
    places = set(test.trained_on)
    return tuple(example for place, example in enumerate(examples) if place not in places)


def _less(examples: Examples, spent: set[Example]) -> Examples:
    return tuple(example for example in examples if example not in spent)


def _joined(pieces: Iterable[Examples]) -> Examples:
    """The pieces in a row, each without the examples of those before it, which a cumulative export repeats."""
    joined: Examples = ()
    for piece in pieces:
        seen = set(joined)
        joined += tuple(example for example in piece if example not in seen)
    return joined


def as_known(task: Task, split: str, known: Sequence[TaskRecord]) -> EvalSet:
    """The split as a set to score, under the labels and metric of any learned task with its name or question."""
    examples = task.split(split)
    asked = {example.question for example in examples}
    same = [r for r in known if r.name == task.name] or [r for r in known if asked == {r.question}]
    if len(same) != 1:
        return EvalSet.of(task, split)
    metric = same[0].metric if task.metric_was_guessed else task.metric
    kept, labels = relabel_all(examples, same[0]), list(same[0].labels)
    return EvalSet(task.name, kept, metric, task.is_benchmark, labels, left_out=len(examples) - len(kept))
