"""Each learned task's test examples, found again from where they were read. None is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from askfirst.evaluation.scoring import EvalSet
from askfirst.records import StageRecord, TaskRecord, TestData
from askfirst.records.editing import Edit
from askfirst.records.relabel import relabel_all
from askfirst.tasks import Example, Task, reload_test, sample_tests


@dataclass
class EvalSets:
    """The finder of test examples. Those that came from memory it holds itself, for as long as their stage stands."""

    data_dir: Path | None = None
    _in_memory: list[tuple[StageRecord, str, tuple[Example, ...]]] = field(default_factory=list)

    def of(self, record: TaskRecord, stages: Sequence[StageRecord], more: Task | None = None) -> EvalSet:
        """The task's test examples from all those `stages`, and from `more` data for it."""
        found = [self._reload(test) for test in record.tests if not more or test.source != more.source]
        partial, pieces = None in found, [piece for piece in found if piece]
        pieces += [test for stage, name, test in self._in_memory if name == record.name and stage in stages]
        pieces += [more.test] if more else []
        examples = relabel_all([example for piece in dict.fromkeys(pieces) for example in piece], record)
        labels = list(record.labels | (more.labels if more else {}))
        return EvalSet(record.name, examples, record.metric, record.benchmark, labels, partial)

    def learned(self, stage: StageRecord, tasks: Sequence[Task]) -> None:
        self._in_memory += [(stage, task.name, task.test) for task in tasks if task.source is None]

    def edited(self, edit: Edit) -> None:
        """Hold the examples under the edited records too. Those under the old ones serve after `undo`."""
        for stage, name, test in list(self._in_memory):
            if (now := edit.name_of(name)) and (entry := (edit.of_stage(stage), now, test)) not in self._in_memory:
                self._in_memory.append(entry)

    def _reload(self, test: TestData) -> tuple[Example, ...] | None:
        examples = reload_test(test.source, data_dir=self.data_dir)
        return None if examples is None else sample_tests(examples, test.limit, test.seed)
