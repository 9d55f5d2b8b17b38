"""All that is kept of one question's rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy

from askfirst.data.kinds import AnswerKind
from askfirst.memory.arrays import Ints
from askfirst.memory.centres import Centres, Source
from askfirst.memory.classifier import classifiers
from askfirst.memory.encoder import Encoder
from askfirst.memory.fields.word_sums import WordSums
from askfirst.memory.inherited import Inherited
from askfirst.memory.judge import Judge, sieve_of
from askfirst.memory.trials import Trials


@dataclass(frozen=True)
class Sums:
    """The `centres` of the rows and of their `boilerplate`, whose sources are tasks with an empty label.

    Each source has the `marks` of its texts. `file` names where all this is stored, if it is.
    Where the answers are records, the labels are fields, and their values are in `words` and in `labelled`.
    """

    sets: bool
    centres: Centres
    boilerplate: Centres
    marks: dict[Source, Ints] = field(default_factory=dict)
    trials: Trials = field(default_factory=Trials)
    passages: float = 1.0
    inherited: Inherited | None = None
    words: WordSums | None = None
    labelled: dict[Source, "Sums"] = field(default_factory=dict)
    file: str | None = field(default=None, init=False)

    @classmethod
    def none(cls, sets: bool, encoder: Encoder) -> "Sums":
        return cls(sets, *[Centres.none(len(encoder.test_vector))] * 2)  # type: ignore[arg-type]

    @property
    def kind(self) -> AnswerKind:
        return "record" if self.words or self.labelled else "set" if self.sets else "text"

    @cached_property
    def judge(self) -> Judge:
        [classifier] = classifiers(self.centres, self.sets, [self.trials.tuning.freedom])
        return Judge(classifier, self.trials, sieve_of(self.centres, self.boilerplate), self.passages, self.inherited)

    @property
    def labels(self) -> list[str]:
        return self.centres.labels

    @property
    def all_marks(self) -> set[int]:
        return {mark for own in self.marks.values() for mark in own.tolist()}

    @property
    def skill(self) -> float:
        """The accuracy on left-out rows, on a scale from 0 for guessing to 1 for no error."""
        chance = 1 / len(self.labels)
        return (
            (self.trials.right / self.trials.answers - chance) / (1 - chance)
            if chance < 1 and self.trials.answers
            else 0
        )

    def relabelled(self, now: Callable[[Source], Source | None]) -> "Sums":
        """These with sources renamed, merged or dropped. The centres and marks of one that is dropped go."""
        if all(now(source) == source for source in self.centres.sources):
            return self
        marks, tasks = dict[Source, Ints](), {old[0]: new[0] for old in self.centres.sources if (new := now(old))}
        for source, own in self.marks.items():
            if new := now(source):
                marks[new] = numpy.union1d(marks.get(new, own), own)
        tasks[""] = ""  # the usual boilerplate is no task's
        boilerplate = self.boilerplate.relabelled(lambda old: (tasks[old[0]], "") if old[0] in tasks else None)
        inherited = self.inherited and self.inherited.relabelled(now)
        words = self.words and self.words.relabelled(now)
        labelled = {new: own for source, own in self.labelled.items() if (new := now(source))}
        rest = {
            "boilerplate": boilerplate,
            "marks": marks,
            "inherited": inherited,
            "words": words,
            "labelled": labelled,
        }
        return replace(self, centres=self.centres.relabelled(now), **rest)  # type: ignore[arg-type]

    def stored(self, file: str, judge: Judge) -> "Sums":
        """Note that these are in `file`, with a judge that need not be fitted again."""
        vars(self).update(file=file, judge=judge)
        return self
