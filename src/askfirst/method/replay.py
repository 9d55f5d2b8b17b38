"""Samples of the old tasks, and the account of what they turned out to be."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from askfirst.events import Listener, ignore, ticker
from askfirst.method.relabel import relabel
from askfirst.method.student import Student, Ticker
from askfirst.method.workspace import Workspace, in_pieces
from askfirst.records import ANY_TASK, ReplayCount, TaskRecord
from askfirst.seeds import derive
from askfirst.tasks import Example

_MOST_OVERSAMPLING = 3


@dataclass(frozen=True)
class Sample:
    task: str
    example: Example


class Replay:
    """What a source of replay works with. `quotas` says how many samples each old task is owed."""

    def __init__(
        self,
        student: Student,
        total: int,
        seed: int,
        real: Mapping[str, Sequence[Example]] | None = None,
        workspace: Workspace | None = None,
        listener: Listener = ignore,
    ) -> None:
        self._student, self._real, self._tasks = student, real or {}, student.history.tasks
        self._workspace, self._listener, self.seed = workspace or Workspace(), listener, seed
        share, extra = divmod(total, len(self._tasks))
        self.quotas = {task.name: share + (task.slot < extra) for task in self._tasks}
        self._tally: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def generate(self, task: str, count: int) -> list[Sample]:
        """Up to `count` well-formed samples from the task's begin token, topped up for a bounded number of rounds."""
        origin = ANY_TASK if self._student.settings.begin == "gen" else task
        tally, samples, written = self._tally[origin], list[Sample](), 0
        for attempt in range(1 + self._student.settings.top_up_rounds):
            if (missing := count - len(samples)) <= 0:
                break
            wanted = math.ceil(missing * min(_MOST_OVERSAMPLING, 1.2 * written / max(len(samples), 1))) or missing
            new = self._write(origin, range(tally["generated"], tally["generated"] + wanted))
            written += wanted
            tally["generated"] += wanted
            if attempt == 0:
                self._count_first_round(origin, new)
            samples += [sample for example in new if (sample := self._place(origin, example))]
        return samples[:count]

    def draw_real(self, task: str, count: int) -> list[Sample]:
        """Up to `count` real examples. There are none unless the recipe keeps data."""
        examples = self._real.get(task, ())
        chosen = random.Random(derive(self.seed, "real", task)).sample(examples, min(count, len(examples)))
        return [Sample(task, kept) for example in chosen if (kept := relabel(example, self._student.task(task)))]

    def answer(self, examples: Sequence[Example]) -> list[str]:
        """The model's greedy answers, as it is before the new task."""
        return [answer.answer for answer in self._student.answer(examples)]

    def counts(self, samples: Sequence[Sample]) -> dict[str, ReplayCount]:
        kept, counts = Counter(sample.task for sample in samples), {}
        common = ANY_TASK in self._tally
        asked = {ANY_TASK: sum(self.quotas.values())} if common else self.quotas
        for name in dict.fromkeys([*self.quotas, *asked]):
            tally = self._tally.get(name, Counter())
            judged = not common and tally["first_round"] and can_tell(self._student.task(name), self._tasks)
            counts[name] = ReplayCount(
                asked=asked.get(name, 0),
                generated=tally["generated"],
                kept=kept[name],
                first_round=tally["first_round"],
                corresponding=tally["corresponding"] if judged else None,
            )
        return counts

    def _write(self, origin: str, numbers: range) -> list[Example]:
        def work(part: Sequence[int], progress: Ticker) -> list[list[str] | None]:
            written = self._student.write(origin, [derive(self.seed, origin, n) for n in part], progress=progress)
            return [[e.question, e.context, e.answer] if e else None for e in written]

        progress = ticker(self._listener, f"replaying {origin}")
        rows = in_pieces(self._workspace, f"replay {origin} {numbers}", numbers, work, progress)
        return [Example(row[0], row[1], (row[2],)) for row in rows if row]

    def _count_first_round(self, origin: str, examples: list[Example]) -> None:
        for example in examples:
            owner = attribute(example, self._tasks)
            self._tally[(owner or ANY_TASK) if origin == ANY_TASK else origin]["first_round"] += 1
            self._tally[origin]["corresponding"] += owner == origin

    def _place(self, origin: str, example: Example) -> Sample | None:
        """The sample under today's labels, or None if its label was retired."""
        owner = attribute(example, self._tasks) or origin
        kept = example if owner == ANY_TASK else relabel(example, self._student.task(owner))
        return Sample(owner if origin == ANY_TASK else origin, kept) if kept else None


def attribute(example: Example, tasks: Sequence[TaskRecord]) -> str | None:
    """The one task that a sample can belong to, by its question or, where tasks share that, by its label."""
    owners = [task for task in tasks if task.question is not None and task.question.strip() == example.question]
    owners = owners or [task for task in tasks if task.question is None]
    if len(owners) > 1 and all(task.labels for task in owners):
        owners = [task for task in owners if example.answer in {*task.labels, *task.renamed, *task.retired}]
    return owners[0].name if len(owners) == 1 else None


def can_tell(task: TaskRecord, tasks: Sequence[TaskRecord]) -> bool:
    """Whether a sample of `task` could be found not to correspond, and could be found to."""
    rivals = [other for other in tasks if other.question == task.question and other.name != task.name]
    if rivals:
        return bool(task.labels) and all(r.labels and r.labels.keys().isdisjoint(task.labels) for r in rivals)
    return task.question is not None or len(tasks) > 1
