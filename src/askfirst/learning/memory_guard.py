"""The label memory's guard, which refuses a file whose labels contradict what the memory knows."""

import math
from collections import Counter
from collections.abc import Sequence

from askfirst.data import Example
from askfirst.errors import RetentionError
from askfirst.memory.memory import Memory

_FEWEST_ROWS, _MOST_ROWS = 30, 1000
_FAMILIAR, _MOST_IMPLAUSIBLE = 0.01, 0.5
_PAIRS_NAMED = 3


def implausible(memory: Memory, question: str, rows: Sequence[Example]) -> tuple[Counter[tuple[str, str]], int]:
    """The given and expected labels of the rows whose label is implausible, and how many rows could be judged.

    A label is implausible if it is less likely than a wrong label is on average. A correction's label seldom is, since
    the memory errs where it hesitates. A text unlike any that it knows is not judged.
    """
    sums = memory.sums[question]
    labels = sums.labels
    known = [(text, label) for text, label in dict.fromkeys((r.context, r.answer) for r in rows) if label in labels]
    known = known[:: math.ceil(len(known) / _MOST_ROWS) or 1]
    views = memory.judge(question, [text for text, _ in known])
    judged = [(label, view) for (_, label), view in zip(known, views, strict=True) if view.familiarity >= _FAMILIAR]
    bar = math.log(sums.error_rate / (len(labels) - 1))
    return Counter((label, view.best) for label, view in judged if view.log_probabilities[label] < bar), len(judged)


def check_labels(memory: Memory, question: str, name: str, rows: Sequence[Example]) -> None:
    """Refuse rows that mostly have implausible labels."""
    pairs, judged = implausible(memory, question, rows)
    if judged >= _FEWEST_ROWS and pairs.total() > _MOST_IMPLAUSIBLE * judged:
        commonest = "; ".join(
            f"{given!r} where it expects {expected!r} ({count:,})"
            for (given, expected), count in pairs.most_common(_PAIRS_NAMED)
        )
        raise RetentionError(
            f"The label memory rules out the label of {pairs.total():,} of the {judged:,} new rows of {name} that it "
            f"judged, so the model stays as it was. The commonest: {commonest}. "
            "Check that the labels have not slipped against their texts. If the file is right, give --min-retention 0."
        )
