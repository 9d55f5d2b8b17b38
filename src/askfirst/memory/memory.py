"""A model's whole label memory: an encoder, and sums of its vectors for each question that has labels."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from askfirst.data import Example, labels_in
from askfirst.data.kinds.sets import EMPTY_SET
from askfirst.memory.centres import Centres, Source
from askfirst.memory.encoder import PinnedEncoder
from askfirst.memory.lesson import Lesson, Row
from askfirst.memory.marks import mark_of, text_key
from askfirst.memory.reading import Passages, divided
from askfirst.memory.sums import Sums
from askfirst.records import TaskRecord
from askfirst.records.relabel import current_label

_NO_TRUST_BELOW, _FULL_TRUST_FROM, _TRUST_TO_ANSWER = 0.6, 0.85, 0.5
_AT_ONCE, _MOST_CORRECTIONS = 512, 500


@dataclass(frozen=True)
class Judgement:
    """The memory's view of a text: each label's calibrated log-probability, likeliest first, and its familiarity.

    It gives the text so many of the first labels as are `chosen`: one, unless the answer is a set.
    """

    log_probabilities: dict[str, float]
    familiarity: float
    chosen: int = 1

    @property
    def best(self) -> str:
        return next(iter(self.log_probabilities))

    @property
    def labels(self) -> tuple[str, ...]:
        """The chosen labels, in the form of `labels_of`."""
        return tuple(sorted({*list(self.log_probabilities)[: self.chosen]} - {EMPTY_SET})) or (EMPTY_SET,)


@dataclass
class Memory:
    """The `sums` of each question, under today's labels. `summed` has the digests of each task's data in them."""

    encoder: PinnedEncoder
    sums: dict[str, Sums] = field(default_factory=dict)
    summed: dict[str, list[str]] = field(default_factory=dict)

    def follow(self, tasks: Sequence[TaskRecord], name_of: Callable[[str], str | None] = str) -> None:
        """Apply renamed and retired labels, and drop the sums of a task that no longer has one question with labels.

        `name_of` gives a task's new name, or None if it is gone.
        """
        known = {task.name: task for task in tasks if task.suits_memory}

        def now(source: Source) -> Source | None:
            task = known.get(name_of(source[0]) or "")
            label = task and current_label(source[1], task)
            return (task.name, label) if task and label else None

        self.relabel(now)
        self.summed = {name: own for task, own in self.summed.items() if (name := name_of(task))}

    def drop(self, task: str, labels: Collection[str]) -> None:
        """Take out the rows that the task has given these labels."""
        self.relabel(lambda source: None if source[0] == task and source[1] in labels else source)

    def relabel(self, now: Callable[[Source], Source | None]) -> None:
        relabelled = {question: sums.relabelled(now) for question, sums in self.sums.items()}
        self.sums = {question: sums for question, sums in relabelled.items() if sums.centres}

    def lacks(self, task: TaskRecord) -> list[str]:
        """The task's labels that have no sums."""
        sums = self.sums.get(str(task.question))
        sources = set(sums.centres.sources if sums else ())
        return [label for label in task.all_labels if (task.name, label) not in sources]

    def knows_of(self, task: TaskRecord) -> bool:
        return len(self.lacks(task)) < len(task.all_labels)

    def answers_for(self, task: TaskRecord) -> bool:
        """Whether the task's answers would stand if the weights lost it."""
        return task.suits_memory and not self.lacks(task) and self.trust(str(task.question)) >= _TRUST_TO_ANSWER

    def takes(self, task: TaskRecord) -> bool:
        """Whether the task can be remembered. One question's sums are all of labels, or all of sets."""
        sums = self.sums.get(str(task.question))
        return task.suits_memory and (not sums or sums.sets == bool(task.set_labels))

    def is_new(self, task: TaskRecord, digest: str) -> bool:
        """Whether the task's data with this digest has yet to be summed. From now on it counts as summed."""
        summed = self.summed.get(task.name, [])
        self.summed[task.name] = sorted({*summed, digest})
        return digest not in summed or not self.knows_of(task)

    def has_learned(self, task: str, examples: Sequence[Example]) -> list[bool]:
        """For each example, whether its text is among the task's rows."""
        own = (marks for sums in self.sums.values() for source, marks in sums.marks.items() if source[0] == task)
        known = {mark for marks in own for mark in marks.tolist()}
        return [bool(known) and mark_of(text_key(example.context)) in known for example in examples]

    def lesson(
        self,
        task: TaskRecord,
        examples: Sequence[Example],
        exact: bool = False,
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> Lesson:
        """What the examples have to teach: each row once, and none that was learned before unless as a correction."""
        question, encoder = str(task.question), self.encoder.load()
        none = Centres.none(len(encoder.test_vector))
        sums = self.sums.get(question) or Sums(bool(task.set_labels), none, none)
        given = (Row(one.context, text_key(one.context), labels_of(one.answer, task)) for one in examples)
        rows = sorted({(row.key, row.labels): row for row in given if row.labels}.values())
        marks = {source[1]: set(own.tolist()) for source, own in sums.marks.items() if source[0] == task.name}
        corrections = self._corrections(question, rows)
        rows = [
            row
            for row in rows
            if row in corrections or any(mark_of(row.key) not in marks.get(one, ()) for one in row.labels)
        ]
        apart = {place for place, row in enumerate(rows) if row in corrections}
        return Lesson(sums, encoder, task.name, rows, apart, exact, progress)

    def judge(self, question: str, texts: Sequence[str]) -> Iterator[Judgement]:
        judge, encoder = self.sums[question].judge, self.encoder.load()
        labels = judge.classifier.labels
        for start in range(0, len(texts), _AT_ONCE):
            passages = Passages.of(divided(texts[start : start + _AT_ONCE], encoder), encoder)
            found, familiarities = judge.weigh(judge.read(passages))
            orders, chosen = (-found).argsort(kind="stable").tolist(), judge.chosen(found).sum(1).tolist()
            for own, order, *rest in zip(found.tolist(), orders, familiarities.tolist(), chosen, strict=True):
                yield Judgement({labels[at]: own[at] for at in order}, *rest)

    def trust(self, question: str) -> float:
        """How much the memory counts for a question, from 0 to 1. Where it is weak, as on sentiment, it has no say."""
        skill = self.sums[question].skill if question in self.sums else 0.0
        return min(1.0, max(0.0, (skill - _NO_TRUST_BELOW) / (_FULL_TRUST_FROM - _NO_TRUST_BELOW)))

    def _corrections(self, question: str, rows: Sequence[Row]) -> set[Row]:
        """The rows that the memory answers otherwise, if those are most of a small file's rows with known labels."""
        if question not in self.sums or len(rows) > _MOST_CORRECTIONS:
            return set()
        labels, errors = set(self.sums[question].labels), self.sums[question].trials.error_rate
        known = [row for row in rows if labels.issuperset(row.labels)]
        views = self.judge(question, [row.text for row in known])
        wrong = {row for row, view in zip(known, views, strict=True) if view.labels != row.labels}
        return wrong if len(wrong) > len(known) * (1 + errors) / 2 else set()


def labels_of(answer: str, task: TaskRecord) -> tuple[str, ...]:
    """An answer's labels that the task stores, in order. The empty set has a label of its own."""
    if not task.set_labels:
        return (answer,) * (answer in task.labels)
    return tuple(sorted(task.set_labels.keys() & labels_in(answer))) or (EMPTY_SET,)
