"""Answers that are sets of labels, which are learned as one text such as `billing; returns`."""

from collections.abc import Collection, Iterable, Sequence

from askfirst.data.example import Example
from askfirst.data.kinds.text import token_f1
from askfirst.data.words import fold

# Labels have commas in them more often than semicolons.
SET_SEPARATOR = ";"
EMPTY_SET = "(none)"


def set_text(labels: Iterable[str]) -> str:
    """A set of labels as an answer: each once, in alphabetical order, as in `billing; returns`."""
    return f"{SET_SEPARATOR} ".join(sorted(set(labels), key=lambda label: (fold(label), label))) or EMPTY_SET


def labels_in(answer: str, divider: str = SET_SEPARATOR) -> list[str]:
    """The labels of an answer in the form of `set_text`, or of a cell in which `divider` parts them too."""
    labels = dict.fromkeys(label.strip() for label in answer.replace(divider, SET_SEPARATOR).split(SET_SEPARATOR))
    return [label for label in labels if label and label != EMPTY_SET]


def divider_in(cells: Collection[str]) -> str:
    """The sign that would part the labels in a column's cells."""
    return next((sign for sign in ";|" if any(sign in cell for cell in cells)), ",")


def joins_labels(cells: Collection[str], divider: str) -> bool:
    """Whether some cell has several parts, one of which is a whole cell elsewhere."""
    return any(part.strip() in cells for cell in cells if divider in cell for part in cell.split(divider))


def held_to_labels(answer: str, known: Collection[str]) -> str | None:
    """The set with only its `known` labels, if any are known; None if it had labels and none is left."""
    labels = labels_in(answer)
    kept = [label for label in labels if label in known or not known]
    return set_text(kept) if kept or not labels else None


def set_f1(predictions: Sequence[str], examples: Sequence[Example]) -> float:
    # People and other programs divide labels by commas, which is safe to allow where no label has one.
    commas = not any("," in answer for example in examples for answer in example.answers)
    divider = "," if commas else SET_SEPARATOR
    return token_f1(predictions, examples, split=lambda text: labels_in(fold(text.replace(divider, SET_SEPARATOR))))
