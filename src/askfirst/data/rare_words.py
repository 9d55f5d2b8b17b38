"""Keeping words that few texts have, which may be somebody's name or number, out of generated text."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import regex

from askfirst.data.example import Example
from askfirst.data.words import UNSPACED, WORD, fold, words

_FEWEST_TEXTS = 3
# Without spaces, a name is a rare run of common characters.
_PAIR = regex.compile(rf"(?:[[{UNSPACED}]&&\p{{L}}]\p{{M}}*){{2}}", regex.V1)


class RareWords:
    """The words that fewer than three of these examples' texts have, but for those of `stored` questions and labels.

    That includes the words that none has, since they may come from an earlier stage's rows.
    """

    def __init__(self, examples: Sequence[Example], stored: Iterable[str]) -> None:
        rows = defaultdict(list)
        for example in examples:
            # A passage with ten questions, or a ticket that was exported ten times, is one text.
            rows[" ".join(words(example.context or example.question))].append(example)
        self._texts: Counter[str] = Counter()
        for text, own in rows.items():
            said = {part for example in own for part in (example.question, *example.answers)}
            parts = (text, *said, *(example.context for example in own))
            self._texts.update({word for part in parts for word in (*words(part), *_pairs(part))})
        self._stored = {word for text in stored for word in (*words(text), *_pairs(text))}

    def found_in(self, text: str) -> bool:
        return self.removed_from(text) != text

    def places_in(self, text: str) -> set[int]:
        """The places of the characters of the text's rare words."""
        rare = [match.span() for match in WORD.finditer(text) if self._any_rare(words(match[0]))]
        rare += [one.span() for one in _PAIR.finditer(text, overlapped=True) if self._any_rare([fold(one[0])])]
        return {place for span in rare for place in range(*span)}

    def removed_from(self, text: str) -> str:
        gone = self.places_in(text)
        left = "".join(sign for place, sign in enumerate(text) if place not in gone)
        return "\n".join(" ".join(line.split()) for line in left.splitlines()).strip() if gone else text

    def _any_rare(self, folded: Iterable[str]) -> bool:
        return any(self._texts[word] < _FEWEST_TEXTS for word in folded if word not in self._stored)


def _pairs(text: str) -> list[str]:
    return list(map(fold, _PAIR.findall(text, overlapped=True)))
