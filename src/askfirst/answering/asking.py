"""Answers as a user gets them: held to a task's labels, with the runners-up, or withheld for an unfamiliar text."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from askfirst.data import Example
from askfirst.errors import InputError, suggest
from askfirst.events import Listener, Note
from askfirst.lm.answering import (
    Answer,
    Choice,
    as_answers,
    label_log_probabilities,
    prompts_of,
    ranked,
    readable,
)
from askfirst.lm.engine.decoding import Continuation
from askfirst.lm.engine.resuming import quiet
from askfirst.lm.engine.sequences import Prompt
from askfirst.lm.language_model import LanguageModel
from askfirst.lm.layout import Encoded
from askfirst.records import TaskRecord
from askfirst.records.relabel import current_label
from askfirst.records.structure import conforming


@dataclass(frozen=True)
class Query:
    """One thing that a user asks. `task` holds the answer to its labels, and `number` names the query in a note."""

    asked: Example
    task: TaskRecord | None = None
    top: int = 0
    abstain: float = 0.0
    number: int = 1

    def __post_init__(self) -> None:
        if self.top < 0:
            raise InputError(f"--top is {self.top}. Give the number of answers to list.")
        if not 0 <= self.abstain <= 1:
            raise InputError(f"--abstain is {self.abstain}. Give a share from 0 to 1, such as 0.05.")


Read = list[tuple[Query, Encoded | None]]
"""Queries with their tokens, or with None where the question is too long."""


@dataclass(frozen=True)
class Asking:
    """A model with `revise`, which is what its method does to the weights' answers."""

    model: LanguageModel
    revise: Callable[[list[Answer]], list[Answer]]
    listener: Listener

    def answers(self, queries: Sequence[Query]) -> list[Answer]:
        """An answer for each query. A server takes these three steps itself, with its own way of decoding."""
        read = self.read(queries)
        return self.finish(read, self.model.decode(self.prompts(read), quiet) if self.model.has_weights else [])

    def read(self, queries: Sequence[Query]) -> Read:
        inputs = [query.asked for query in queries]
        encoded = readable(self.model, inputs)
        # If none fits at the very start, the fault is not in a row.
        if queries and queries[0].number == 1 and not any(encoded):
            raise InputError(
                f"The question {inputs[0].question[:40]!r} does not fit in the {self.model.layout.max_length:,} tokens "
                "that the model can read. Shorten it, and give any long text as the context."
            )
        return list(zip(queries, encoded, strict=True))

    def prompts(self, read: Read) -> list[Prompt]:
        return prompts_of(self.model, [encoded for _, encoded in read if encoded])

    def finish(self, read: Read, written: Sequence[Continuation]) -> list[Answer]:
        """The answers, given what the weights wrote after the prompts. A query that could not be read gets None."""
        model, queries = self.model, [query for query, encoded in read if encoded]
        if any(map(self._is_blank, queries)):
            self.listener(Note("Empty texts get a confidence of 0, since there is nothing to read."))
        if doubt := next(filter(None, map(self._doubt, queries)), None):
            self.listener(Note(doubt))
        inputs = [query.asked for query in queries]
        own = zip(as_answers(model, inputs, written), (encoded for _, encoded in read if encoded), strict=True)
        found = self.revise([replace(answer, truncated=encoded.truncated) for answer, encoded in own])
        if cut := sum(answer.truncated for answer in found):
            self.listener(Note(f"Texts so long that the model read only a part of them: {cut}."))
        queries = list(map(self._without_forgotten, queries, found))
        chances = label_log_probabilities(model, inputs, list(map(self._labels_to_score, queries, found)))
        answers = map(self._as_wanted, queries, map(self._held, queries, found, chances))
        return [next(answers) if encoded else self._unread(query) for query, encoded in read]

    def _doubt(self, query: Query) -> str | None:
        """A warning if the question is not its task's, or is new to a model that was taught only fixed ones."""
        question, task, taught = query.asked.question, query.task, [one.question for one in self.model.tasks]
        if task and task.question not in (None, question):
            return f"{task.name} asks {task.question!r}, so an answer to {question!r:.60} may mean nothing."
        if question and taught and self.model.has_weights and not {None, question}.intersection(taught):
            nearest = suggest(question, dict.fromkeys(map(str, taught)))
            return f"No task asks {question!r:.60}, so the answer may be another task's. {nearest}"
        return None

    def _unread(self, query: Query) -> Answer:
        self.listener(Note(f"Input {query.number} has no answer: its question is longer than the model can read."))
        return Answer(query.asked.question, query.asked.context, None, 0.0)

    def _is_blank(self, query: Query) -> bool:
        return not query.asked.context.strip() and any(t.question == query.asked.question for t in self.model.tasks)

    def _without_forgotten(self, query: Query, found: Answer) -> Query:
        """A free answer that is a forgotten label is held to the labels that remain for its question."""
        askers = [task for task in self.model.tasks if query.asked.question in task.stored_questions and task.labels]
        labels = {label: count for task in askers for label, count in task.labels.items()}
        bound = query.task and query.task.bound_to_labels
        if bound or found.answer in labels or not any(task.has_forgotten(found.answer or "") for task in askers):
            return query
        return replace(query, task=askers[0].model_copy(update={"labels": labels, "questions": {}}))

    def _labels_to_score(self, query: Query, found: Answer) -> list[str]:
        """The task's labels, if the weights must rank them: no part has, and the free answer will not do."""
        task = query.task
        if not (task and task.bound_to_labels and self.model.has_weights):
            return []
        settled = current_label(found.answer or "", task) in task.labels and query.top < 2
        return [] if settled or any(label in task.labels for label, _ in found.top) else list(task.labels)

    def _held(self, query: Query, found: Answer, chances: dict[str, float]) -> Answer:
        """The answer, kept to the form of its question's sets or records, or to the labels of a task that was named."""
        task, question, model = query.task, query.asked.question, self.model
        if not model.has_weights and not found.top:
            raise InputError(
                f"This model is only a label memory, and has no labels for {question!r}. "
                + suggest(question, dict.fromkeys(str(one.question) for one in model.tasks))
            )
        askers = [task] if task else [one for one in model.tasks if question in one.stored_questions]
        if askers and all(one.answer_kind != "text" for one in askers):
            valid = max((conforming(found.answer or "", one) or "" for one in askers), key=len)
            if not valid:
                kind = askers[0].answer_kind
                self.listener(Note(f"Input {query.number} has no answer: the model wrote no valid {kind}."))
            return replace(found, answer=valid or None, confidence=found.confidence if valid else 0.0)
        return _as_label(found, task, chances) if task and task.bound_to_labels else found

    def _as_wanted(self, query: Query, found: Answer) -> Answer:
        if query.abstain and found.familiarity is None:
            raise InputError(
                f"--abstain needs a label memory of {found.question!r}, and there is none. "
                "Leave it out. Only a question with labels gets one, under --method aqf-rq-memory or memory."
            )
        top = found.top or ((Choice(found.answer, found.confidence),) if found.answer else ())
        if self._is_blank(query):
            found = replace(found, confidence=0.0, familiarity=None if found.familiarity is None else 0.0)
        withheld = (found.familiarity or 0) < query.abstain
        return replace(found, top=top[: query.top], answer=None if withheld else found.answer)


def _as_label(found: Answer, task: TaskRecord, chances: dict[str, float]) -> Answer:
    """The best of the task's labels: from a ranking that a part has made, or else by the weights' `chances`."""
    if own := {label: math.log(max(chance, 1e-300)) for label, chance in found.top if label in task.labels}:
        return ranked(found, own, normalise=False)
    label = current_label(found.answer or "", task)
    if not chances:
        return replace(found, answer=label if label in task.labels else None, top=())
    top = ranked(found, chances, normalise=False)
    return replace(top, answer=label, confidence=found.confidence) if label in task.labels else top
