"""A plug-in: replay only the samples whose answer the model gives again when it is asked.

Sampling can end a well-formed example with an unlikely answer, which would then be taught as the truth.
"""

from collections.abc import Sequence
from statistics import fmean

from askfirst.extend import RECIPES, Example, Rehearsal, Replay, Sample, register_metric, register_recipe


def agreeing(replay: Replay) -> list[Sample]:
    kept = []
    for task, count in replay.quotas.items():
        samples = replay.generate(task, 2 * count)
        answers = replay.answer([sample.example for sample in samples])
        agreed = [sample for sample, answer in zip(samples, answers, strict=True) if answer == sample.example.answer]
        kept += agreed[:count]
    return kept


def first_word(predictions: Sequence[str], examples: Sequence[Example]) -> float:
    pairs = zip(predictions, examples, strict=True)
    return 100 * fmean(prediction.split()[:1] == example.answer.split()[:1] for prediction, example in pairs)


register_recipe(RECIPES["aqf-rq"].replacing("aqf-rq-agreeing", Rehearsal(agreeing)))
register_metric("first-word", first_word)
