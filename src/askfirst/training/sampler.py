"""The sampler, which has a model write examples of its tasks: for replay, probes, the label memory and `rebase`."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import TYPE_CHECKING

from askfirst.basics.seeds import derive
from askfirst.data import Example
from askfirst.events import Listener, ticker
from askfirst.lm.engine.resuming import Checkpointer, Ticker
from askfirst.lm.layout import Encoded
from askfirst.lm.writing import Draft, Sample, write
from askfirst.records import ANY_TASK, TaskRecord, weights_know
from askfirst.records.structure import conforming_example
from askfirst.training.orders import Order

if TYPE_CHECKING:
    from askfirst.lm.language_model import LanguageModel

_MOST_OVERSAMPLING = 3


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


class Sampler:
    """Fills orders in rounds. `tally` counts, for each begin token, what was written from it and how."""

    def __init__(
        self,
        model: LanguageModel,
        seed: int,
        listener: Listener,
        checkpointer: Checkpointer | None = None,
        *,
        least_top_k: int = 1,
        activity: str = "replaying",
    ) -> None:
        self._model, self._tasks, self._seed = model, weights_know(model.tasks), seed
        self._listener, self._checkpointer, self._activity = listener, checkpointer or Checkpointer(), activity
        self._top_k = max(least_top_k, model.settings.top_k)
        self.tally: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def fill(self, orders: Sequence[Order], *, top_up: bool = True) -> list[Sample]:
        """Up to each order's count of well-formed samples, under today's labels."""
        settings = self._model.settings
        fillings = [_Filling(order, ANY_TASK if settings.begin == "gen" else order.task.name) for order in orders]
        for filling in fillings:
            self.tally[filling.origin]["given question"] += bool(filling.order.question)
            self.tally[filling.origin]["given answer"] += bool(filling.order.answers)
        for _ in range(1 + settings.top_up_rounds * top_up):
            if short := [filling for filling in fillings if filling.short]:
                self._write_round(short)
        return [sample for filling in fillings for sample in filling.delivery()]

    def _write_round(self, fillings: Sequence[_Filling]) -> None:
        drafts, sizes = list[Draft](), [filling.next_round() for filling in fillings]
        for filling, size in zip(fillings, sizes, strict=True):
            origin, label_first = filling.origin, filling.order.answers is not None
            shapes = filling.order.shapes(size) if filling.order.shapes else [""] * size
            cues = enumerate(zip(self._cues(filling, size), shapes, strict=True), self.tally[origin]["generated"])
            drafts += [
                Draft(origin, derive(self._seed, origin, number), cue, label_first, shape)
                for number, (cue, shape) in cues
            ]
            self.tally[origin]["generated"] += size
        written = iter(self._write(drafts))
        for filling, size in zip(fillings, sizes, strict=True):
            new = [example for example in islice(written, size) if example]
            if not filling.written:
                self._count_first_round(filling.origin, new)
            filling.add(size, [sample for example in new if (sample := self._place(filling.origin, example))])

    def _cues(self, filling: _Filling, size: int) -> Sequence[Encoded | None]:
        order = filling.order
        if order.question is None:
            return list(islice(cycle(order.openings or [None]), size))
        answers = order.answers(filling.accepted, size) if order.answers else [""] * size
        return self._model.encode([Example(order.question, "", (one,)) for one in answers])

    def _write(self, drafts: Sequence[Draft]) -> list[Example | None]:
        def work(some: Sequence[Draft], progress: Ticker) -> list[list[str] | None]:
            written = write(self._model, some, progress, self._top_k)
            return [[e.question, e.context, e.answer] if e else None for e in written]

        origins = {draft.task for draft in drafts}
        progress = ticker(self._listener, f"{self._activity} {origins.pop() if len(origins) == 1 else 'the old tasks'}")
        name = f"replay {derive(*(draft.seed for draft in drafts))}"
        rows = self._checkpointer.in_pieces(name, drafts, work, progress)
        return [Example(row[0], row[1], (row[2],)) if row else None for row in rows]

    def _count_first_round(self, origin: str, examples: list[Example]) -> None:
        for example in examples:
            owner = attribute(example, self._tasks)
            self.tally[(owner or ANY_TASK) if origin == ANY_TASK else origin]["first_round"] += 1
            self.tally[origin]["corresponding"] += owner == origin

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


def belongs_to(task: TaskRecord, example: Example, tasks: Sequence[TaskRecord]) -> bool:
    """Whether a sample's question can be the task's."""
    if task.question is not None:
        return example.question == task.question.strip() and bool(example.context)
    return example.question in task.questions or all(example.question != other.question for other in tasks)
