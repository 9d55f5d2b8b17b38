"""What may be stored of a file that mixes questions: only what is said of too many texts to belong to any one."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from askfirst.tasks.example import Example

_COMMON_SHARE, _COMMON_CONTEXTS = 0.05, 8
_FEW_STRAYS = 0.1


class Telling(NamedTuple):
    """`rows` say what kind of answers a file has. A few with `stray` answers do not and are left out; many do."""

    rows: Sequence[Example]
    stray: set[str]


def common_questions(examples: Sequence[Example]) -> dict[str, int]:
    """Each with its count, commonest first."""
    asked = Counter(example.question for example in examples)
    return {
        question: count
        for question, count in asked.most_common()
        if count >= _COMMON_SHARE * len(examples)
        and len({example.context for example in examples if example.question == question}) >= _COMMON_CONTEXTS
    }


def set_strays_aside(examples: Sequence[Example], stored: Collection[str], known: Collection[str] = ()) -> Telling:
    """A stray answer is not `known`, and is given only to rare questions and for few texts.

    Without a `stored` question, none is.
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
