"""Holding an answer to what was taught for its question: to its labels, or to the form of its sets or records."""

import math
from collections.abc import Sequence
from dataclasses import replace

from askfirst.answering.grammar import is_verbatim
from askfirst.answering.model import Model
from askfirst.data import Example, labels_in, set_text
from askfirst.data.kinds.records import held_to_fields, record_in, record_text
from askfirst.lm.answering import label_log_probabilities
from askfirst.records import TaskRecord
from askfirst.records.answer import Answer, ranked
from askfirst.records.relabel import current_label
from askfirst.records.structure import conforming


class Form:
    """What a free answer may become, going by the `tasks` that ask its question. It is to list its `top` likeliest."""

    def __init__(self, found: Answer, tasks: Sequence[TaskRecord], top: int) -> None:
        self._found, self._tasks, self._top, said = found, tasks, top, found.answer or ""
        labels = {label: None for task in tasks for label in task.labels}
        # The labels of a task with several questions say nothing of any one, but a forgotten one must not be given.
        forgotten = said not in labels and any(task.has_forgotten(said) for task in tasks)
        self._labels = labels if forgotten or all(task.bound_to_labels for task in tasks) else {}
        names = (said, *(current_label(said, task) for task in tasks))
        self._label = next((name for name in names if name in self._labels), None)
        self._ranking = {label: math.log(max(share, 1e-300)) for label, share in found.top if label in self._labels}

    @property
    def to_score(self) -> list[str]:
        """The labels, if the weights must rank them: nothing else has, and the free answer will not do."""
        return [] if self._ranking or (self._label and self._top < 2) else list(self._labels)

    def held(self, scored: dict[str, float]) -> Answer:
        """The answer in its form, or None if nothing of it is valid. `scored` has the labels that were `to_score`."""
        found, tasks = self._found, self._tasks
        if tasks and all(task.answer_kind != "text" for task in tasks):
            valid = max(own := [conforming(found.answer or "", task) or "" for task in tasks], key=len)
            if valid and all(task.set_labels for task in tasks):
                valid = set_text(label for one in own for label in labels_in(one))
            if found.spans is not None:
                fields = {name for task in tasks for name in task.fields}
                valid = held_to_fields(found.answer or "", fields) or "{}"
            if isinstance(record := record_in(valid), dict):
                # An empty value is how the grammar lets the weights out of a field that the text does not have.
                valid = record_text(
                    {name: own for name, own in record.items() if own != "" or not is_verbatim(name, tasks)}
                )
            top = tuple(one for one in found.top if any(one.answer in task.set_labels for task in tasks))
            return replace(found, answer=valid or None, confidence=found.confidence if valid else 0.0, top=top)
        if not self._labels:
            said = found.answer or ""
            former = [task for task in tasks if said in task.renamed and not any(said in one.labels for one in tasks)]
            return replace(found, answer=former[0].renamed[said]) if former else found
        if self._ranking:
            return ranked(found, self._ranking, normalise=False)
        if not scored:
            return replace(found, answer=self._label, top=(), confidence=found.confidence if self._label else 0.0)
        best = ranked(found, scored, normalise=False)
        return replace(best, answer=self._label, confidence=found.confidence) if self._label else best


def hold(model: Model, answers: Sequence[Answer], forms: Sequence[Form]) -> list[Answer]:
    scored: list[dict[str, float]] = [{} for _ in forms]
    if model.weights:
        inputs = [Example(one.question, one.context, ("",)) for one in answers]
        scored = label_log_probabilities(model.weights, inputs, [form.to_score for form in forms])
    return [form.held(own) for form, own in zip(forms, scored, strict=True)]
