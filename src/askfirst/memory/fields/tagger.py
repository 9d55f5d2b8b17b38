"""What finds the copied values of one question's texts."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy

from askfirst.memory.arrays import Floats, Ints
from askfirst.memory.fields.features import features_from, plain_features, words_of
from askfirst.memory.fields.spans import ROLES, best_spans
from askfirst.memory.judge import Judge
from askfirst.memory.passages import placed_passages
from askfirst.memory.remembering_encoder import RememberingEncoder

_PASSAGES_AT_ONCE, _PENALTY_OF_BOILERPLATE, _HOPELESS, _COST_OF_ANOTHER = 128, 0.4, 1.5, 0.1
# A field that the text as a whole is unlikely to have needs clearer words.
_WEIGHT_OF_THE_TEXT, _FLOOR = 0.02, -8.0
NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?", re.ASCII)


class Span(NamedTuple):
    """A value of a `field`: the text from `start` to before `end`. `confidence` is the probability that it is right."""

    field: str
    start: int
    end: int
    confidence: float


class Found(NamedTuple):
    """A span before calibration. Its `margin` is how much worse its passage reads without it."""

    margin: float
    field: str
    start: int
    end: int


def word_features(passages: Sequence[str], encoder: RememberingEncoder) -> Iterator[tuple[list[Ints], Floats]]:
    """For some passages at a time, each one's words, and the features of all those. Each passage has a word."""
    for start in range(0, len(passages), _PASSAGES_AT_ONCE):
        some = passages[start : start + _PASSAGES_AT_ONCE]
        words = list(map(words_of, some))
        rows = zip(some, words, encoder.states(some), strict=True)
        yield words, features_from(numpy.vstack([plain_features(text, own, *read) for text, own, read in rows]))


def _lines(passage: str, words: Ints) -> Ints:
    return numpy.searchsorted([found.start() for found in re.finditer("\n", passage)], words[:, 0])


@dataclass(frozen=True)
class Tagger:
    """The `weights` for each of the `fields` and each role, and the slope and bias of the `calibration`.

    For each field, `several` is the share of its rows with more than one value. Some have only `numbers`.
    """

    fields: list[str]
    weights: Floats
    calibration: tuple[float, float]
    several: dict[str, float]
    numbers: list[str]

    def spans(self, texts: Sequence[str], encoder: RememberingEncoder, judge: Judge) -> list[list[Span]]:
        slope, bias = self.calibration
        return [
            [Span(*place, 1 / (1 + math.exp(-slope * margin - bias))) for margin, *place in own]  # type: ignore[call-arg, arg-type]
            for own in self.found(texts, encoder, judge)
        ]

    def found(self, texts: Sequence[str], encoder: RememberingEncoder, judge: Judge) -> list[list[Found]]:
        """The values of each text, in its order. The `judge` knows boilerplate, and which fields a text has."""
        placed = [placed_passages(text, encoder.runner.tokenizer, encoder.runner.limit) for text in texts]
        among_others = list({passage: None for own in placed if len(own) > 1 for _, passage, _ in own})
        worth = judge.content(encoder.vectors(among_others)).tolist() if among_others else []
        # Where taught texts had several passages, a value may well stand in a signature.
        penalties = {
            one: -_PENALTY_OF_BOILERPLATE * own / judge.passages**6
            for one, own in zip(among_others, worth, strict=True)
        }
        wanted = {
            passage: None for own in placed for _, passage, _ in own if len(own) == 1 or penalties[passage] < _HOPELESS
        }
        scored = dict(zip(wanted, self._scored(list(wanted), encoder), strict=True))
        results = []
        for text, own, view in zip(texts, placed, judge.views(texts, encoder), strict=True):
            doubts = -_WEIGHT_OF_THE_TEXT * numpy.array(
                [view.log_probabilities.get(one, 0) for one in self.fields]
            ).clip(_FLOOR)
            found = [
                Found(
                    one.gain * weight,
                    self.fields[one.column],
                    at + int(words[one.first, 0]),
                    at + int(words[one.beyond - 1, 1]),
                )
                for at, passage, weight in own
                if passage in scored
                for words, scores in [scored[passage]]
                for one in best_spans(
                    scores, doubts + (penalties[passage] if len(own) > 1 else 0), _lines(passage, words)
                )
            ]
            results.append(self._kept(found, text))
        return results

    def _scored(self, passages: Sequence[str], encoder: RememberingEncoder) -> Iterator[tuple[Ints, Floats]]:
        for words, features in word_features(passages, encoder):
            scores = (features @ self.weights.reshape(len(self.weights), -1)).reshape(len(features), -1, len(ROLES))
            yield from zip(words, numpy.split(scores, numpy.cumsum(list(map(len, words)))[:-1]), strict=True)

    def _kept(self, found: list[Found], text: str) -> list[Found]:
        """The best value of each field, and as many others as are sure enough for how often it has several."""
        kept: dict[str, dict[str, Found]] = {}
        for one in sorted(found, reverse=True):
            value, several, own = text[one.start : one.end], self.several.get(one.field), kept.setdefault(one.field, {})
            is_wanted = not own or (several and one.margin > -_COST_OF_ANOTHER * math.log(several))
            if is_wanted and (one.field not in self.numbers or NUMBER.fullmatch(value)):
                own.setdefault(value.lower(), one)
        return sorted((one for own in kept.values() for one in own.values()), key=lambda one: one.start)
