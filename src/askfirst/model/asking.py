"""Answers as a user gets them: held to a task's labels, with the runners-up, or withheld for an unfamiliar text."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

from askfirst.errors import InputError
from askfirst.events import Listener, Note
from askfirst.model.answering import Answer, Choice, answer, count_cut, fitting, label_chances, ranked
from askfirst.model.language_model import LanguageModel
from askfirst.records import TaskRecord
from askfirst.records.relabel import current_label
from askfirst.records.structure import conforming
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

    def answers(self, inputs: Sequence[Example], first: int = 1) -> list[Answer]:
        """An answer for each input, of which `first` is the number of the first. One that cannot be read gets None."""
        fits = fitting(self.model, inputs)
        # If none fits at the very start, the fault is not in a row, and answering names it.
        readable = list(compress(inputs, fits)) if any(fits) or first > 1 else inputs
        if cut := count_cut(self.model, readable):
            self.listener(Note(f"Texts so long that the model read only a part of them: {cut}."))
        fixed = {task.question for task in self.model.tasks}
        blank = {asked for asked in readable if asked.question in fixed and not asked.context.strip()}
        if blank:
            self.listener(Note("Empty texts get a confidence of 0, since there is nothing to read."))
        found, answers = iter(self.revise(answer(self.model, readable))), []
        for number, (asked, fit) in enumerate(zip(inputs, fits, strict=True), first):
            if fit:
                answers.append(self._finished(self._held(asked, next(found), number), asked in blank))
            else:
                self.listener(Note(f"Input {number} has no answer: its question is longer than the model can read."))
                answers.append(Answer(asked.question, asked.context, None, 0.0))
        return answers

    def _held(self, asked: Example, found: Answer, number: int) -> Answer:
        """The answer, kept to the form of its question's sets or records, or to the labels of a task that was named."""
        task, model = self.task, self.model
        if not model.has_weights and not found.top:
            raise InputError(
                f"This model is only a label memory, and has no labels for {asked.question!r}. "
                "Ask a question that `askfirst info` lists."
            )
        askers = [task] if task else [one for one in model.tasks if asked.question in (one.question, *one.questions)]
        if askers and all(one.answer_kind != "text" for one in askers):
            valid = max((conforming(found.answer or "", one) or "" for one in askers), key=len)
            if not valid:
                self.listener(Note(f"Input {number} has no answer: the model wrote no valid {askers[0].answer_kind}."))
            return replace(found, answer=valid or None, confidence=found.confidence if valid else 0.0)
        return self._as_label(asked, found, task) if task and task.bound_to_labels else found

    def _as_label(self, asked: Example, found: Answer, task: TaskRecord) -> Answer:
        """The best of the task's labels: from a ranking that a part has made, or else by the weights."""
        model = self.model
        if own := {label: math.log(max(chance, 1e-300)) for label, chance in found.top if label in task.labels}:
            return ranked(found, own, normalise=False)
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
        top = found.top or ((Choice(found.answer, found.confidence),) if found.answer else ())
        if blank:
            found = replace(found, confidence=0.0, familiarity=None if found.familiarity is None else 0.0)
        withheld = (found.familiarity or 0) < self.abstain
        return replace(found, top=top[: self.top], answer=None if withheld else found.answer)
