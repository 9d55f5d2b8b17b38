"""Answers that are free text, and the comparisons of words on which the other kinds build."""

import re
import string
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from statistics import fmean
from types import SimpleNamespace

import regex

from askfirst.data.example import Example
from askfirst.data.words import words
from askfirst.errors import InputError

_SHORT_ANSWER_WORDS = 5
_ANSWERS_SAMPLED, _ROWS_SAMPLED_OF_EACH = 1000, 50
_ASCII_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
_PUNCTUATION = regex.compile(r"\p{P}")


def copied_from_context(examples: Sequence[Example]) -> bool:
    """Whether most of the distinct answers are nearly always found, as whole words, in their own context."""
    seen: Counter[str] = Counter()
    found: Counter[str] = Counter()
    for example in examples:
        answer = example.answer
        if seen[answer] < _ROWS_SAMPLED_OF_EACH and (answer in seen or len(seen) < _ANSWERS_SAMPLED):
            seen[answer] += 1
            found[answer] += f" {' '.join(words(answer))} " in f" {' '.join(words(example.context))} "
    return sum(found[answer] >= 0.9 * count for answer, count in seen.items()) > 2 / 3 * len(seen)


def metric_for_text(examples: Sequence[Example]) -> tuple[str, str]:
    """The metric that suits these answers, and the reason."""
    if copied_from_context(examples):
        return "nf1", "the answers are passages of their contexts"
    length = fmean(len(words(example.answer)) for example in examples[:: len(examples) // _ANSWERS_SAMPLED + 1])
    if length == 1:
        return "em", "the answers are single words"
    if length <= _SHORT_ANSWER_WORDS:
        return "nf1", "the answers are short free text"
    return "rouge", "the answers are long free text"


def check_answered(predictions: Sequence[str], examples: Sequence[Example]) -> None:
    if len(predictions) != len(examples):
        raise InputError(
            f"There are {len(predictions):,} predictions for {len(examples):,} examples. Give one for each, in order."
        )
    if not examples:
        raise InputError("There is nothing to score. Give at least one example.")


def exact_match(predictions: Sequence[str], examples: Sequence[Example], *, lower: Callable[[str], str]) -> float:
    return 100 * fmean(
        any(lower(prediction).strip() == lower(answer).strip() for answer in example.answers)
        for prediction, example in zip(predictions, examples, strict=True)
    )


def squad_words(text: str) -> list[str]:
    return _ARTICLE.sub(" ", text.lower().translate(_ASCII_PUNCTUATION)).split()


def content_words(text: str) -> list[str]:
    # An answer such as "A" or "?" is all that there is to compare, so it is kept.
    found = words(_PUNCTUATION.sub("", text))
    return [word for word in found if not _ARTICLE.fullmatch(word)] or found or words(text)


def f1(predicted: Sequence[Hashable], true: Sequence[Hashable]) -> float:
    """The F1 of two bags of items, from 0 to 1. Two empty ones agree."""
    if not predicted or not true:
        return float(predicted == true)
    return 2 * (Counter(predicted) & Counter(true)).total() / (len(predicted) + len(true))


def token_f1(predictions: Sequence[str], examples: Sequence[Example], *, split: Callable[[str], list[str]]) -> float:
    return 100 * fmean(
        max(f1(split(prediction), split(answer)) for answer in example.answers)
        for prediction, example in zip(predictions, examples, strict=True)
    )


def rouge(predictions: Sequence[str], examples: Sequence[Example], *, any_script: bool) -> float:
    from rouge_score.rouge_scorer import RougeScorer
    from rouge_score.tokenizers import DefaultTokenizer

    english: Callable[[str], list[str]] = DefaultTokenizer(use_stemmer=True).tokenize
    stem = cache(lambda word: (english(word) if word.isascii() else None) or [word])
    tokenize = (lambda text: [part for word in words(text) for part in stem(word)]) if any_script else english
    scorer = RougeScorer(["rouge1", "rouge2", "rougeL"], tokenizer=SimpleNamespace(tokenize=tokenize))

    def compare(prediction: str, answer: str) -> float:
        # A one-word answer has no bigram, so the published ROUGE-2 gives it 0 even against itself.
        if any_script and tokenize(prediction) == tokenize(answer):
            return 1.0
        return fmean(result.fmeasure for result in scorer.score(answer, prediction).values())

    return 100 * fmean(
        fmean(compare(prediction, answer) for answer in example.answers)
        for prediction, example in zip(predictions, examples, strict=True)
    )
