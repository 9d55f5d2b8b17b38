"""The label memory as a scikit-learn classifier of texts."""

import time
from collections import Counter
from collections.abc import Iterable
from os import PathLike
from typing import Any, Self

import numpy
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from askfirst.data import Example
from askfirst.data.markup import visible_text
from askfirst.errors import InputError
from askfirst.learner import Learner
from askfirst.learning.adopting import adopt
from askfirst.learning.languages import encoder_for
from askfirst.lm.engine.hardware import choose_hardware
from askfirst.memory.arrays import Floats
from askfirst.memory.encoder import PinnedEncoder, Placement
from askfirst.memory.memory import Memory
from askfirst.records import TaskRecord

__all__ = ["TextClassifier"]


class TextClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier that keeps no text, and whose `partial_fit` takes labels that it has never seen.

    `encoder`, `exact_sums` and `device` are those of `askfirst learn`. With no `encoder`, the first texts choose one.
    """

    classes_: Any

    def __init__(self, encoder: str | None = None, exact_sums: bool = False, device: str = "auto") -> None:
        self.encoder, self.exact_sums, self.device = encoder, exact_sums, device

    def fit(self, X: Iterable[str], y: Any) -> Self:
        """Learn these texts and their labels, and forget any others."""
        if hasattr(self, "classes_"):
            del self.classes_
        return self.partial_fit(X, y)

    def partial_fit(self, X: Iterable[str], y: Any, classes: Any = None) -> Self:
        """Learn more texts. A label may be new, so `classes` is not needed, and is ignored."""
        started, texts, labels = time.monotonic(), _texts(X), column_or_1d(y)
        check_consistent_length(texts, labels)
        if not texts:
            raise InputError("There is no text to learn. Give at least one.")
        if any(label is None or label != label for label in labels):
            raise InputError("A label in y is missing. Leave out the rows that have none.")
        if hasattr(self, "classes_"):
            found = unique_labels(self.classes_, labels)
        else:
            found, placement = unique_labels(labels), Placement(choose_hardware(self.device).encoder_device)
            self._memory = Memory(PinnedEncoder.new(str(self.encoder or encoder_for(texts)), placement))
            self._counts, self._seconds = Counter[str](), 0.0
        rows = [Example(_QUESTION, text, (_name(label),)) for text, label in zip(texts, labels, strict=True)]
        counts = self._counts + Counter(row.answer for row in rows)
        if (lesson := self._memory.lesson(_task(counts), rows, self.exact_sums)).rows:
            self._memory.sums[_QUESTION], _ = lesson.learned()
        self.classes_, self._counts, self._seconds = found, counts, self._seconds + time.monotonic() - started
        return self

    def predict_proba(self, X: Iterable[str]) -> Floats:
        """Each text's calibrated probability of each of `classes_`."""
        check_is_fitted(self, "classes_")
        names, views = list(map(_name, self.classes_)), self._memory.judge(_QUESTION, _texts(X))
        found: Floats = numpy.exp([[view.log_probabilities[name] for name in names] for view in views])
        return found.reshape(-1, len(names))

    def predict(self, X: Iterable[str]) -> Any:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def save(self, path: str | PathLike[str], *, name: str = "labels", question: str = "Which label?") -> Learner:
        """Write a model folder, in which this is the task `name` and answers `question`, and open it."""
        check_is_fitted(self, "classes_")
        sums = self._memory.sums[_QUESTION].relabelled(lambda source: (name, source[1]))
        task = _task(self._counts).model_copy(update={"name": name, "question": question})
        adopt(path, Memory(self._memory.encoder, {question: sums}), task, self.exact_sums, self._seconds)
        return Learner.open(path, device=self.device)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags


_QUESTION = "Which label?"


def _task(counts: Counter[str]) -> TaskRecord:
    facts: dict[str, Any] = {"metric": "em", "benchmark": False, "examples": counts.total(), "untaught": list(counts)}
    return TaskRecord(name="labels", slot=0, question=_QUESTION, labels=dict(counts), **facts)


def _name(label: Any) -> str:
    """NumPy turns whole numbers into floats when later labels are such."""
    return str(int(label) if isinstance(label, float | numpy.floating) else label)


def _texts(given: Any) -> list[str]:
    """A list or a Series of texts, or a table of one column."""
    cells = numpy.array(given if hasattr(given, "shape") or isinstance(given, str) else list(given), object)
    texts = cells[:, 0] if cells.shape[1:] == (1,) else cells
    if texts.ndim != 1 or not all(isinstance(text, str) for text in texts):
        raise InputError("X must hold one text for each row. Give a list of texts, with '' for any that is missing.")
    return list(map(visible_text, texts))
