"""Each learned task's test examples, found again from where they were read. None is stored."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from askfirst.evaluation.scoring import EvalSet
from askfirst.events import Listener, Note, ignore
from askfirst.records import StageRecord, TaskRecord, TestData
from askfirst.records.editing import Edit
from askfirst.records.relabel import relabel_all
from askfirst.tasks import Example, Task, reload_test, sample_tests
from askfirst.tasks.holdout import places_trained_on

Examples = tuple[Example, ...]


@dataclass
class EvalSets:
    """The finder of test examples. Those that came from memory it holds itself, for as long as their stage stands."""

    data_dir: Path | None = None
    _in_memory: list[tuple[StageRecord, str, Examples]] = field(default_factory=list)

    def of(
        self, record: TaskRecord, stages: Sequence[StageRecord], more: Task | None = None, listener: Listener = ignore
    ) -> EvalSet:
        """The task's test examples from all those `stages` and from `more` data for it, less any since trained on."""
        found = [(test, self._reload(test)) for test in record.tests if not more or test.source != more.source]
        pieces = [_without(piece, test.trained_on) for test, piece in found if piece]
        examples = _joined([*pieces, self._held(record.name, stages)])
        if more:
            earlier, examples = examples, _extended(examples, more)
            if lost := len(set(earlier).difference(examples)):
                listener(Note(f"Earlier test rows of {more.name} that this data trains on, now not scored: {lost:,}."))
        labels, partial = list(record.labels | (more.labels if more else {})), any(one is None for _, one in found)
        return EvalSet(record.name, relabel_all(examples, record), record.metric, record.benchmark, labels, partial)

    def marked(self, record: TaskRecord, learned: Sequence[Task]) -> TaskRecord:
        """The record, with a mark on each earlier test row that the `learned` data has trained on."""
        task = next((task for task in learned if task.name == record.name), None)

        def mark(test: TestData) -> TestData:
            if task is None or test.source == task.source:
                return test
            places = {*test.trained_on, *places_trained_on(task.train, self._reload(test) or ())}
            return test.model_copy(update={"trained_on": sorted(places)})

        return record.model_copy(update={"tests": list(map(mark, record.tests))})

    def learned(self, stages: Sequence[StageRecord], tasks: Sequence[Task]) -> None:
        """Hold each task's examples from memory as they are after the last of `stages`."""
        for task in tasks:
            held = self._held(task.name, stages)
            if task.source is None:
                self._in_memory.append((stages[-1], task.name, _extended(held, task)))
            elif held:
                self._in_memory.append((stages[-1], task.name, _without(held, places_trained_on(task.train, held))))

    def edited(self, edit: Edit) -> None:
        """Hold the examples under the edited records too. Those under the old ones serve after `undo`."""
        for stage, name, test in list(self._in_memory):
            if (now := edit.name_of(name)) and (entry := (edit.of_stage(stage), now, test)) not in self._in_memory:
                self._in_memory.append(entry)

    def _held(self, task: str, stages: Sequence[StageRecord]) -> Examples:
        own = [(stage, test) for stage, name, test in self._in_memory if name == task]
        return next((test for latest in reversed(stages) for stage, test in own if stage == latest), ())

    def _reload(self, test: TestData) -> Examples | None:
        examples = reload_test(test.source, data_dir=self.data_dir)
        return None if examples is None else sample_tests(examples, test.limit, test.seed)


def _extended(earlier: Examples, more: Task) -> Examples:
    return _joined([_without(earlier, places_trained_on(more.train, earlier)), more.test])


def _without(examples: Examples, places: Collection[int]) -> Examples:
    dropped = set(places)
    return tuple(example for place, example in enumerate(examples) if place not in dropped)


def _joined(pieces: Iterable[Examples]) -> Examples:
    """The pieces in a row, each without the examples of those before it, which a cumulative export repeats."""
    joined: Examples = ()
    for piece in pieces:
        seen = set(joined)
        joined += tuple(example for example in piece if example not in seen)
    return joined
