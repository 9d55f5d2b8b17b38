"""One task's marked texts on their way into the sums of words."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy

from askfirst.data.kinds.fields import Field, Place
from askfirst.memory.arrays import Floats, Ints
from askfirst.memory.centres import Source
from askfirst.memory.encoder import Encoder
from askfirst.memory.fields.disguise import Marked
from askfirst.memory.fields.spans import BEGIN, END, INSIDE, ROLES, SINGLE
from askfirst.memory.fields.tagger import word_features
from askfirst.memory.fields.word_sums import MARGINS, Moment, WordSums
from askfirst.memory.judge import Judge
from askfirst.memory.passages import placed_passages

_RIDGE, _RIDGE_FOR_ROUNDING, _SAY_OF_UNMARKED = 0.35, 1e-7, 0.03
_FEWEST_TO_TRY, _ONE_IN, _MOST_TRIED = 20, 5, 300
_ROWS_AT_ONCE, _MOST_REMEMBERED = 512, 20_000


@dataclass
class WordLesson:
    """The `rows` of a `task`, and the `disguise` in which they are summed. Fields that no row marks may be `unmarked`.

    That is so if the rows are `alike` with the earlier ones, which then may not have marked the new fields either.
    """

    old: WordSums | None
    encoder: Encoder
    judge: Judge
    task: str
    forms: Mapping[str, Field]
    rows: Sequence[Marked]
    disguise: Callable[[Marked], Marked] | None
    alike: bool
    progress: Callable[[int, int], None]

    def __post_init__(self) -> None:
        self._marked = {place.field for row in self.rows for place in row.places}
        known = self.old.sources if self.old else []
        self._sources: list[Source] = list(dict.fromkeys([*known, *((self.task, one) for one in sorted(self._marked))]))
        self._seen: set[str] = set()
        self._done = 0

    def learned(self) -> tuple[WordSums, float | None]:
        """The sums with these rows, and their F1 on some of those before they were added."""
        step = max(_ONE_IN, len(self.rows) // _MOST_TRIED)
        tried = self.rows[::step] if len(self.rows) >= _FEWEST_TO_TRY else []
        moment, totals = self._summed([row for at, row in enumerate(self.rows) if at % step or not tried], None)
        earlier = _unpacked(self.old.moment.read(), len(moment)) if self.old else None
        if not tried:
            return self._solved(moment, totals, earlier), None
        trials, f1 = self._tried(self._solved(moment, totals, earlier), tried)
        new = self._solved(*self._summed(tried, (moment, totals)), earlier)
        return replace(new, trials=trials.trials, wholly_right=trials.wholly_right), f1

    def _summed(self, rows: Sequence[Marked], so_far: tuple[Floats, Floats] | None) -> tuple[Floats, Floats]:
        """The rows' second moment, as an upper triangle, and their totals."""
        from scipy.linalg.blas import ssyrk

        draws = _draws_for(len(self.rows)) if self.disguise else 1
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[start : start + _ROWS_AT_ONCE]
            counts = self._passages([self.disguise(row) if self.disguise else row for row in [*some] * draws], draws)
            passages = iter(counts)
            for words, features in word_features([one.text for one in counts], self.encoder):
                own = [next(passages) for _ in words]
                roots = numpy.sqrt([counts[one] / draws for one in own], dtype=numpy.float32).repeat(
                    list(map(len, words))
                )
                wanted = numpy.concatenate(list(map(self._roles, own, words))) * roots[:, None]
                features *= roots[:, None]
                width = features.shape[1]
                moment, totals = so_far or (numpy.zeros((width, width), numpy.float32, "F"), numpy.float32(0))
                so_far = ssyrk(1, features.T, 1, moment, overwrite_c=True), totals + features.T @ wanted
            self._done += len(some)
            self.progress(self._done, len(self.rows))
        assert so_far
        return so_far

    def _passages(self, rows: Sequence[Marked], draws: int) -> Counter[Marked]:
        """Each passage with its count. One that has no value counts once at most, so a footer costs little."""
        counts, runner = Counter[Marked](), self.encoder.runner
        for text, places in rows:
            for at, passage, _ in placed_passages(text, runner.tokenizer, runner.limit):
                inside = (one for one in places if one.start < at + len(passage) and one.end > at)
                marked = Marked(passage, tuple(Place(start - at, end - at, name) for start, end, name in inside))
                if marked.places or (passage not in self._seen and counts[marked] < draws):
                    counts[marked] += 1
        if len(self._seen) < _MOST_REMEMBERED:
            self._seen.update(one.text for one, count in counts.items() if not one.places and count == draws)
        return counts

    def _roles(self, passage: Marked, words: Ints) -> Floats:
        found = numpy.zeros((len(words), len(self._sources), len(ROLES)), numpy.float32)
        for start, end, name in passage.places:
            own = numpy.flatnonzero((words[:, 0] < end) & (words[:, 1] > start))
            roles = [SINGLE] if len(own) == 1 else [BEGIN, *[INSIDE] * (len(own) - 2), END][: len(own)]
            found[own, self._sources.index((self.task, name)), roles] = 1
        return found.reshape(len(words), -1)

    def _solved(self, moment: Floats, totals: Floats, earlier: Floats | None) -> WordSums:
        whole, totals = moment, totals.reshape(len(totals), -1, len(ROLES)).copy()
        if self.old and earlier is not None:
            whole, known = moment + earlier, len(self.old.sources)
            totals[:, :known] += self.old.totals
            names = {name for _, name in self.old.sources}
            # Rows that may lack a mark count as if they had what the other rows would give them.
            if self.alike and (gone := self._columns(names - self._marked)):
                totals[:, gone] += _times(moment, self.old.weights[:, gone])
            if self.alike and (late := self._columns(self._marked - names)):
                totals[:, late] += (1 - _SAY_OF_UNMARKED) * _times(
                    earlier, _ridge(moment + _SAY_OF_UNMARKED * earlier, totals[:, late])
                )
        packed = _packed(whole)
        new = {
            "sources": self._sources,
            "totals": totals,
            "weights": _ridge(whole, totals),
            "moment": Moment(lambda: packed),
        }
        return replace(self.old, **new) if self.old else WordSums(**new)  # type: ignore[arg-type]

    def _columns(self, names: Collection[str]) -> list[int]:
        return [column for column, (_, name) in enumerate(self._sources) if name in names]

    def _tried(self, sums: WordSums, rows: Sequence[Marked]) -> tuple[WordSums, float]:
        everything = sums.tagger(self.forms).found([row.text for row in rows], self.encoder, self.judge)
        trials, judged = sums.trials * 0.7, []
        for row, found in zip(rows, everything, strict=True):
            truth = {(name, row.text[start:end].lower()) for start, end, name in row.places}
            found = [one for one in found if one.field in self._marked or not self.alike]
            right = [(one.field, row.text[one.start : one.end].lower()) in truth for one in found]
            for one, is_right in zip(found, right, strict=True):
                trials[:, abs(MARGINS - one.margin).argmin()] += 1, is_right
            judged.append(([one.margin for one in found], sum(right), len(truth)))
        slope, bias = replace(sums, trials=trials).calibration
        whole = sum(len(margins) == right == wanted for margins, right, wanted in judged)
        foretold = sum(
            math.prod(1 / (1 + math.exp(-slope * one - bias)) for one in margins) for margins, _, _ in judged
        )
        wholly_right = 0.7 * sums.wholly_right[0] + whole, 0.7 * sums.wholly_right[1] + foretold
        f1 = (
            2
            * sum(right for _, right, _ in judged)
            / max(1, sum(len(margins) + wanted for margins, _, wanted in judged))
        )
        return replace(sums, trials=trials, wholly_right=wholly_right), f1


