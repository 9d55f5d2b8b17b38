"""Samples of the old tasks, and the account of what they turned out to be."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

from askfirst.events import Listener, ignore, ticker
from askfirst.method import quotas
from askfirst.method.recipes import recipe_for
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
        self._refined = recipe_for(student.settings).refinements
        self.quotas = quotas.of_tasks(total, student.history, self._refined.by_need)
        self._tally: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def generate(self, task: str, count: int) -> list[Sample]:
        """Up to `count` well-formed samples from the task's begin token, topped up for a bounded number of rounds."""
        if not (self._refined.from_question and self._student.layout.question_first):
            return self._fill(task, None, count)
        shares = quotas.of_questions(count, self._student.task(task))
        samples = [sample for question, share in shares.items() for sample in self._fill(task, question, share)]
        # Each epoch takes a run of these, and should meet every question.
        return random.Random(derive(self.seed, "order", task)).sample(samples, len(samples))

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
            # A sample that was given its question cannot have the wrong one.
            free = tally["first_round"] and not tally["prompted"]
            judged = free and not common and can_tell(self._student.task(name), self._tasks)
            counts[name] = ReplayCount(
                asked=asked.get(name, 0),
                generated=tally["generated"],
                kept=kept[name],
                first_round=tally["first_round"],
                corresponding=tally["corresponding"] if judged else None,
            )
        return counts

    def _fill(self, task: str, question: str | None, count: int) -> list[Sample]:
        origin = ANY_TASK if self._student.settings.begin == "gen" else task
        tally, samples, wanted, written = self._tally[origin], list[Sample](), list[Sample](), 0
        tally["prompted"] += question is not None
        for attempt in range(1 + self._student.settings.top_up_rounds):
            if (missing := count - len(wanted)) <= 0:
                break
            more = math.ceil(missing * min(_MOST_OVERSAMPLING, 1.2 * written / max(len(wanted), 1))) or missing
            new = self._write(origin, question, range(tally["generated"], tally["generated"] + more))
            written += more
            tally["generated"] += more
            if attempt == 0:
                self._count_first_round(origin, new)
            samples += [sample for example in new if (sample := self._place(origin, example))]
            wanted = self._wanted(samples, self._student.task(task), question, count)
        # A sample that was passed over is still better than none.
        taken = set(wanted)
        return (wanted + [sample for sample in samples if sample not in taken])[:count]

    def _wanted(self, samples: list[Sample], task: TaskRecord, question: str | None, count: int) -> list[Sample]:
        refined = self._refined
        if refined.from_question and question is None:
            samples = [sample for sample in samples if sample.example.question not in task.questions]
        if refined.distinct:
            samples = list({(sample.example.question, sample.example.context): sample for sample in samples}.values())
        if refined.label_shares and task.labels:
            fitting = quotas.within_label_shares([sample.example.answer for sample in samples], task.labels, count)
            samples = list(compress(samples, fitting))
        return samples

    def _write(self, origin: str, question: str | None, numbers: range) -> list[Example]:
        starts = [] if question is None else [self._student.start_asking(origin, question)]

        def work(part: Sequence[int], progress: Ticker) -> list[list[str] | None]:
            seeds, greedy = [derive(self.seed, origin, number) for number in part], self._refined.greedy_answers
            written = self._student.write(
                origin, seeds, starts=starts * len(part), greedy_answers=greedy, progress=progress
            )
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
    if task.questions:
        return False
    if rivals:
        return bool(task.labels) and all(r.labels and r.labels.keys().isdisjoint(task.labels) for r in rivals)
    return task.question is not None or len(tasks) > 1
