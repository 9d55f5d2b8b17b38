"""A model's whole label memory: an encoder, and sums of its vectors for each question that has labels."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from askfirst.data import Example, labels_in
from askfirst.data.kinds.sets import EMPTY_SET
from askfirst.memory.centres import Source
from askfirst.memory.encoder import PinnedEncoder
from askfirst.memory.fields.extraction import Extractor
from askfirst.memory.fields.learning import RecordLesson
from askfirst.memory.judge import Judgement
from askfirst.memory.lesson import Lesson, Taught, lesson_of
from askfirst.memory.marks import mark_of, text_key
from askfirst.memory.sums import Sums
from askfirst.records import TaskRecord
from askfirst.records.relabel import current_label

_NO_TRUST_BELOW, _FULL_TRUST_FROM, _TRUST_TO_ANSWER = 0.6, 0.85, 0.5
_ROWS_TO_KNOW_FIELDS = 100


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
        """The task's labels or fields that could have sums, and have none."""
        sums = self.sums.get(str(task.question))
        sources = set(sums.centres.sources if sums else ())
        return [label for label in task.remembered if (task.name, label) not in sources]

    def knows_of(self, task: TaskRecord) -> bool:
        return len(self.lacks(task)) < len(task.remembered)

    def leaves_to_weights(self, task: TaskRecord) -> set[str]:
        """The fields that the weights know better: the memory lacks them or most of their rows, or is weak on them."""
        sums = self.sums[str(task.question)]
        weak = {
            name
            for (owner, name), own in sums.labelled.items()
            if owner == task.name and own.trials.answers and not trust_in(own)
        }
        if sums.centres.rows.sum() < min(task.examples / 2, _ROWS_TO_KNOW_FIELDS):
            weak = set(task.fields)
        return set(task.fields) - set(task.remembered).difference(self.lacks(task), weak.difference(task.untaught))

    def answers_for(self, task: TaskRecord) -> bool:
        """Whether the task's answers would stand if the weights lost it."""
        if not task.suits_memory or self.lacks(task):
            return False
        return (
            not self.leaves_to_weights(task) if task.field_forms else self.trust(str(task.question)) >= _TRUST_TO_ANSWER
        )

    def suffices_for(self, task: TaskRecord) -> bool:
        """Whether the weights would add little to the task's score."""
        return self.answers_for(task) and (bool(task.field_forms) or self.trust(str(task.question)) == 1)

    def takes(self, task: TaskRecord) -> bool:
        """Whether the task can be remembered. One question's sums are all of labels, of sets or of records."""
        sums = self.sums.get(str(task.question))
        return task.suits_memory and (not sums or sums.kind == task.answer_kind)

    def admits(self, task: TaskRecord, digest: str) -> bool:
        """Whether the task's data with this digest has yet to be summed. From now on it counts as summed."""
        summed = self.summed.get(task.name, [])
        self.summed[task.name] = sorted({*summed, digest})
        return digest not in summed or not self.knows_of(task)

    def has_learned(self, task: TaskRecord, examples: Sequence[Example]) -> list[bool]:
        """For each example, whether its text is among the task's rows. Marks of records cannot tell, by design."""
        own = (marks for sums in self.sums.values() for source, marks in sums.marks.items() if source[0] == task.name)
        known = {mark for marks in own for mark in marks.tolist()}
        return [bool(known) and mark_of(text_key(one.context)) in known for one in examples]

    def lesson(
        self,
        task: TaskRecord,
        examples: Sequence[Example],
        exact: bool = False,
        progress: Callable[[int, int], None] = lambda done, total: None,
        picked: bool = False,
    ) -> Lesson | RecordLesson:
        encoder = self.encoder.load()
        sums = self.sums.get(str(task.question)) or Sums.none(task.answer_kind != "text", encoder)
        if task.field_forms:
            return RecordLesson(sums, encoder, task, examples, exact, progress)
        given = (Taught(one.context, text_key(one.context), labels_of(one.answer, task)) for one in examples)
        return lesson_of(sums, encoder, task.name, given, exact, progress, picked=picked)

    def judge(self, question: str, texts: Sequence[str]) -> Iterator[Judgement]:
        return self.sums[question].judge.views(texts, self.encoder.load())

    def extractor(self, question: str, tasks: Sequence[TaskRecord]) -> Extractor:
        """What gives the question's records, in the forms that its `tasks` have for their fields."""
        sums, forms = self.sums[question], {name: form for task in tasks for name, form in task.field_forms.items()}
        labelled = {
            name: [own.judge for source, own in sums.labelled.items() if source[1] == name] for _, name in sums.labelled
        }
        tagger, completeness = (sums.words.tagger(forms), sums.words.completeness) if sums.words else (None, 1.0)
        lists, literals = (
            [name for name, form in forms.items() if getattr(form, one)] for one in ("is_list", "is_literal")
        )
        return Extractor(sums.judge, tagger, completeness, labelled, lists, literals)

    def trust(self, question: str) -> float:
        """How much the memory counts for a question, from 0 to 1. Where it is weak, as on sentiment, it has no say."""
        return trust_in(self.sums[question]) if question in self.sums else 0.0


def trust_in(sums: Sums) -> float:
    return min(1.0, max(0.0, (sums.skill - _NO_TRUST_BELOW) / (_FULL_TRUST_FROM - _NO_TRUST_BELOW)))


def labels_of(answer: str, task: TaskRecord) -> tuple[str, ...]:
    """An answer's labels that the task stores, in order. The empty set has a label of its own."""
    if not task.set_labels:
        return (answer,) * (answer in task.labels)
    return tuple(sorted(task.set_labels.keys() & labels_in(answer))) or (EMPTY_SET,)
