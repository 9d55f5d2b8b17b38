"""The one way out: `ask`, `eval`, the guard and the server all get their answers here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from askfirst.answering.combining import settled_by_memory, with_memory
from askfirst.answering.grammar import grammar_for
from askfirst.answering.holding import Form, hold
from askfirst.answering.model import Model
from askfirst.data import Example
from askfirst.data.kinds.records import record_in
from askfirst.data.markup import visible_text
from askfirst.errors import InputError, suggest
from askfirst.events import Listener, Note, ignore
from askfirst.lm.answering import answer, as_answers, guided_prompt, prompts_of, readable
from askfirst.lm.engine.resuming import Ticker, quiet
from askfirst.lm.engine.sequences import Prompt
from askfirst.lm.layout import Encoded
from askfirst.methods.recipes import recipe_for
from askfirst.records import History, TaskRecord, tasks_asking
from askfirst.records.answer import Answer, Choice
from askfirst.training.part import Part, with_state

if TYPE_CHECKING:
    from askfirst.lm.engine.decoding import Continuation


@dataclass(frozen=True)
class Query:
    """One thing that a user asks. `task` holds the answer to its labels, and `number` names the query in a note."""

    asked: Example
    task: TaskRecord | None = None
    top: int = 0
    abstain: float = 0.0
    number: int = 0
    min_confidence: float = 0.0
    with_weights: bool = False
    """Whether the answer of the weights alone is wanted even where it cannot matter."""

    def __post_init__(self) -> None:
        if self.top < 0:
            raise InputError(f"--top is {self.top}. Give the number of answers to list.")
        if not 0 <= self.abstain <= 1:
            raise InputError(f"--abstain is {self.abstain}. Give a share from 0 to 1, such as 0.05.")
        if not 0 <= self.min_confidence <= 1:
            raise InputError(f"--min-confidence is {self.min_confidence}. Give a share from 0 to 1, such as 0.8.")


Read = list[tuple[Query, Encoded | None]]
"""Queries with their tokens, or with None where the question is too long."""
_UNREAD = Encoded((), (), ())
"""Stands for the tokens of a query that the weights are not asked."""


class Answerer:
    """A model with the `parts` of its method that have a say in answers."""

    def __init__(self, model: Model, parts: Sequence[Part] = ()) -> None:
        self.model, self._parts = model, with_state(parts, model.weights.state if model.weights else {})

    def answers(
        self, queries: Sequence[Query], listener: Listener = ignore, progress: Ticker = quiet, room: int | None = None
    ) -> list[Answer]:
        """An answer for each query. A server takes these steps itself, since its batches change as it decodes."""

        def decode(prompts: list[Prompt], progress: Ticker = quiet) -> list[Continuation]:
            return self.model.language_model.decode(prompts, progress) if prompts else []

        written = decode(self.prompts(read := self.read(queries), room), progress)
        again = self.guided_prompts(read, written)
        guided = dict(zip(again, decode(list(again.values())), strict=True))
        return self.finish(read, written, [guided.get(at, free) for at, free in enumerate(written)], listener)

    def weights_alone(
        self, inputs: Sequence[Example], progress: Ticker = quiet, room: int | None = None
    ) -> list[Answer]:
        """What the weights write, unconstrained: the paper's answers, and an export's."""
        weights = self.model.weights
        return answer(weights, inputs, room=room, progress=progress) if weights else list(map(_no_answer, inputs))

    def needs_no_weights(self, queries: Sequence[Query]) -> list[bool]:
        if self._parts or any(query.with_weights for query in queries):
            return [False] * len(queries)
        return settled_by_memory(self.model, [query.asked for query in queries])

    def read(self, queries: Sequence[Query]) -> Read:
        settled = self.needs_no_weights(queries) if self.model.weights else [True] * len(queries)
        asked = [query.asked for query, is_settled in zip(queries, settled, strict=True) if not is_settled]
        tokens = iter(readable(self.model.language_model, asked) if asked else ())
        encoded = [_UNREAD if is_settled else next(tokens) for is_settled in settled]
        # If none fits at the very start, the fault is not in a row.
        if queries and queries[0].number <= 1 and not any(encoded):
            raise InputError(
                f"The question {queries[0].asked.question[:40]!r} does not fit in the "
                f"{self.model.language_model.layout.max_length:,} tokens that the model can read. "
                "Shorten it, and give any long text as the context."
            )
        return list(zip(queries, encoded, strict=True))

    def prompts(self, read: Read, room: int | None = None) -> list[Prompt]:
        wanted = [encoded for _, encoded in _for_weights(read)]
        return prompts_of(self.model.language_model, wanted, room) if wanted else []

    def guided_prompts(self, read: Read, written: Sequence[Continuation]) -> dict[int, Prompt]:
        """Under the place of each freely `written` answer that breaks its grammar, the prompt that keeps to it."""
        found = {}
        for at, ((query, encoded), free) in enumerate(zip(_for_weights(read), written, strict=True)):
            weights, tasks = self.model.language_model, self._askers(query) or self._askers_of_any_question()
            if any(map(self.model.needs_weights_for, tasks)):
                found[at] = guided_prompt(
                    weights, encoded, free, grammar_for(tasks, weights.layout.text(encoded.context))
                )
        return {at: prompt for at, prompt in found.items() if prompt}

    def finish(
        self, read: Read, written: Sequence[Continuation], guided: Sequence[Continuation], listener: Listener = ignore
    ) -> list[Answer]:
        """The answers, given what the weights wrote, freely and `guided`. A query that could not be read gets None."""
        model, queries = self.model, [query for query, encoded in read if encoded]
        free, own = self._of_weights(read, written), self._of_weights(read, guided)
        needs_all = self._parts or any(
            query.task and len(self._askers(replace(query, task=None))) > 1 for query in queries
        )
        found = self._revised(
            with_memory(model, own, None if needs_all else max([1, *(query.top for query in queries)]))
        )
        forms = [Form(one, self._askers(query), query.top) for query, one in zip(queries, found, strict=True)]
        held = hold(model, found, forms)
        for note in dict.fromkeys(self._notes(read, held)):
            listener(Note(note))
        answers = map(self._as_wanted, queries, held, free)
        return [next(answers) if encoded else _no_answer(query.asked) for query, encoded in read]

    def _of_weights(self, read: Read, written: Sequence[Continuation]) -> list[Answer]:
        asked = [(query.asked, encoded) for query, encoded in _for_weights(read)]
        theirs = iter(as_answers(self.model.language_model, asked, written) if asked else ())
        return [_no_answer(query.asked) if one is _UNREAD else next(theirs) for query, one in read if one]

    def _askers_of_any_question(self) -> list[TaskRecord]:
        """To a chat model, a question that no task stores may be any system message."""
        return [task for task in self.model.tasks if task.question is None and not self.model.settings.stays_chat]

    def _revised(self, answers: list[Answer]) -> list[Answer]:
        for part in self._parts:
            revised = part.answer(self.model.weights, list(answers))
            if not isinstance(revised, list) or [type(one) for one in revised] != [Answer] * len(answers):
                raise InputError(f"{part.state_name}.answer must return one Answer for each that it gets. Correct it.")
            # The memory's ranking says nothing of an answer that a part has changed.
            pairs = zip(answers, revised, strict=True)
            answers = [replace(new, top=()) if new != old and new.top == old.top else new for old, new in pairs]
        return answers

    def _askers(self, query: Query) -> list[TaskRecord]:
        return [query.task] if query.task else tasks_asking(query.asked.question, self.model.tasks)

    def _as_wanted(self, query: Query, found: Answer, own: Answer) -> Answer:
        if query.abstain and found.familiarity is None:
            raise InputError(
                f"--abstain needs a label memory of {found.question!r}, and there is none. "
                "Leave it out. Only a question with labels gets one, under --method aqf-rq-memory or memory."
            )
        top = found.top or ((Choice(found.answer, found.confidence),) if found.answer else ())
        if self._is_blank(query):
            found = replace(found, confidence=0.0, familiarity=None if found.familiarity is None else 0.0)
        withheld = (found.familiarity or 0) < query.abstain or found.confidence < query.min_confidence
        answer = None if withheld else found.answer
        if found.spans is not None:
            given = record_in(answer or "") or {}
            sure = {name: own for name, own in found.field_confidence.items() if name in given}
            found = replace(found, spans=tuple(one for one in found.spans if one.field in given), field_confidence=sure)
        return replace(found, top=top[: query.top], answer=answer, weights_alone=own.answer)

    def _is_blank(self, query: Query) -> bool:
        return not query.asked.context.strip() and any(t.question == query.asked.question for t in self.model.tasks)

    def _notes(self, read: Read, answers: Sequence[Answer]) -> list[str]:
        queries, notes = [query for query, encoded in read if encoded], []
        if cut := sum(one.truncated for one in answers):
            notes.append(f"Texts so long that the model read only a part of them: {cut}.")
        if any(map(self._is_blank, queries)):
            notes.append("Empty texts get a confidence of 0, since there is nothing to read.")
        notes += list(filter(None, map(self._doubt, queries)))[:1]
        for query, one in zip(queries, answers, strict=True):
            if one.answer is None and (askers := self._askers(query)):
                kind = "label" if askers[0].labels else askers[0].answer_kind
                notes.append(f"Input {query.number} has no answer: the model wrote no valid {kind}.")
        unread = (query.number for query, encoded in read if not encoded)
        return notes + [f"Input {n} has no answer: its question is longer than the model can read." for n in unread]

    def _doubt(self, query: Query) -> str | None:
        """A warning if the question is not its task's, or is new to a chat model that was taught only fixed ones."""
        question, task, taught = query.asked.question, query.task, [one.question for one in self.model.tasks]
        if task and task.question not in (None, question):
            return f"{task.name} asks {task.question!r}, so an answer to {question!r:.60} may mean nothing."
        if question and taught and not {None, question}.intersection(taught):
            nearest = suggest(question, dict.fromkeys(map(str, taught)))
            return f"No task asks {question!r:.60}, so the answer may be another task's. {nearest}"
        return None


