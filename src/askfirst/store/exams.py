"""Each learned task's test examples, found again from where they were read. None is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from askfirst.method.relabel import relabel_all
from askfirst.method.scoring import Exam
from askfirst.records import TaskRecord, TestData
from askfirst.tasks import Example, Task, reload_test, sample_tests


@dataclass
class Exams:
    """Test data that came from memory, and so has no file, is held for as long as this object lives."""

    data_dir: Path | None = None
    _in_memory: dict[str, tuple[Example, ...]] = field(default_factory=dict)

    def for_stage(self, known: Sequence[TaskRecord], new: Sequence[Task]) -> list[Exam]:
        """One exam for each task so far. A task that is being extended is scored on its old and new parts."""
        arriving = {task.name: task for task in new}
        exams = [self.of(record, arriving.pop(record.name, None)) for record in known]
        return exams + [Exam.of(task) for task in arriving.values()]

    def of(self, record: TaskRecord, more: Task | None = None) -> Exam:
        found = [self._reload(test) for test in record.tests if not more or test.source != more.source]
        partial, parts = None in found, [part for part in found if part]
        parts += [self._in_memory.get(record.name, ()), more.test if more else ()]
        examples = relabel_all([example for part in dict.fromkeys(parts) for example in part], record)
        labels = list(record.labels | (more.labels if more else {}))
        return Exam(record.name, examples, record.metric, record.benchmark, labels, partial)

    def learned(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            if task.source is None and task.test != self._in_memory.get(task.name):
                self._in_memory[task.name] = self._in_memory.get(task.name, ()) + task.test

    def forget(self) -> None:
        self._in_memory.clear()

    def _reload(self, test: TestData) -> tuple[Example, ...] | None:
        examples = reload_test(test.source, data_dir=self.data_dir)
        return None if examples is None else sample_tests(examples, test.limit, test.seed)
