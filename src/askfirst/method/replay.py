"""Samples of the old tasks, and the account of what they turned out to be."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, cycle, islice

from askfirst.events import Listener, ignore, ticker
from askfirst.method import quotas
from askfirst.method.layout import Encoded
from askfirst.method.recipes import recipe_for
from askfirst.method.relabel import relabel
from askfirst.method.student import Draft, Student, Ticker
from askfirst.method.workspace import Workspace, in_pieces
from askfirst.records import ANY_TASK, ReplayCount, TaskRecord
from askfirst.seeds import derive
from askfirst.tasks import Example

_MOST_OVERSAMPLING = 3


@dataclass(frozen=True)
class Sample:
    task: str
    example: Example


@dataclass
class _Order:
    """So many samples of a task from one begin token. `wanted` are those of `samples` that count towards it.

    `labels` has each label's share, if the samples are held to any.
    """

    task: TaskRecord
    origin: str
    question: str | None
    count: int
    labels: Counter[str]
    written: int = 0
    samples: list[Sample] = field(default_factory=list)
    wanted: list[Sample] = field(default_factory=list)

    @property
    def missing(self) -> int:
        return self.count - len(self.wanted)

    def next_round(self) -> int:
        oversampling = min(_MOST_OVERSAMPLING, 1.2 * self.written / max(len(self.wanted), 1))
        return math.ceil(self.missing * oversampling) or self.missing

    def delivery(self) -> list[Sample]:
        """A sample that was passed over is still better than none, though one with another task's label is barely."""
        taken, labels = set(map(id, self.wanted)), self.task.labels
        rest = [sample for sample in self.samples if id(sample) not in taken]
        rest.sort(key=lambda sample: sample.example.answer not in labels)
        return (self.wanted + rest)[: self.count]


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
        self._prompted = self._refined.from_question and student.layout.question_first
        self._by_label = {task.name for task in self._tasks if student.writes_from_labels(task)}
        self.quotas = quotas.of_tasks(total, self._tasks)
        self._tally: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def generate(self, task: str, count: int) -> list[Sample]:
        """Up to `count` well-formed samples from the task's begin token, topped up for a bounded number of rounds."""
        return self.generate_all({task: count})

    def generate_all(self, counts: Mapping[str, int]) -> list[Sample]:
        """As `generate` for each task, but in common batches, which is faster."""
        orders = {task: self._orders(task, count) for task, count in counts.items()}
        for _ in range(1 + self._student.settings.top_up_rounds):
            if short := [order for own in orders.values() for order in own if order.missing > 0]:
                self._write_round(short)
        return [sample for own in orders.values() for order in own for sample in order.delivery()]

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
            judged = tally["first_round"] and not common and self._could_stray(self._student.task(name), tally)
            counts[name] = ReplayCount(
                asked=asked.get(name, 0),
                generated=tally["generated"],
                kept=kept[name],
                first_round=tally["first_round"],
                corresponding=tally["corresponding"] if judged else None,
            )
        return counts

    def _could_stray(self, task: TaskRecord, tally: Counter[str]) -> bool:
        """A sample that was given its question can belong elsewhere only if another task asks the same.

        One that was given its label does not begin with its task's token.
        """
        if task.name in self._by_label:
            return False
        shared = sum(other.question == task.question for other in self._tasks) > 1
        return can_tell(task, self._tasks) and (shared or not tally["prompted"])

    def _orders(self, task: str, count: int) -> list[_Order]:
        record, origin = self._student.task(task), ANY_TASK if self._student.settings.begin == "gen" else task
        shares = quotas.of_questions(count, record) if self._prompted else {None: count}
        self._tally[origin]["prompted"] += any(shares)
        held = self._refined.from_label and record.bound_to_labels
        labels = quotas.of_labels(count, record.labels, derive(self.seed, "labels", task)) if held else Counter()
        return [_Order(record, origin, question, share, labels) for question, share in shares.items()]

    def _write_round(self, orders: Sequence[_Order]) -> None:
        drafts, sizes = list[Draft](), [order.next_round() for order in orders]
        for order, size in zip(orders, sizes, strict=True):
            tally, by_label = self._tally[order.origin], order.task.name in self._by_label
            cues = enumerate(self._cues(order, size, by_label), tally["generated"])
            drafts += [Draft(order.origin, derive(self.seed, order.origin, n), cue, by_label) for n, cue in cues]
            tally["generated"] += size
        written = iter(self._write(drafts))
        for order, size in zip(orders, sizes, strict=True):
            new = [example for example in islice(written, size) if example]
            if not order.written:
                self._count_first_round(order.origin, new)
            order.written += size
            order.samples += [sample for example in new if (sample := self._place(order.origin, example))]
            order.wanted = self._wanted(order)

    def _cues(self, order: _Order, size: int, by_label: bool) -> list[Encoded | None]:
        """What each of `size` samples is given: its question, and perhaps a label that is still short of its share."""
        if order.question is None:
            return [None] * size
        labels = [""] * size
        if by_label:
            short, labels = order.labels - Counter(sample.example.answer for sample in order.wanted), []
            for label, count in quotas.apportion(size, short).items():
                # The model may know a renamed label only by an earlier name, so its names take turns.
                names = [*(old for old, new in order.task.renamed.items() if new == label), label]
                labels += islice(cycle(names), count)
        return [*self._student.encode([Example(order.question, "", (label,)) for label in labels])]

    def _wanted(self, order: _Order) -> list[Sample]:
        samples, task = order.samples, order.task
        if self._prompted and order.question is None:
            samples = [sample for sample in samples if sample.example.question not in task.questions]
        if order.labels:
            samples = list(compress(samples, quotas.within(order.labels, (one.example.answer for one in samples))))
        return samples

    def _write(self, drafts: Sequence[Draft]) -> list[Example | None]:
        def work(part: Sequence[Draft], progress: Ticker) -> list[list[str] | None]:
            written = self._student.write(part, progress=progress)
            return [[e.question, e.context, e.answer] if e else None for e in written]

        origins = {draft.task for draft in drafts}
        progress = ticker(self._listener, f"replaying {origins.pop() if len(origins) == 1 else 'the old tasks'}")
        rows = in_pieces(self._workspace, f"replay {derive(*(draft.seed for draft in drafts))}", drafts, work, progress)
        return [Example(row[0], row[1], (row[2],)) if row else None for row in rows]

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
    owners = owners or [task for task in tasks if example.question in task.questions]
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
