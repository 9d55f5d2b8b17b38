"""Orders for samples, and the ways to narrow one: by question, label or shape, and by the label memory's view."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice
from typing import TYPE_CHECKING

from askfirst.basics.seeds import derive
from askfirst.lm.layout import Encoded
from askfirst.lm.writing import Sample
from askfirst.records import TaskRecord
from askfirst.records.shapes import shape_shares
from askfirst.training import quotas

if TYPE_CHECKING:
    from askfirst.lm.language_model import LanguageModel
    from askfirst.memory.memory import Memory

_LEAST_TRUST = 0.5


@dataclass(frozen=True)
class Order:
    """A request for `count` samples of a task, which are given `question` if there is one."""

    task: TaskRecord
    count: int
    question: str | None = None
    answers: Callable[[Sequence[Sample], int], list[str]] | None = None
    """Given the samples accepted so far and a number, the answers to write that many more for."""
    shapes: Callable[[int], list[str]] | None = None
    """Given a number, the shapes of answer to write that many for."""
    openings: Sequence[Encoded | None] = ()
    """What the samples go on from, in turn."""
    filters: tuple[Callable[[Sequence[Sample]], Iterable[Sample]], ...] = ()
    """Each picks out the samples that count towards the order."""
    checks: tuple[Callable[[Sequence[Sample]], list[Sample]], ...] = ()
    """Each picks out the new samples that may be used at all."""
    enough: float = 1.0
    """The share of `count` from which no more are written."""


def by_question(order: Order, model: LanguageModel) -> list[Order]:
    """An order for each stored question, as often as it was asked, and one for all the rare ones."""
    if not model.layout.question_first:
        return [order]

    def rare(samples: Sequence[Sample]) -> Iterable[Sample]:
        return (sample for sample in samples if sample.example.question not in order.task.questions)

    return [
        replace(order, count=share, question=question, filters=order.filters + (rare,) * (question is None))
        for question, share in quotas.of_questions(order.count, order.task).items()
    ]


def by_label(order: Order, seed: int, *, cued: bool) -> Order:
    """The order held to its labels' shares. If `cued`, a task that was taught so is written from its labels."""
    task = order.task
    if not task.bound_to_labels:
        return order
    shares = quotas.of_labels(order.count, task.labels, derive(seed, "labels", task.name))
    order = replace(order, filters=(*order.filters, partial(_within, shares)))
    if cued and task.label_first and worth_cueing(task.question, task.labels):
        return replace(order, question=task.question, answers=partial(_short_labels, task, shares))
    return order


def by_shape(order: Order, seed: int) -> Order:
    """The order written for its answers' shapes, if the task was taught so."""
    task = order.task
    if not (task.shape_cued and task.has_shapes):
        return order

    def shapes(size: int) -> list[str]:
        return _by_name(task, quotas.of_labels(size, shape_shares(task), derive(seed, "shapes", task.name, size)))

    return replace(order, shapes=shapes)


def worth_cueing(question: str | None, labels: dict[str, int]) -> bool:
    """Whether a task gains from being written from its labels. Plain sampling covers two well enough."""
    return question is not None and len(labels) > 2


def undisputed(order: Order, memory: Memory | None) -> Order:
    """The order without the samples to which a trusted memory gives another label."""
    question = str(order.task.question)
    if not memory or not order.task.has_label_question or memory.trust(question) < _LEAST_TRUST:
        return order

    def check(samples: Sequence[Sample]) -> list[Sample]:
        views = memory.judge(question, [sample.example.context for sample in samples])
        unknown = memory.lacks(order.task)
        return [
            sample
            for sample, view in zip(samples, views, strict=True)
            if sample.example.question != question.strip() or sample.example.answer in (view.best, *unknown)
        ]

    return replace(order, checks=(*order.checks, check))


def balanced(order: Order, model: LanguageModel, seed: int) -> list[Order]:
    """The order with every question, label and shape in its share."""
    return [by_shape(by_label(narrower, seed, cued=True), seed) for narrower in by_question(order, model)]


def _within(shares: Counter[str], samples: Sequence[Sample]) -> Iterator[Sample]:
    """The samples whose label still has room in its share."""
    room = Counter(shares)
    for sample in samples:
        room[sample.example.answer] -= 1
        if room[sample.example.answer] >= 0:
            yield sample


def _short_labels(task: TaskRecord, shares: Counter[str], accepted: Sequence[Sample], size: int) -> list[str]:
    """So many labels, in proportion to how far each is short of its share."""
    return _by_name(task, quotas.apportion(size, shares - Counter(sample.example.answer for sample in accepted)))


def _by_name(task: TaskRecord, counts: Mapping[str, int]) -> list[str]:
    """Each label so many times. The model may know a renamed one only by an earlier name, so its names take turns."""
    return [
        name
        for label, count in counts.items()
        for name in islice(cycle([*(old for old, new in task.renamed.items() if new == label), label]), count)
    ]
