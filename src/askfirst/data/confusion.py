"""How each label of a closed set fared."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean

from pydantic import BaseModel

from askfirst.data.example import Example
from askfirst.data.metrics import check_answered
from askfirst.data.words import fold

OTHER, UNKNOWN = "(other)", "(unknown)"


class LabelReport(BaseModel):
    """Scores from 0 to 100 for a set of labels, and confusions as (true, predicted, count), commonest first."""

    macro_f1: float
    recall: dict[str, float]
    confusions: list[tuple[str, str, int]]


def label_report(
    predictions: Sequence[str], examples: Sequence[Example], labels: Iterable[str] = (), others: Iterable[str] = ()
) -> LabelReport:
    """Compare as exact match does. `labels` are the task's; by default, the examples' answers.

    A wrong prediction is also named if it is among the `others`, which are the labels of other tasks.
    Any other prediction is reported as "(other)" and any other true answer as "(unknown)", so only labels are stored.
    """
    check_answered(predictions, examples)
    spelling: dict[str, str] = {}
    for label in list(labels) or [example.answer for example in examples]:
        spelling.setdefault(fold(label).strip(), label)
    nameable = {fold(label).strip(): label for label in others} | spelling
    pairs: Counter[tuple[str, str]] = Counter()
    for prediction, example in zip(predictions, examples, strict=True):
        said = fold(prediction).strip()
        label = spelling.get(fold(example.answer).strip(), UNKNOWN)
        right = any(said == fold(answer).strip() for answer in example.answers)
        pairs[label, label if right else nameable.get(said, OTHER)] += 1
    true: Counter[str] = Counter()
    predicted: Counter[str] = Counter()
    for (label, guess), count in pairs.items():
        true[label] += count
        predicted[guess] += count
    return LabelReport(
        macro_f1=100 * fmean(2 * pairs[label, label] / (true[label] + predicted[label]) for label in true),
        recall={label: 100 * pairs[label, label] / true[label] for label in sorted(true)},
        confusions=[(label, guess, count) for (label, guess), count in pairs.most_common() if label != guess],
    )
