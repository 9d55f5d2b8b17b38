"""What may be stored of a file that mixes questions: only what is said of too many texts to belong to any one."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from askfirst.tasks.example import Example

_COMMON_SHARE, _COMMON_CONTEXTS = 0.05, 8
_FEW_STRAYS = 0.1


def common_questions(examples: Sequence[Example]) -> dict[str, int]:
    """Each with its count, commonest first."""
    asked = Counter(example.question for example in examples)
    return {
        question: count
        for question, count in asked.most_common()
        if count >= _COMMON_SHARE * len(examples)
        and len({example.context for example in examples if example.question == question}) >= _COMMON_CONTEXTS
    }


def stray_answers(examples: Sequence[Example], stored: Collection[str]) -> set[str]:
    """Answers that are given only to rare questions, and for few texts. Without a `stored` question, none is."""
    if not stored:
        return set()
    inputs = defaultdict(set)
    usual = {example.answer for example in examples if example.question in stored}
    for example in examples:
        if example.answer not in usual:
            inputs[example.answer].add(example.context or example.question)
    return {answer for answer, texts in inputs.items() if len(texts) < _COMMON_CONTEXTS}


def without_few_strays(examples: Sequence[Example], stored: Collection[str]) -> Sequence[Example]:
    """The rows that say what kind of answers a file has. A few one-off rows do not; many do."""
    stray = stray_answers(examples, stored)
    usual = [example for example in examples if example.answer not in stray] if stray else examples
    return usual if len(usual) >= (1 - _FEW_STRAYS) * len(examples) else examples
