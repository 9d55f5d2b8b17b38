"""Samples of the old tasks, and the account of what they turned out to be."""

from __future__ import annotations

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from askfirst.basics.seeds import derive
from askfirst.data import Example, Task
from askfirst.events import ticker
from askfirst.lm.answering import answer
from askfirst.lm.engine.resuming import Ticker
from askfirst.lm.layout import Encoded
from askfirst.lm.writing import Draft, Sample, write
from askfirst.records import ANY_TASK, ReplayCount, TaskRecord, task_named, weights_know
from askfirst.records.relabel import relabel
from askfirst.records.structure import conforming_example
from askfirst.training import quotas
from askfirst.training.objective import Item
from askfirst.training.part import Part, Stage, with_state

_MOST_OVERSAMPLING = 3


@dataclass(frozen=True)
class Order:
    """A request for `count` samples of a task, which are given `question` if there is one."""

    task: TaskRecord
    count: int
    question: str | None = None
    answers: Callable[[Sequence[Sample], int], list[str]] | None = None
    """Given the samples accepted so far and a number, the answers to write that many more for."""
    filters: tuple[Callable[[Sequence[Sample]], Iterable[Sample]], ...] = ()
    """Each picks out the samples that count towards the order."""
    checks: tuple[Callable[[Sequence[Sample]], list[Sample]], ...] = ()
    """Each picks out the new samples that may be replayed at all."""
    enough: float = 1.0
    """The share of `count` from which no more are written."""


class SamplingPart(Part):
    """A part that shapes replay, whatever its source."""

    needs_old_tasks = True
    epochs_of_samples = 1

    def fewest_samples(self, old: Sequence[Task | TaskRecord]) -> int:
        """The least replay in an epoch, where γ is left to the data."""
        return 0

    def orders(self, order: Order, stage: Stage) -> list[Order]:
        """Narrow or divide an order before its samples are generated."""
        return [order]

    def revise(self, items: list[Item], stage: Stage) -> list[Item]:
        """Change the replayed examples before they are trained on."""
        return items


def sampling_parts(parts: Iterable[Part]) -> list[SamplingPart]:
    return [part for part in parts if isinstance(part, SamplingPart)]


@dataclass
class _Filling:
    """An order while it is being filled from the begin token `origin`. Of its `samples`, the `accepted` ones count."""

    order: Order
    origin: str
    written: int = 0
    samples: list[Sample] = field(default_factory=list)
    accepted: list[Sample] = field(default_factory=list)

    @property
    def missing(self) -> int:
        return self.order.count - len(self.accepted)

    @property
    def short(self) -> bool:
        return len(self.accepted) < self.order.enough * self.order.count

    def next_round(self) -> int:
        oversampling = min(_MOST_OVERSAMPLING, 1.2 * self.written / max(len(self.accepted), 1))
        return math.ceil(self.missing * oversampling) or self.missing

    def add(self, written: int, samples: list[Sample]) -> None:
        self.written += written
        for check in self.order.checks:
            samples = check(samples)
        self.accepted = self.samples = [*self.samples, *samples]
        for keep in self.order.filters:
            self.accepted = list(keep(self.accepted))

    def delivery(self) -> list[Sample]:
        """The accepted samples, made up to the count with others, last of all those with another task's label."""
        taken = set(map(id, self.accepted))
        rest = [sample for sample in self.samples if id(sample) not in taken]
        rest.sort(key=lambda sample: sample.example.answer not in self.order.task.labels)
        return (self.accepted + rest)[: self.order.count]


