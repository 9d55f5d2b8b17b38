"""The kinds of answer, each in a file that parses, checks and scores it. Here is what chooses among them."""

from collections.abc import Collection, Sequence
from typing import Literal

from askfirst.data.example import Example
from askfirst.data.kinds.sets import labels_in
from askfirst.data.kinds.text import metric_for_text

# Labels are text that comes from a closed set, so whether a task has them is judged from all its answers.
AnswerKind = Literal["text", "set", "record"]


def one_label_each(examples: Sequence[Example], kind: AnswerKind) -> Sequence[Example]:
    """Rows whose answers may be single labels: one for each label of a set, and none for a record."""
    if kind == "set":
        return [Example(e.question, e.context, (label,)) for e in examples for label in labels_in(e.answer)]
    return examples if kind == "text" else ()


def metric_for(examples: Sequence[Example], labels: Collection[str], kind: AnswerKind) -> tuple[str, str]:
    """The metric that suits these answers, and the reason."""
    if kind == "set":
        return "set-f1", "the answers are sets of labels"
    if kind == "record":
        return "field-f1", "the answers are JSON records"
    return ("em", "the answers are a closed set of labels") if labels else metric_for_text(examples)
