"""Which questions and answers of a mixed file are common enough to store without giving a row away."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from askfirst.data.example import Example

_COMMON_SHARE, _COMMON_CONTEXTS = 0.05, 8
_FEW_STRAYS = 0.1


class Telling(NamedTuple):
    """The rows that show whether a file's answers are labels, and the `stray` answers that never are."""

    rows: Sequence[Example]
    stray: set[str]


def common_questions(examples: Sequence[Example]) -> dict[str, int]:
    """The questions that are asked of many texts, each with its count, commonest first."""
    asked = Counter(example.question for example in examples)
    return {
        question: count
        for question, count in asked.most_common()
        if count >= _COMMON_SHARE * len(examples)
        and len({example.context for example in examples if example.question == question}) >= _COMMON_CONTEXTS
    }


def set_strays_aside(examples: Sequence[Example], stored: Collection[str], known: Collection[str] = ()) -> Telling:
    """Leave out the rows with stray answers, unless they are more than a tenth of the file.

    An answer is a stray if it is not `known`, no `stored` question has it, and few texts do.
    """
    if not stored:
        return Telling(examples, set())
    inputs = defaultdict(set)
    usual = {*known, *(example.answer for example in examples if example.question in stored)}
    for example in examples:
        if example.answer not in usual:
            inputs[example.answer].add(example.context or example.question)
    stray = {answer for answer, texts in inputs.items() if len(texts) < _COMMON_CONTEXTS}
    rest = [example for example in examples if example.answer not in stray]
    return Telling(rest if len(rest) >= (1 - _FEW_STRAYS) * len(examples) else examples, stray)
