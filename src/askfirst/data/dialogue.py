"""Dialogue state: answers of the form `slot: value, slot: value; request`, and joint goal accuracy."""

from collections import defaultdict
from collections.abc import Sequence

from askfirst.data.example import Example
from askfirst.data.words import fold


def state_change(answer: str) -> dict[str, str]:
    """The slots that an answer sets. Requests, after the semicolon, set none."""
    if answer.count(";") != 1:
        return {}
    pairs = (pair.split(":") for pair in answer.lower().partition(";")[0].split(","))
    return {pair[0].strip(): pair[1].strip() for pair in pairs if len(pair) == 2}


def joint_goal_accuracy(predictions: Sequence[str], examples: Sequence[Example]) -> float:
    """The share of turns after which the predicted state is the true one. An example with no group stands alone.

    Rows of a question that sets no state would always count as right, so they are judged by exact match.
    """
    tracked = {example.question for example in examples if state_change(example.answer)}
    states: defaultdict[str | int, tuple[dict[str, str], dict[str, str]]] = defaultdict(lambda: ({}, {}))
    right = 0
    for index, (prediction, example) in enumerate(zip(predictions, examples, strict=True)):
        if example.question not in tracked and (tracked or example.group is None):
            right += fold(prediction).strip() in {fold(answer).strip() for answer in example.answers}
            continue
        predicted, true = states[index if example.group is None else example.group]
        predicted.update(state_change(prediction))
        true.update(state_change(example.answer))
        right += predicted == true
    return 100 * right / len(examples)
