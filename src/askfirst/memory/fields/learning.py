"""Teaching the memory a task's records.

The question's sums learn which fields each text has, as a set of labels. That gives records their familiarity, their
boilerplate, their repeats and their guard. The words and each field of labels have sums of their own beside those.
"""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

import numpy

from askfirst.basics.sampling import some_of
from askfirst.data import Example
from askfirst.data.example import digest
from askfirst.data.kinds.fields import label_rows, located, values_in
from askfirst.data.kinds.sets import EMPTY_SET
from askfirst.errors import InputError
from askfirst.memory.centres import Source
from askfirst.memory.encoder import Encoder
from askfirst.memory.fields.disguise import Disguise, Marked
from askfirst.memory.fields.word_lesson import WordLesson
from askfirst.memory.lesson import Lesson, Taught, lesson_of
from askfirst.memory.marks import text_key
from askfirst.memory.sums import Sums
from askfirst.records import TaskRecord

_ALIKE, _NEARER_TO_THE_OLD, _FEWEST_TO_COMPARE, _TEXTS_TO_COMPARE = 0.3, 0.35, 30, 200


@dataclass
class RecordLesson:
    """What the `examples` have to teach. One with a value that is not in its text is left out as `lost`."""

    sums: Sums
    encoder: Encoder
    task: TaskRecord
    examples: Sequence[Example]
    exact: bool
    progress: Callable[[int, int], None]

    def __post_init__(self) -> None:
        if self.task.fields_that_are("copied") and not self.encoder.runner.has_states:
            raise InputError(
                f"{self.encoder.name} has no layers to read single words from, which {self.task.name} needs. "
                "Learn it into a new folder, with a Transformer as --encoder."
            )
        self.lost, self._rows = Counter[str](), dict[Taught, tuple[Example, Marked]]()
        # Whoever could draw the disguises again could test a guess against them, so their seed is the texts.
        rng = random.Random(f"disguise {digest(self.examples)}{self.examples[0].context}")
        disguise = Disguise(self.examples, self.encoder, rng)
        self._disguise = None if self.exact else disguise
        remembered, copied = set(self.task.remembered), self.task.fields_that_are("copied")
        for example in dict.fromkeys(self.examples):
            places, lost = located(example.context, values_in(example.answer), copied, example.marked_at)
            row = Marked(example.context, tuple(places))
            self.lost.update(sorted(set(lost)))
            if not lost and example.context.strip():
                fields = tuple(sorted(remembered.intersection(values_in(example.answer)))) or (EMPTY_SET,)
                text = (self._disguise(row) if self._disguise else row).text
                self._rows[
                    Taught(
                        text,
                        text_key(f"{row.text} {example.answer}" if self.exact else disguise.outline(row)),
                        fields,
                        example.answer + text_key(row.text),
                    )
                ] = (
                    example,
                    row,
                )

    @cached_property
    def of_texts(self) -> Lesson:
        return lesson_of(self.sums, self.encoder, self.task.name, self._rows, self.exact, find_corrections=False)

    @property
    def rows(self) -> list[Marked]:
        return [self._rows[row][1] for row in self.of_texts.rows]

    @property
    def repeats(self) -> int:
        return len(self._rows) - len(self.of_texts.rows)

    @cached_property
    def is_alike(self) -> bool:
        """Whether the texts are of the kind that was learned before. Only then may a field's absence mean nothing."""
        if not self.sums.centres or not (rows := self.of_texts.rows):
            return False
        texts = [row.text for row in some_of(rows, _TEXTS_TO_COMPARE)]
        if fmean(view.familiarity for view in self.sums.judge.views(texts, self.encoder)) < _ALIKE:
            return False
        # Narrow texts are familiar to a broad memory too, but then lie far nearer to each other than to it.
        places = some_of(range(len(rows)), min(_TEXTS_TO_COMPARE, int(self.sums.centres.rows.sum())))
        if len(places) < _FEWEST_TO_COMPARE:
            return True
        both = self.sums.centres.joined(self.of_texts.centres_of(places[::2]))
        asked = self.of_texts.as_asked(places[1::2], self.sums.judge)
        nearest = replace(self.sums.judge.classifier, centres=both).distances(asked).argmin(1)
        return bool((nearest < len(self.sums.centres)).mean() >= _NEARER_TO_THE_OLD)

    def learned(self) -> tuple[Sums, float | None]:
        """The sums with these rows, and the F1 of the copied values in rows that it had not seen."""
        sums, f1, name = self.of_texts.learned()[0] if self.of_texts.rows else self.sums, None, self.task.name
        if not self.is_alike:  # so the earlier rows truly lack the new fields
            known, shares = len(self.sums.centres.sources), sums.centres.shares
            shares = numpy.hstack([shares[:, :known], numpy.nan_to_num(shares[:, known:])])
            sums = replace(sums, centres=replace(sums.centres, shares=shares))
        words, rows = sums.words, self.rows
        if rows and (words or any(row.places for row in rows)):
            given = self.task.field_forms, rows, self._disguise, self.is_alike, self.progress
            words, f1 = WordLesson(words, self.encoder, sums.judge, name, *given).learned()
        labelled = {source: lesson.learned()[0] for source, lesson in self.of_labels.items()}
        return replace(sums, words=words, labelled=sums.labelled | labelled), f1

    @cached_property
    def of_labels(self) -> dict[Source, Lesson]:
        fields = self.task.fields_that_are("label")
        return {(self.task.name, name): own for name in fields if (own := self._of_field(name)) and own.rows}

    def _of_field(self, field: str) -> Lesson | None:
        taught, form = {example: row for row, (example, _) in self._rows.items()}, self.task.field_forms[field]
        sums = self.sums.labelled.get((self.task.name, field)) or Sums.none(
            bool(form.is_list or form.several), self.encoder
        )
        rows = [
            Taught(
                taught[example].text, taught[example].key, tuple(sorted(own if sums.sets else own[:1])) or (EMPTY_SET,)
            )
            for example, own in label_rows(list(taught), field, sums.labels)
        ]
        if all(row.labels == (EMPTY_SET,) for row in rows) and (self.is_alike or not sums.centres):
            return None
        return lesson_of(sums, self.encoder, "field", rows, self.exact)
