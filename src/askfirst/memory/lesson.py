"""One task's new rows on their way into a question's sums."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

import numpy

from askfirst.memory.arrays import Floats, places_of
from askfirst.memory.centres import Centres, Source
from askfirst.memory.classifier import classifiers
from askfirst.memory.encoder import Encoder
from askfirst.memory.judge import Judge, sieve_of
from askfirst.memory.marks import mark_of
from askfirst.memory.passages import Message
from askfirst.memory.reading import Passages, boilerplate_in, divided, usual_boilerplate
from askfirst.memory.sums import Sums
from askfirst.memory.trials import CLOSENESSES, DISTANCES, FREEDOMS, Trials, briers, calibrated

_AT_ONCE, _FOLDS, _MOST_LEFT_OUT, _MOST_BOILERPLATE = 1024, 5, 1500, 2000
_WORTH_OF_BOILERPLATE, _MOST_CORRECTIONS = -20.0, 500


class Taught(NamedTuple):
    """A text, the `key` by which it is known again, and its one label or its set. A `variant` tells two such apart."""

    text: str
    key: str
    labels: tuple[str, ...]
    variant: str = ""


@dataclass
class Lesson:
    """The `rows` of a `task`, of which those at the places in `corrections` each get a centre of their own."""

    sums: Sums
    encoder: Encoder
    task: str
    rows: Sequence[Taught]
    corrections: set[int]
    exact: bool
    progress: Callable[[int, int], None]

    @cached_property
    def centres(self) -> Centres:
        return self._centres_of(range(len(self.rows)))

    def learned(self) -> tuple[Sums, float | None]:
        """The sums with these rows, and how many of those it gets right without having seen them, as a share."""
        old, centres = self.sums, self.sums.centres.joined(self.centres)
        # Earlier trials were of smaller sums, and count for less the more these have grown.
        earlier = 1 - len(self.rows) / float(centres.rows.sum())
        passages = earlier * old.passages + (1 - earlier) * self._passages_of_content
        new = replace(old, centres=centres.compacted(), boilerplate=self._with_boilerplate(), passages=passages)
        trials, right = self._tried(new, old.trials.faded(earlier))
        marks: dict[Source, list[int]] = {}
        for row, sources in zip(self.rows, self._sources, strict=True):
            for source in sources:
                marks.setdefault(source, []).append(mark_of(row.key))
        joined = {one: numpy.union1d(old.marks.get(one, own), own).astype(numpy.int32) for one, own in marks.items()}
        return replace(new, marks=old.marks | joined, trials=trials), right

    @cached_property
    def _sources(self) -> list[list[Source]]:
        return [[(self.task, label) for label in row.labels] for row in self.rows]

    @cached_property
    def _turns(self) -> list[list[Message]]:
        return divided([row.text for row in self.rows], self.encoder)

    @cached_property
    def _boilerplate(self) -> set[str]:
        return boilerplate_in(self._turns, [row.labels for row in self.rows])

    @property
    def _passages_of_content(self) -> float:
        return float(numpy.mean([len(set(own[0].passages) - self._boilerplate) or 1 for own in self._turns]))

    @cached_property
    def _vectors(self) -> Floats:
        found = numpy.empty((len(self.rows), len(self.encoder.test_vector)), numpy.float32)
        for start in range(0, len(found), _AT_ONCE):
            some = Passages.of(self._turns[start : start + _AT_ONCE], self.encoder)
            worth = _WORTH_OF_BOILERPLATE * numpy.array([text in self._boilerplate for text in some.texts])
            worth += self.sums.judge.content(some.vectors) if self.sums.boilerplate else 0
            found[start : start + _AT_ONCE] = some.pooled(worth)
            self.progress(min(start + _AT_ONCE, len(found)), len(found))
        return found

    @cached_property
    def _rng(self) -> numpy.random.Generator | None:
        """Whoever could draw the noise again could take it off, so its seed is the texts, which are not kept."""
        seed = sha256("\n".join(["noise", *(f"{row.text}{row.labels}" for row in self.rows)]).encode()).digest()
        return None if self.exact else numpy.random.default_rng(int.from_bytes(seed))

    def _centres_of(self, places: Sequence[int]) -> Centres:
        apart = {new for new, place in enumerate(places) if place in self.corrections}
        return self.sums.centres.summary(
            self._vectors[list(places)], [self._sources[at] for at in places], self._rng, apart
        )

    def _with_boilerplate(self) -> Centres:
        known, own = self.sums.boilerplate, sorted(self._boilerplate)
        for task, texts in (("", () if known else usual_boilerplate()), (self.task, own)):
            if texts:
                vectors = self.encoder.vectors(texts[:: len(texts) // _MOST_BOILERPLATE + 1])
                new = known.summary(vectors, [[(task, "")]] * len(vectors), self._rng if task else None)
                known = known.joined(new).compacted()
        return known

    def _folds(self) -> list[list[int]]:
        """Places of rows to leave out together. Copies of a text stay together, and none was learned before."""
        learned = {mark for own in self.sums.marks.values() for mark in own.tolist()}
        fresh = [own for key, own in places_of(row.key for row in self.rows).items() if mark_of(key) not in learned]
        # Corrections are the hardest rows, and no sample of what will be asked.
        fresh = sorted(
            fresh * (not self.corrections), key=lambda own: (self.rows[own[0]].labels, mark_of(self.rows[own[0]].key))
        )
        count = max(_FOLDS, len(fresh) // _MOST_LEFT_OUT)
        folds = [[place for own in fresh[start::count] for place in own] for start in range(count)]
        return list(filter(None, folds))[: -(-_MOST_LEFT_OUT * count // max(len(fresh), 1))]

    def _tried(self, new: Sums, trials: Trials) -> tuple[Trials, float | None]:
        sieve, tried, folds = sieve_of(new.centres, new.boilerplate), [], self._folds()
        doubt = 1 / (trials.answers + sum(map(len, folds)) + 2)
        for fold in folds:
            others = sorted({*range(len(self.rows))}.difference(fold))
            centres = self.sums.centres.joined(self._centres_of(others)) if others else self.sums.centres
            known = set(centres.labels)
            if not (fold := [place for place in fold if known.intersection(self.rows[place].labels)]):
                continue
            judges = [Judge(one, trials, sieve, new.passages, None) for one in classifiers(centres, new.sets, FREEDOMS)]
            first = judges[0].classifier
            truth = numpy.array([numpy.isin(first.labels, self.rows[place].labels) for place in fold])
            vectors = numpy.concatenate(
                [self._as_asked(fold[at : at + 256], judges[0]) for at in range(0, len(fold), 256)]
            )
            nearest = first.nearest(first.distances(vectors))
            trials.distances += numpy.bincount(DISTANCES.searchsorted(nearest.min(1)), minlength=len(DISTANCES) + 1)
            if len(first.labels) > 1:
                scores = [[judge.scores(vectors, nearest, one) for one in CLOSENESSES] for judge in judges]
                trials.briers += [[briers(one, truth, judges[0].base, doubt) for one in own] for own in scores]
                tried.append((judges[0], vectors, scores, truth))
        right = answers = 0.0
        freedom, closeness, _ = trials.best
        for judge, vectors, scores, truth in tried:
            found = calibrated(scores[freedom][closeness], trials.tuning.temperature, judge.base)
            given = judge.chosen(new.inherited.revised(vectors, found, judge.classifier) if new.inherited else found)
            right, answers = right + (given & truth).sum(), answers + (given.sum() + truth.sum()) / 2
        trials = replace(trials, right=float(trials.right + right), answers=float(trials.answers + answers))
        return trials, float(right / answers) if answers else None

    def _as_asked(self, places: Sequence[int], judge: Judge) -> Floats:
        """The vectors that rows would get as questions. Their own were made with the help of their labels."""
        turns = [self._turns[place] for place in places]
        if all(len(own) == len(own[0].passages) == 1 for own in turns):
            return self._vectors[list(places)]
        return judge.read(Passages.of(turns, self.encoder))


def lesson_of(
    sums: Sums,
    encoder: Encoder,
    task: str,
    given: Iterable[Taught],
    exact: bool,
    progress: Callable[[int, int], None] = lambda done, total: None,
    find_corrections: bool = True,
) -> Lesson:
    """What the rows have to teach: each once, and none that was learned before unless as a correction."""
    rows = sorted({row[1:]: row for row in given if row.labels}.values())
    marks = {source[1]: set(own.tolist()) for source, own in sums.marks.items() if source[0] == task}
    corrections = _corrections(sums, encoder, rows) if find_corrections else set()
    rows = [
        row
        for row in rows
        if row in corrections or any(mark_of(row.key) not in marks.get(one, ()) for one in row.labels)
    ]
    return Lesson(sums, encoder, task, rows, {at for at, row in enumerate(rows) if row in corrections}, exact, progress)


def _corrections(sums: Sums, encoder: Encoder, rows: Sequence[Taught]) -> set[Taught]:
    """The rows that the memory answers otherwise, if those are most of a small file's rows with known labels."""
    if not sums.centres or len(rows) > _MOST_CORRECTIONS:
        return set()
    labels = set(sums.labels)
    known = [row for row in rows if labels.issuperset(row.labels)]
    views = sums.judge.views([row.text for row in known], encoder)
    wrong = {row for row, view in zip(known, views, strict=True) if view.labels != row.labels}
    return wrong if len(wrong) > len(known) * (1 + sums.trials.error_rate) / 2 else set()
