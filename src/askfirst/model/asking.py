"""Answers as a user gets them: held to a task's labels, with the runners-up, or withheld for an unfamiliar text."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from askfirst.errors import InputError
from askfirst.events import Listener, Note
from askfirst.model.answering import Answer, Choice, answer, count_cut, label_chances, ranked
from askfirst.model.language_model import LanguageModel
from askfirst.records import TaskRecord
from askfirst.records.relabel import current_label
from askfirst.tasks import Example


@dataclass(frozen=True)
class Asking:
    """One caller's way of asking. `revise` is what the method does to the weights' answers."""

    model: LanguageModel
    revise: Callable[[list[Answer]], list[Answer]]
    task: TaskRecord | None
    top: int
    abstain: float
    listener: Listener

    def __post_init__(self) -> None:
        if self.top < 0:
            raise InputError(f"--top is {self.top}. Give the number of answers to list.")
        if not 0 <= self.abstain <= 1:
            raise InputError(f"--abstain is {self.abstain}. Give a share from 0 to 1, such as 0.05.")

    def answers(self, inputs: Sequence[Example]) -> list[Answer]:
        if cut := count_cut(self.model, inputs):
            self.listener(Note(f"Texts so long that the model read only a part of them: {cut}."))
        fixed = {task.question for task in self.model.tasks}
        blank = {asked for asked in inputs if asked.question in fixed and not asked.context.strip()}
        if blank:
            self.listener(Note("Empty texts get a confidence of 0, since there is nothing to read."))
        found = zip(inputs, self.revise(answer(self.model, inputs)), strict=True)
        return [self._finished(self._held(asked, one), asked in blank) for asked, one in found]

    def _held(self, asked: Example, found: Answer) -> Answer:
        """The answer, kept to the labels of the task if one was named."""
        task, model = self.task, self.model
        if not model.has_weights and not found.top:
            raise InputError(
                f"This model is only a label memory, and has no labels for {asked.question!r}. "
                "Ask a question that `askfirst info` lists."
            )
        if task is None or not task.bound_to_labels:
            return found
        if own := {label: math.log(max(chance, 1e-300)) for label, chance in found.top if label in task.labels}:
            return ranked(found, own)
        label = current_label(found.answer or "", task)
        if not model.has_weights or (label in task.labels and self.top < 2):
            return replace(found, answer=label if label in task.labels else None, top=())
        top = ranked(found, label_chances(model, [asked], [list(task.labels)])[0], normalise=False)
        return replace(top, answer=label, confidence=found.confidence) if label in task.labels else top

    def _finished(self, found: Answer, blank: bool) -> Answer:
        if self.abstain and found.familiarity is None:
            raise InputError(
                f"--abstain needs a label memory of {found.question!r}, and this model has none. "
                "Leave it out, or learn the task with --method aqf-rq-memory or memory."
            )
        top = (found.top or (Choice(found.answer or "", found.confidence),))[: self.top]
        if blank:
            found = replace(found, confidence=0.0, familiarity=found.familiarity and 0.0)
        return replace(found, top=top, answer=None if (found.familiarity or 0) < self.abstain else found.answer)
