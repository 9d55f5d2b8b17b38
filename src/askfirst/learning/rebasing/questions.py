"""Questions that fit the texts that a model wrote.

A real question usually names something in its text. A small model that writes the question first seldom takes it up in
the text, and a new base that saw only such pairs would never learn to look for what is asked.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice

from askfirst.data import Example
from askfirst.lm.engine.likelihood import likeliest
from askfirst.lm.engine.sequences import TokenProbabilities, Tokens
from askfirst.lm.language_model import LanguageModel

QUESTIONS_FOR_A_TEXT = 2
# A question's subject is the place where its usual tokens count for least. Other subjects are sought among more.
_USUAL_TOKENS, _CANDIDATE_TOKENS, _QUESTIONS_AT_ONCE = 10, 2000, 128
# A word that more than this share of the examples have, such as "the", is no subject.
_MOST_COMMON = 0.1
# So that a text with "formed" can be asked about "form".
_LONGEST_ENDING, _SHORTEST_STEM = 2, 3
_WORD = re.compile(r"\w+")


def fitted_questions(model: LanguageModel, task: str, examples: Sequence[Example]) -> list[Example]:
    """Each text again, under questions that have one of its words in the place of their own subject.

    The words chosen are those that the model most expects there, for how common they are in the examples.
    """
    layout, word_of = model.layout, cache(lambda token: model.layout.text((token,)))
    common = Counter(word for example in examples for word in _words(f"{example.question} {example.context}"))
    everywhere = {word for word, count in common.items() if count > 1 + len(examples) * _MOST_COMMON}
    fitted = list[Example]()
    for example, before, shares, after in _subjects(model, task, [one for one in examples if one.context]):
        own = _words(example.context) - _words(example.question) - everywhere
        ranked = sorted((-share / common[word_of(token)], token) for token, share in shares if word_of(token) in own)
        swapped = ((word_of(token), layout.text((*before, token, *after))) for _, token in ranked)
        # A token may be only a piece of a word, or run into its neighbour.
        whole = (Example(asked, example.context, ("",)) for word, asked in swapped if word in _WORD.findall(asked))
        fitted += islice(whole, QUESTIONS_FOR_A_TEXT)
    return fitted


def _subjects(
    model: LanguageModel, task: str, examples: Sequence[Example]
) -> Iterator[tuple[Example, Tokens, TokenProbabilities, Tokens]]:
    """Each question's tokens before its subject, those that could stand in its place, and those after it."""
    start = model.layout.start(model.begin(task))
    for first in range(0, len(examples), _QUESTIONS_AT_ONCE):
        some = examples[first : first + _QUESTIONS_AT_ONCE]
        questions = [encoded.question for encoded in model.encode(some)]
        expected = likeliest(model.backbone, [(start, question) for question in questions], _CANDIDATE_TOKENS)
        for example, question, likely in zip(some, questions, expected, strict=True):
            # The first and last tokens make it a question.
            if inner := range(1, len(question) - 1):
                place = inner[likely.probabilities[inner, :_USUAL_TOKENS].sum(1).argmin()]
                yield example, question[:place], likely[place], question[place + 1 :]


def _words(text: str) -> set[str]:
    """The text's words, with and without their endings."""
    cuts = range(_LONGEST_ENDING + 1)
    return {word[: max(_SHORTEST_STEM, len(word) - cut)] for word in _WORD.findall(text) for cut in cuts}
