"""Replacing the words that may be somebody's name or number, before the encoder sees them.

Sums of word vectors give their words back, so a rare word never enters them. Each of its tokens is replaced by another
of its family, drawn evenly, which shows the family and nothing more.
"""

import random
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy
import regex

from askfirst.data import Example
from askfirst.data.kinds.fields import Place
from askfirst.data.rare_words import RareWords
from askfirst.data.words import WORD, fold
from askfirst.memory.encoder import Encoder

_RUN, _LONG_NUMBER = regex.compile(r"\p{N}+|\P{N}+"), regex.compile(r"\p{N}{3}")


class Marked(NamedTuple):
    """A text with the places of its values."""

    text: str
    places: tuple[Place, ...]


class Disguise:
    """Disguises the rare words of these `examples` that are in a value or have a capital, and long numbers."""

    def __init__(self, examples: Sequence[Example], encoder: Encoder, rng: random.Random) -> None:
        self._rare, self._tokenizer, self._rng = RareWords(examples, ()), encoder.runner.tokenizer, rng
        families = encoder.runner.families
        self._members = cache(lambda family: numpy.flatnonzero(families == family).tolist())
        self._families = families.tolist()

    def __call__(self, row: Marked) -> Marked:
        text, rare = row.text, self._rare.places_in(row.text)
        in_values = {fold(word) for start, end, _ in row.places for word in WORD.findall(text[start:end])}
        pieces, moved, done, length = [], {}, 0, 0
        edges = sorted({edge for start, end, _ in row.places for edge in (start, end)})
        changes = [
            (word.start() + run.start(), word.start() + run.end())
            for word in WORD.finditer(text)
            if word.start() in rare or _LONG_NUMBER.search(word[0])
            for run in _RUN.finditer(word[0])
            if not word[0].isalpha() or not word[0].islower() or fold(word[0]) in in_values
        ]
        for start, end in sorted([*changes, *((edge, edge) for edge in edges)]):
            pieces.append(text[done:start] + (self._other(text[start:end]) if start < end else ""))
            done, length = max(done, end), length + len(pieces[-1])
            moved[end] = length
        places = (Place(moved[start], moved[end], field) for start, end, field in row.places)
        return Marked("".join(pieces) + text[done:], tuple(places))

    def outline(self, row: Marked) -> str:
        """The text with only the field and the families of each value, so that a mark of it confirms no guess."""

        def families(run: str) -> str:
            tokens = self._tokenizer.encode(run, add_special_tokens=False).ids if run[0].isalpha() else []
            return " ".join(str(self._families[token]) for token in tokens) or str(len(run))

        text = row.text
        for start, end, field in reversed(row.places):
            runs = (run for word in WORD.findall(text[start:end]) for run in _RUN.findall(word))
            text = f"{text[:start]} {field} {' '.join(map(families, runs))} {text[end:]}"
        return text

    def _other(self, run: str) -> str:
        if not run[0].isalpha():
            return str(self._rng.randrange(10 ** min(len(run) - 1, 20), 10 ** min(len(run), 21)))
        tokens = self._tokenizer.encode(run, add_special_tokens=False).ids
        others = [self._relative(token) for token in tokens if self._families[token] >= 0]
        other = self._tokenizer.decode([token for token in others if token is not None]).strip() or "x"
        return other.upper() if run.isupper() and len(run) > 1 else other.capitalize() if run[0].isupper() else other

    def _relative(self, token: int) -> int | None:
        others = [one for one in self._members(self._families[token]) if one != token]
        return self._rng.choice(others) if others else None