class Replay:
    """What a source of replay works with. `quotas` says how many samples each old task is owed."""

    def __init__(self, stage: Stage, total: int) -> None:
        self._stage, self._model, self._tasks = stage, stage.model, weights_know(stage.model.tasks)
        self._parts = sampling_parts(with_state(stage.plan.parts, stage.model))
        self.seed, self.quotas = stage.seed, quotas.of_tasks(total, self._tasks)
        self._tally: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def generate(self, task: str, count: int) -> list[Sample]:
        """Up to `count` well-formed samples from the task's begin token, topped up for a bounded number of rounds."""
        return self.generate_all({task: count})

    def generate_all(self, counts: Mapping[str, int]) -> list[Sample]:
        """As `generate` for each task, but in common batches, which is faster."""
        fillings = [filling for task, count in counts.items() for filling in self._fillings(task, count)]
        for _ in range(1 + self._stage.plan.settings.top_up_rounds):
            if short := [filling for filling in fillings if filling.short]:
                self._write_round(short)
        return [sample for filling in fillings for sample in filling.delivery()]

    def draw_real(self, task: str, count: int) -> list[Sample]:
        """Up to `count` real examples. There are none unless the recipe keeps data."""
        examples = self._stage.real.get(task, ())
        chosen = random.Random(derive(self.seed, "real", task)).sample(examples, min(count, len(examples)))
        return [Sample(task, now) for example in chosen if (now := relabel(example, self._model.task(task)))]

    def answer(self, examples: Sequence[Example]) -> list[str]:
        """The model's greedy answers, as it is before the new task."""
        return [found.answer or "" for found in answer(self._model, examples)]

    def counts(self, samples: Sequence[Sample]) -> dict[str, ReplayCount]:
        """Each task's account, given the samples that are replayed."""
        replayed, counts = Counter(sample.task for sample in samples), {}
        common = ANY_TASK in self._tally
        asked = {ANY_TASK: sum(self.quotas.values())} if common else self.quotas
        for name in dict.fromkeys([*self.quotas, *asked]):
            tally = self._tally.get(name, Counter())
            judged = tally["first_round"] and not common and self._could_stray(self._model.task(name), tally)
            counts[name] = ReplayCount(
                asked=asked.get(name, 0),
                generated=tally["generated"],
                kept=replayed[name],
                first_round=tally["first_round"],
                corresponding=tally["corresponding"] if judged else None,
            )
        return counts

    def revise(self, items: list[Item]) -> list[Item]:
        """The examples to train on, once each part has had its say."""
        for part in self._parts:
            items = part.revise(items, self._stage)
        return items

    def _could_stray(self, task: TaskRecord, tally: Counter[str]) -> bool:
        """Whether the samples could have been another task's.

        One that was given its question can only if another task asks the same, and one that was given its answer does
        not begin with its task's token.
        """
        shared = sum(other.question == task.question for other in self._tasks) > 1
        return can_tell(task, self._tasks) and not tally["given answer"] and (shared or not tally["given question"])

    def _fillings(self, task: str, count: int) -> list[_Filling]:
        orders, origin = (
            [Order(task_named(task, self._tasks), count)],
            ANY_TASK if self._model.settings.begin == "gen" else task,
        )
        for part in self._parts:
            orders = [narrower for order in orders for narrower in part.orders(order, self._stage)]
        self._tally[origin]["given question"] += any(order.question for order in orders)
        self._tally[origin]["given answer"] += any(order.answers for order in orders)
        return [_Filling(order, origin) for order in orders]

    def _write_round(self, fillings: Sequence[_Filling]) -> None:
        drafts, sizes = list[Draft](), [filling.next_round() for filling in fillings]
        for filling, size in zip(fillings, sizes, strict=True):
            origin, label_first = filling.origin, filling.order.answers is not None
            cues = enumerate(self._cues(filling, size), self._tally[origin]["generated"])
            drafts += [Draft(origin, derive(self.seed, origin, number), cue, label_first) for number, cue in cues]
            self._tally[origin]["generated"] += size
        written = iter(self._write(drafts))
        for filling, size in zip(fillings, sizes, strict=True):
            new = [example for example in islice(written, size) if example]
            if not filling.written:
                self._count_first_round(filling.origin, new)
            filling.add(size, [sample for example in new if (sample := self._place(filling.origin, example))])

    def _cues(self, filling: _Filling, size: int) -> Sequence[Encoded | None]:
        order = filling.order
        if order.question is None:
            return [None] * size
        answers = order.answers(filling.accepted, size) if order.answers else [""] * size
        return self._model.encode([Example(order.question, "", (one,)) for one in answers])

    def _write(self, drafts: Sequence[Draft]) -> list[Example | None]:
        def work(some: Sequence[Draft], progress: Ticker) -> list[list[str] | None]:
            written = write(self._model, some, progress, self._stage.plan.settings.top_k)
            return [[e.question, e.context, e.answer] if e else None for e in written]

        origins = {draft.task for draft in drafts}
        progress = ticker(self._stage.listener, f"replaying {origins.pop() if len(origins) == 1 else 'the old tasks'}")
        name = f"replay {derive(*(draft.seed for draft in drafts))}"
        rows = self._stage.checkpointer.in_pieces(name, drafts, work, progress)
        return [Example(row[0], row[1], (row[2],)) if row else None for row in rows]

    def _count_first_round(self, origin: str, examples: list[Example]) -> None:
        for example in examples:
            owner = attribute(example, self._tasks)
            self._tally[(owner or ANY_TASK) if origin == ANY_TASK else origin]["first_round"] += 1
            self._tally[origin]["corresponding"] += owner == origin

    def _place(self, origin: str, example: Example) -> Sample | None:
        """The sample under today's labels, or None if its label was retired or its answer is no valid set or record."""
        owner = attribute(example, self._tasks) or origin
        now: Example | None = example
        if owner != ANY_TASK:
            now = conforming_example(example, self._model.task(owner))
        elif any(task.has_forgotten_question(example.question) for task in self._tasks) or (
            any(task.has_forgotten(example.answer) for task in self._tasks)
            and all(example.answer not in task.labels for task in self._tasks)
        ):
            now = None
        return Sample(owner if origin == ANY_TASK else origin, now) if now else None


def attribute(example: Example, tasks: Sequence[TaskRecord]) -> str | None:
    """The one task that a sample can belong to, by its question or, where tasks share that, by its label."""
    owners = [task for task in tasks if task.question is not None and task.question.strip() == example.question]
    owners = owners or [task for task in tasks if example.question in task.questions]
    owners = owners or [task for task in tasks if task.question is None]
    if len(owners) > 1 and all(task.labels for task in owners):
        owners = [task for task in owners if example.answer in {*task.labels, *task.renamed, *task.retired}]
    return owners[0].name if len(owners) == 1 else None


def can_tell(task: TaskRecord, tasks: Sequence[TaskRecord]) -> bool:
    """Whether a sample's question and answer can show if it belongs to `task`."""
    rivals = [other for other in tasks if other.question == task.question and other.name != task.name]
    if task.questions:
        return False
    if rivals:
        return bool(task.labels) and all(r.labels and r.labels.keys().isdisjoint(task.labels) for r in rivals)
    return task.question is not None or len(tasks) > 1
