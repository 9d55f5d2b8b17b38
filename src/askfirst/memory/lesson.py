"""One task's new rows on their way into a question's sums."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple

import numpy

from askfirst.basics.sampling import some_of
from askfirst.memory.arrays import Flags, Floats, places_of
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
_ODDS_AGAINST_A_SUSPECT, _SURE_OF_ANOTHER = math.log(10), math.log(0.5)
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
    picked: bool = False
    """Whether the rows were picked for being hard, and so are no sample of what will be asked."""
    from_review: bool = False
    """Whether they come from a review sheet, which holds the very rows that the memory doubts."""
    suspected: float = field(default=0.0, init=False)
    """The share of the rows whose label is probably wrong, once they are `learned`."""

    @cached_property
    def centres(self) -> Centres:
        return self.centres_of(range(len(self.rows)))

    def context(self) -> Sums:
        """The sums with what these rows show of boilerplate and of the length of texts, but without their centres."""
        earlier = self._share_of_earlier
        passages = earlier * self.sums.passages + (1 - earlier) * self._passages_of_content
        return replace(self.sums, boilerplate=self._with_boilerplate(), passages=passages)

    @property
    def _share_of_earlier(self) -> float:
        return 1 - len(self.rows) / float(self.sums.centres.rows.sum() + len(self.rows))

    def learned(self) -> tuple[Sums, float | None]:
        """The sums with these rows, and how many of those it gets right without having seen them, as a share."""
        new = replace(self.context(), centres=self.sums.centres.joined(self.centres).compacted())
        # Trials count for less the more the sums have grown since, but only new trials can take their place.
        trials, right = self._tried(new, self.sums.trials.faded(self._share_of_earlier if self._folds else 1))
        old = self.sums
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

    def centres_of(self, places: Sequence[int]) -> Centres:
        apart = {new for new, place in enumerate(places) if place in self.corrections}
        return self.sums.centres.summary(
            self._vectors[list(places)], [self._sources[at] for at in places], self._rng, apart
        )

    def _with_boilerplate(self) -> Centres:
        known, own = self.sums.boilerplate, sorted(self._boilerplate)
        for task, texts in (("", () if known else usual_boilerplate()), (self.task, own)):
            if texts:
                vectors = self.encoder.vectors(some_of(texts, _MOST_BOILERPLATE))
                new = known.summary(vectors, [[(task, "")]] * len(vectors), self._rng if task else None)
                known = known.joined(new).compacted()
        return known

    @cached_property
    def _folds(self) -> list[list[int]]:
        """Places of rows to leave out together. Copies of a text stay together, and none was learned before."""
        if self.picked or self.may_repeat:
            return []
        learned = self.sums.all_marks
        fresh = [own for key, own in places_of(row.key for row in self.rows).items() if mark_of(key) not in learned]
        fresh.sort(key=lambda own: (self.rows[own[0]].labels, mark_of(self.rows[own[0]].key)))
        count = max(_FOLDS, len(fresh) // _MOST_LEFT_OUT)
        needed = math.ceil(count * _MOST_LEFT_OUT / max(len(fresh), _MOST_LEFT_OUT))
        return [[place for own in fresh[start::count] for place in own] for start in range(min(needed, len(fresh)))]

    @property
    def may_repeat(self) -> bool:
        """Whether the task's earlier rows are all from format 2, which kept no marks to know them again by."""
        old = self.sums.inherited.sources if self.sums.inherited else ()
        return any(task == self.task for task, _ in old) and all(task != self.task for task, _ in self.sums.marks)

    def _tried(self, new: Sums, trials: Trials) -> tuple[Trials, float | None]:
        """The `trials` with those of these rows, and the share of them that is right under the best tuning."""
        tried, right, answers = list(self._try_folds(new, trials)), 0.0, 0.0
        freedom, closeness, _ = trials.best
        for judge, vectors, scores, truth in tried:
            found = calibrated(scores[freedom][closeness], trials.tuning.temperature, judge.base)
            given = judge.chosen(new.inherited.revised(vectors, found, judge.classifier) if new.inherited else found)
            suspects = is_suspect(numpy.where(truth, found, -numpy.inf).max(1), found.max(1))
            self.suspected += float(suspects.sum()) / sum(len(one[1]) for one in tried)
            right, answers = right + (given & truth).sum(), answers + (given.sum() + truth.sum()) / 2
        trials = replace(trials, right=float(trials.right + right), answers=float(trials.answers + answers))
        return trials, float(right / answers) if answers else None

    def _try_folds(self, new: Sums, trials: Trials) -> Iterator[tuple[Judge, Floats, list[list[Floats]], Flags]]:
        """Add each fold to the `trials`, and give its judge, its vectors, their scores by tuning, and their labels."""
        sieve = sieve_of(new.centres, new.boilerplate)
        doubt = 1 / (trials.answers + sum(map(len, self._folds)) + 2)
        for fold in self._folds:
            others = sorted({*range(len(self.rows))}.difference(fold))
            centres = self.sums.centres.joined(self.centres_of(others)) if others else self.sums.centres
            known = set(centres.labels)
            if not (fold := [place for place in fold if known.intersection(self.rows[place].labels)]):
                continue
            judges = [Judge(one, trials, sieve, new.passages, None) for one in classifiers(centres, new.sets, FREEDOMS)]
            first = judges[0].classifier
            truth = numpy.array([[label in self.rows[place].labels for label in first.labels] for place in fold])
            vectors = self.as_asked(fold, judges[0])
            nearest = first.nearest(first.distances(vectors))
            trials.distances += numpy.bincount(DISTANCES.searchsorted(nearest.min(1)), minlength=len(DISTANCES) + 1)
            if len(first.labels) > 1:
                scores = [[judge.scores(vectors, nearest, one) for one in CLOSENESSES] for judge in judges]
                trials.briers += [[briers(one, truth, judges[0].base, doubt) for one in own] for own in scores]
                yield judges[0], vectors, scores, truth

    def as_asked(self, places: Sequence[int], judge: Judge) -> Floats:
        """The vectors that rows would get as questions. Their own were made with the help of their labels."""
        vectors = self._vectors[list(places)]
        long = [
            at for at, place in enumerate(places) if not len(own := self._turns[place]) == len(own[0].passages) == 1
        ]
        for start in range(0, len(long), _AT_ONCE // 4):
            some = long[start : start + _AT_ONCE // 4]
            vectors[some] = judge.read(Passages.of([self._turns[places[at]] for at in some], self.encoder))
        return vectors


def is_suspect(given: Any, best: Any) -> Any:
    """Whether a label is probably wrong, going by its log-probability and that of the likeliest one."""
    return (best - given > _ODDS_AGAINST_A_SUSPECT) & (best > _SURE_OF_ANOTHER)


def lesson_of(
    sums: Sums,
    encoder: Encoder,
    task: str,
    given: Iterable[Taught],
    exact: bool,
    progress: Callable[[int, int], None] = lambda done, total: None,
    find_corrections: bool = True,
    picked: bool = False,
) -> Lesson:
    """What the rows have to teach: each once, and none that was learned before unless as a correction."""
    rows = sorted({row[1:]: row for row in given if row.labels}.values())
    marks = {source[1]: set(own.tolist()) for source, own in sums.marks.items() if source[0] == task}
    # A picked row that comes back unchanged was not confirmed, and the others are hard but are no corrections.
    corrections = _corrections(sums, encoder, rows) if find_corrections and not picked else set()
    rows = [
        row
        for row in rows
        if row in corrections or any(mark_of(row.key) not in marks.get(one, ()) for one in row.labels)
    ]
    return Lesson(
        sums,
        encoder,
        task,
        rows,
        {at for at, row in enumerate(rows) if row in corrections},
        exact,
        progress,
        picked or bool(corrections),
        picked,
    )


def _corrections(sums: Sums, encoder: Encoder, rows: Sequence[Taught]) -> set[Taught]:
    """The rows that the memory answers otherwise, if those are most of a small file's rows with known labels."""
    if not sums.centres or len(rows) > _MOST_CORRECTIONS:
        return set()
    labels = set(sums.labels)
    known = [row for row in rows if labels.issuperset(row.labels)]
    views = sums.judge.views([row.text for row in known], encoder)
    wrong = {row for row, view in zip(known, views, strict=True) if view.labels != row.labels}
    return wrong if len(wrong) > len(known) * (1 + sums.trials.error_rate) / 2 else set()
