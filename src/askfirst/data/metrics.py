"""Scores from 0 to 100. Benchmarks use the published definitions; users' files get words in any script."""

import re
import string
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from statistics import fmean
from types import SimpleNamespace

import regex

from askfirst.data.dialogue import joint_goal_accuracy
from askfirst.data.example import Example
from askfirst.data.structured import SET_SEPARATOR, field_values, labels_in, record_in
from askfirst.data.words import fold, words
from askfirst.errors import InputError

Metric = Callable[[Sequence[str], Sequence[Example]], float]

_ASCII_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
_PUNCTUATION = regex.compile(r"\p{P}")


def _exact_match(predictions: Sequence[str], examples: Sequence[Example], *, lower: Callable[[str], str]) -> float:
    return 100 * fmean(
        any(lower(prediction).strip() == lower(answer).strip() for answer in example.answers)
        for prediction, example in zip(predictions, examples, strict=True)
    )


def _squad_words(text: str) -> list[str]:
    return _ARTICLE.sub(" ", text.lower().translate(_ASCII_PUNCTUATION)).split()


def _content_words(text: str) -> list[str]:
    # An answer such as "A" or "?" is all that there is to compare, so it is kept.
    found = words(_PUNCTUATION.sub("", text))
    return [word for word in found if not _ARTICLE.fullmatch(word)] or found or words(text)


def _f1(predicted: Sequence[Hashable], true: Sequence[Hashable]) -> float:
    if not predicted or not true:
        return float(predicted == true)
    return 2 * (Counter(predicted) & Counter(true)).total() / (len(predicted) + len(true))


def _token_f1(predictions: Sequence[str], examples: Sequence[Example], *, split: Callable[[str], list[str]]) -> float:
    return 100 * fmean(
        max(_f1(split(prediction), split(answer)) for answer in example.answers)
        for prediction, example in zip(predictions, examples, strict=True)
    )


def _rouge(predictions: Sequence[str], examples: Sequence[Example], *, any_script: bool) -> float:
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


def _set_f1(predictions: Sequence[str], examples: Sequence[Example]) -> float:
    # People and other programs divide labels by commas, which is safe to allow where no label has one.
    commas = not any("," in answer for example in examples for answer in example.answers)
    return _token_f1(
        predictions, examples, split=lambda text: labels_in(fold(text.replace(",", SET_SEPARATOR) if commas else text))
    )


def _field_f1(predictions: Sequence[str], examples: Sequence[Example]) -> float:
    def compare(prediction: str, answer: str) -> float:
        predicted, true = record_in(prediction), record_in(answer)
        if true is None:
            return float(fold(prediction).strip() == fold(answer).strip())
        return 0.0 if predicted is None else _f1(field_values(predicted), field_values(true))

    return 100 * fmean(
        max(compare(prediction, answer) for answer in example.answers)
        for prediction, example in zip(predictions, examples, strict=True)
    )


_PUBLISHED: dict[str, Metric] = {
    "em": partial(_exact_match, lower=str.lower),
    "nf1": partial(_token_f1, split=_squad_words),
    "dsem": joint_goal_accuracy,
    "rouge": partial(_rouge, any_script=False),
}
METRICS: dict[str, Metric] = {
    "em": partial(_exact_match, lower=fold),
    "nf1": partial(_token_f1, split=_content_words),
    "dsem": joint_goal_accuracy,
    "rouge": partial(_rouge, any_script=True),
    "set-f1": _set_f1,
    "field-f1": _field_f1,
}
# The names that no plug-in has taken. Only the published ones cannot be.
BUILT_IN_METRICS = set(METRICS)


def register_metric(name: str, fn: Metric) -> None:
    """Make `fn(predictions, examples) -> float` a metric that tasks can name."""
    if name.lower() in _PUBLISHED:
        raise InputError(f"{name!r} is a built-in metric. Register yours under another name.")
    METRICS[name] = fn
    BUILT_IN_METRICS.discard(name)


def metric_named(name: str) -> str:
    """The metric's key in METRICS, so that `nF1` and `ROUGE` are understood."""
    for key in (name, name.lower()):
        if key in METRICS:
            return key
    raise InputError(f"There is no metric called {name!r}. Use one of {', '.join(METRICS)}.")


def score(metric: str, predictions: Sequence[str], examples: Sequence[Example], *, benchmark: bool = False) -> float:
    """Score one prediction for each example. `benchmark` asks for the published, ASCII-only definitions."""
    metric = metric_named(metric)
    check_answered(predictions, examples)
    function = _PUBLISHED[metric] if benchmark and metric in _PUBLISHED else METRICS[metric]
    found = function(predictions, examples)
    try:
        return float(found)
    except (TypeError, ValueError):
        kind = type(found).__name__
        raise InputError(f"The metric {metric!r} returned a {kind}. Have it return one number for all.") from None


def check_answered(predictions: Sequence[str], examples: Sequence[Example]) -> None:
    if len(predictions) != len(examples):
        raise InputError(
            f"There are {len(predictions):,} predictions for {len(examples):,} examples. Give one for each, in order."
        )
    if not examples:
        raise InputError("There is nothing to score. Give at least one example.")
