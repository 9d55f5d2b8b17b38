"""Keeping words that few texts have, which may be somebody's name or number, out of generated text."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from askfirst.data.example import Example
from askfirst.data.words import WORD, words

_FEWEST_TEXTS = 3


class RareWords:
    """The words that only one or two of these examples' texts have, but for those of `stored` questions and labels.

    A word that none has may come from an earlier stage's rows. It is rare if it has a digit or a capital, or in any
    form if those rows were of the same task, which then is `extended`.
    """

    def __init__(self, examples: Sequence[Example], stored: Iterable[str], *, extended: bool) -> None:
        rows = defaultdict(list)
        for example in examples:
            # A passage with ten questions, or a ticket that was exported ten times, is one text.
            rows[" ".join(words(example.context or example.question))].append(example)
        self._texts: Counter[str] = Counter()
        for text, own in rows.items():
            said = {part for example in own for part in (example.question, *example.answers)}
            self._texts.update({*text.split(), *(word for part in said for word in words(part))})
        self._stored, self._extended = {word for text in stored for word in words(text)}, extended

    def found_in(self, text: str) -> bool:
        return any(map(self._is_rare, WORD.findall(text)))

    def removed_from(self, text: str) -> str:
        left = WORD.sub(lambda match: "" if self._is_rare(match[0]) else match[0], text)
        return text if left == text else "\n".join(" ".join(line.split()) for line in left.splitlines()).strip()

    def _is_rare(self, spelling: str) -> bool:
        plain = spelling.isalpha() and spelling == spelling.lower() and not self._extended
        counts = (self._texts[word] for word in words(spelling) if word not in self._stored)
        return any(count < _FEWEST_TEXTS and (count or not plain) for count in counts)