class SavedAnswerer(Answerer):
    """A saved version, for users to ask. Its weights are prepared for inference, so they cannot learn or be saved."""

    def __init__(self, version: str | None, history: History, model: Model) -> None:
        # Without its plug-in, a method would answer differently from what was scored, so that is refused here.
        last = recipe_for(model.settings).stage([], model.settings, max(len(history.stages) - 1, 0))
        super().__init__(model, last.answering)
        self.version, self.history = version, history
        self.is_whole = bool(model.weights) or not history.has_weights
        if model.weights:
            model.weights.backbone.prepare_for_inference(model.runtime.hardware.int8)

    def query(
        self,
        context: str,
        question: str | None,
        task: str | None,
        top: int = 0,
        abstain: float = 0.0,
        number: int = 1,
        min_confidence: float = 0.0,
    ) -> Query:
        """What a user means."""
        asked = Example(self.history.question(question, task), visible_text(context), ("",))
        return Query(asked, None if task is None else self.history.task(task), top, abstain, number, min_confidence)


def _for_weights(read: Read) -> list[tuple[Query, Encoded]]:
    return [(query, encoded) for query, encoded in read if encoded and encoded is not _UNREAD]


def _no_answer(asked: Example) -> Answer:
    return Answer(asked.question, asked.context, None, 0.0)