def _draws_for(rows: int) -> int:
    """Several disguises make up for some of what each loses, which matters most where rows are few."""
    return 1 if rows > 3000 else min(6, max(2, 600 // rows))


def _ridge(moment: Floats, totals: Floats) -> Floats:
    from scipy.linalg import cho_factor, cho_solve

    penalised = moment.copy("F")
    # The last feature is constant, so its square counts the words.
    penalised[numpy.diag_indices(len(moment))] += _RIDGE + _RIDGE_FOR_ROUNDING * moment[-1, -1]
    factor = cho_factor(penalised, overwrite_a=True, check_finite=False)
    found: Floats = cho_solve(factor, totals.reshape(len(totals), -1), check_finite=False).reshape(totals.shape)
    return found


def _times(moment: Floats, weights: Floats) -> Floats:
    from scipy.linalg.blas import ssymm

    found: Floats = ssymm(1, moment, weights.reshape(len(weights), -1)).reshape(weights.shape)
    return found


def _packed(moment: Floats) -> Floats:
    from scipy.linalg.lapack import strttp

    found: Floats = strttp(moment)[0]
    return found


def _unpacked(packed: Floats, width: int) -> Floats:
    from scipy.linalg.lapack import stpttr

    found: Floats = stpttr(width, packed)[0]
    return found
