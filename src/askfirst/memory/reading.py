"""From a text's passages to its one vector, in which greetings, footers and the like count for little."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy

from askfirst.data.words import words
from askfirst.memory.arrays import Floats, log_softmax, unit
from askfirst.memory.grouping import LEAST_ROWS
from askfirst.memory.passages import Message, turns_of
from askfirst.memory.remembering_encoder import RememberingEncoder

_TELLING = 0.5


@dataclass(frozen=True)
class Passages:
    """The passages of some texts, one after another, with their `vectors`."""

    turns: Sequence[list[Message]]
    texts: list[str]
    vectors: Floats

    @classmethod
    def of(cls, turns: Sequence[list[Message]], encoder: RememberingEncoder) -> "Passages":
        texts = [passage for own in turns for turn in own for passage in turn.passages]
        return cls(turns, texts, encoder.vectors(texts))

    @property
    def are_whole(self) -> bool:
        return len(self.texts) == len(self.turns)

    def pooled(self, worth: Floats) -> Floats:
        """A vector for each text. A passage counts by the root of its length, times the exponential of its `worth`."""
        if self.are_whole:
            return self.vectors
        worth, end = worth + numpy.log([len(text) + 1 for text in self.texts]) / 2, 0
        found = numpy.zeros((len(self.turns), self.vectors.shape[1]), numpy.float32)
        for place, own in enumerate(self.turns):
            for turn in own:
                some = slice(end, end := end + len(turn.passages))
                found[place] += turn.weight * unit(numpy.exp(log_softmax(worth[some])) @ self.vectors[some])
        return unit(found)


def divided(texts: Sequence[str], encoder: RememberingEncoder) -> list[list[Message]]:
    return [turns_of(text, encoder.runner.tokenizer, encoder.runner.limit) for text in texts]


def usual_boilerplate() -> list[str]:
    """Greetings, disclaimers and the like, for a memory whose own texts have yet to show any."""
    return Path(__file__).with_name("usual_boilerplate.txt").read_text("utf-8").splitlines()


def boilerplate_in(turns: Sequence[list[Message]], answers: Sequence[Hashable]) -> set[str]:
    """The passages that recur, but for their numbers, in longer texts whose answers they do not foretell."""
    found, spellings = defaultdict[str, Counter[Hashable]](Counter), defaultdict[str, set[str]](set)
    for own, answer in zip(turns, answers, strict=True):
        for passage in {passage for turn in own if len(turn.passages) > 1 for passage in turn.passages}:
            key = " ".join(word for word in words(passage) if word.isalpha())
            found[key][answer] += 1
            spellings[key].add(passage)
    usual = Counter(answers)

    def tells_nothing(counts: Counter[Hashable]) -> bool:
        [(answer, count)] = counts.most_common(1)
        chance = usual[answer] / len(answers)
        return len(counts) > 1 and count / counts.total() - chance < _TELLING * (1 - chance)

    plain = (key for key, counts in found.items() if counts.total() >= LEAST_ROWS and tells_nothing(counts))
    return {passage for key in plain for passage in spellings[key]}
