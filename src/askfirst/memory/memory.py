"""A model's whole label memory: features of an encoder's vectors, and their sums for each question that has labels."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import torch

from askfirst.data import Example
from askfirst.memory.features import Features
from askfirst.memory.sums import Source, Sums
from askfirst.records import TaskRecord
from askfirst.records.relabel import current_label

LEAST_ROWS = 3
"""A label enters only with this many different texts, since the mean of one or two is nearly those texts."""

_NO_TRUST_BELOW, _FULL_TRUST_FROM = 0.6, 0.85


@dataclass(frozen=True)
class Judgement:
    """The memory's view of a text: each label's calibrated log-probability, likeliest first, and its familiarity."""

    log_probabilities: dict[str, float]
    familiarity: float

    @property
    def best(self) -> str:
        return next(iter(self.log_probabilities))


@dataclass
class Memory:
    """The `sums` of each question, under today's labels. `summed` has the digests of each task's data in them."""

    features: Features
    sums: dict[str, Sums] = field(default_factory=dict)
    summed: dict[str, list[str]] = field(default_factory=dict)

    def follow(self, tasks: Sequence[TaskRecord], name_of: Callable[[str], str | None] = str) -> None:
        """Apply renamed and retired labels, and drop the sums of a task that no longer has one question with labels.

        `name_of` gives a task's new name, or None if it is gone.
        """
        known = {task.name: task for task in tasks if task.has_label_question}

        def now(source: Source) -> Source | None:
            task = known.get(name_of(source[0]) or "")
            label = task and current_label(source[1], task)
            return (task.name, label) if task and label else None

        self.sums = {question: sums for question, sums in self.sums.items() if any(map(now, sums.totals))}
        for sums in self.sums.values():
            sums.relabel(now)
        self.summed = {name: own for task, own in self.summed.items() if (name := name_of(task))}

    def lacks(self, task: TaskRecord) -> list[str]:
        """The task's labels that have no sums."""
        sums = self.sums.get(str(task.question))
        return [label for label in task.labels if not sums or (task.name, label) not in sums.totals]

    def knows_of(self, task: TaskRecord) -> bool:
        return len(self.lacks(task)) < len(task.labels)

    def is_new(self, task: TaskRecord, digest: str) -> bool:
        """Whether the task's data with this digest has yet to be summed. From now on it counts as summed."""
        summed = self.summed.get(task.name, [])
        self.summed[task.name] = sorted({*summed, digest})
        return digest not in summed or not self.knows_of(task)

    def learn(
        self, task: TaskRecord, examples: Sequence[Example], progress: Callable[[int, int], None] | None = None
    ) -> float | None:
        """Add the examples, and return the share of them that it gets right without having seen them."""
        texts = Counter(label for label, _ in {(example.answer, example.context) for example in examples})
        wanted = {*task.labels} - {label for label in self.lacks(task) if texts[label] < LEAST_ROWS}
        if not (examples := [example for example in examples if example.answer in wanted]):
            return None
        rows, done = torch.empty(len(examples), width := self.features.width), 0
        for some in self.features.of([example.context for example in examples]):
            rows[done : (done := done + len(some))] = some
            if progress:
                progress(done, len(rows))
        sums = self.sums.setdefault(str(task.question), Sums(lambda: torch.zeros(width, width)))
        sums.add([(task.name, example.answer) for example in examples], rows)
        return sums.cross_validate([example.answer for example in examples], rows)

    def judge(self, question: str, texts: Sequence[str]) -> Iterator[Judgement]:
        sums = self.sums[question]
        classifier = sums.classifier
        for rows in self.features.of(texts):
            ranked, order = (classifier.scores(rows) / sums.temperature).log_softmax(1).sort(descending=True)
            familiarities = sums.familiarity(rows, classifier.means).tolist()
            for own, places, familiarity in zip(ranked.tolist(), order.tolist(), familiarities, strict=True):
                yield Judgement({classifier.labels[at]: one for at, one in zip(places, own, strict=True)}, familiarity)

    def trust(self, question: str) -> float:
        """How much the memory counts for a question, from 0 to 1. Where it is weak, as on sentiment, it has no say."""
        skill = self.sums[question].skill if question in self.sums else 0.0
        return min(1.0, max(0.0, (skill - _NO_TRUST_BELOW) / (_FULL_TRUST_FROM - _NO_TRUST_BELOW)))

    def read_whole(self) -> None:
        """Read now what would be read when first needed, for a caller that holds no lock on its files."""
        for sums in self.sums.values():
            sums.moment = sums.moment
