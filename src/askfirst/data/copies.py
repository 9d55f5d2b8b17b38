"""Finding generated inputs that repeat a training input."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from rapidfuzz.distance import LCSseq

from askfirst.data.example import Example
from askfirst.data.words import words

_NEARLY = 0.8
_RECITED_WORDS = 12
_SHORTEST_TO_RECOGNISE = 4
# Only a tiny vocabulary leaves more rows than this to compare in full; those sharing the most words go first.
_MAX_COMPARED = 200


def copy_check(examples: Sequence[Example], stored: Collection[str]) -> Callable[[Example], bool]:
    """A test of whether an example copies one of these.

    Where some questions are `stored`, a text is a copy under any question, and so is a rare question alone.
    """
    if not stored:
        return CopyIndex(examples).copies
    texts = CopyIndex(_bare(example.context) for example in examples if example.context)
    rare = CopyIndex(_bare(example.question) for example in examples if example.question not in stored)
    return lambda one: texts.copies(one) or (one.question not in stored and rare.copies(_bare(one.question)))


def _bare(text: str) -> Example:
    return Example("", text, ())


def _passage_hashes(text: list[str]) -> Iterator[int]:
    """A hash of each run of words that is long enough to count as recited."""
    return map(hash, zip(*(text[start:] for start in range(_RECITED_WORDS)), strict=False))


class CopyIndex:
    """Training inputs, indexed to find copies of them. Case and punctuation do not count.

    An input is a copy if four fifths of its words match a training input's in order, or if it holds a whole one of
    four words or more, or an unbroken passage of twelve words from one.
    """

    def __init__(self, examples: Iterable[Example]) -> None:
        import numpy as np

        examples = list(examples)
        self._free_questions = len({example.question for example in examples}) > 1
        self._exact = dict.fromkeys(" ".join(self._words(example)) for example in examples)
        self._inputs = list(self._exact)
        self._lengths = array("q")
        self._rows_with: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))
        passages = array("q")
        for row, text in enumerate(self._inputs):
            self._lengths.append(len(found := text.split()))
            passages.extend(_passage_hashes(found))
            for word in set(found):
                self._rows_with[word].append(row)
        self._passages = np.asarray(passages)
        self._passages.sort()

    def copies(self, example: Example) -> bool:
        query = self._words(example)
        whole = " ".join(query) in self._exact or self._holds_one(query)
        return whole or self._recites(query) or self._nearly_repeats(query)

    def _words(self, example: Example) -> list[str]:
        return words(f"{example.question} {example.context}" if self._free_questions else example.context)

    def _recites(self, query: list[str]) -> bool:
        import numpy as np

        hashes = np.fromiter(_passage_hashes(query), np.int64)
        return bool((self._passages.searchsorted(hashes, "left") < self._passages.searchsorted(hashes, "right")).any())

    def _holds_one(self, query: list[str]) -> bool:
        """Whether the query holds a whole input that is too short to count as a recited passage."""
        sizes = range(_SHORTEST_TO_RECOGNISE, _RECITED_WORDS)
        return any(" ".join(query[at : at + n]) in self._exact for n in sizes for at in range(len(query) - n + 1))

    def _nearly_repeats(self, query: list[str]) -> bool:
        import numpy as np

        if not query or not self._inputs:
            return False
        # The words that a row shares with the query bound its similarity, which rules out all but a few rows.
        shared = np.zeros(len(self._inputs), dtype=np.int32)
        for word, count in Counter(query).items():
            shared[np.asarray(self._rows_with.get(word, ()), dtype=np.int64)] += count
        candidates = np.flatnonzero(shared >= _NEARLY * np.maximum(np.asarray(self._lengths), len(query)) - 1e-9)
        likeliest = candidates[np.argsort(-shared[candidates], kind="stable")[:_MAX_COMPARED]]
        others = (self._inputs[row].split() for row in likeliest)
        return any(LCSseq.similarity(query, other) / max(len(query), len(other)) >= _NEARLY for other in others)
