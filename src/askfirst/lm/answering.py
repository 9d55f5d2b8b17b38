"""The weights' own answers to questions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy

from askfirst.data import Example
from askfirst.lm.engine.resuming import Ticker, quiet
from askfirst.lm.engine.sequences import Prompt
from askfirst.lm.layout import LENGTH_SLACK, REPLY_TOKENS, Encoded
from askfirst.records import TaskRecord, tasks_asking
from askfirst.records.answer import Answer

if TYPE_CHECKING:
    from askfirst.lm.engine.decoding import Continuation
    from askfirst.lm.language_model import LanguageModel

_UNKNOWN_ANSWER = 56


def answer(
    model: LanguageModel, inputs: Sequence[Example], *, room: int | None = None, progress: Ticker = quiet
) -> list[Answer]:
    """Greedy, unconstrained answers of at most `room` tokens."""
    encoded = encode_inputs(model, inputs)
    written = model.decode(prompts_of(model, encoded, room), progress)
    return as_answers(model, list(zip(inputs, encoded, strict=True)), written)


def prompts_of(model: LanguageModel, encoded: Sequence[Encoded], room: int | None = None) -> list[Prompt]:
    room = room or answer_room(model)
    return [Prompt(model.layout.prompt(model.asking, one), room if one.question else REPLY_TOKENS) for one in encoded]


def guided_prompt(model: LanguageModel, encoded: Encoded, free: Continuation, grammar: str | None) -> Prompt | None:
    """The prompt to decode under the grammar, or None if that would only give the `free` answer again."""
    tokens, matcher = [*free.tokens, *[model.layout.end] * free.ended], grammar and model.matcher(grammar)
    if matcher and matcher.validate_tokens(tokens) < len(tokens):
        return replace(prompts_of(model, [encoded])[0], matcher=matcher)
    return None


def as_answers(
    model: LanguageModel, inputs: Sequence[tuple[Example, Encoded]], written: Sequence[Continuation]
) -> list[Answer]:
    answers = []
    for (asked, encoded), result in zip(inputs, written, strict=True):
        text, confidence = model.layout.text(result.tokens), math.exp(result.log_probability)
        answers.append(Answer(asked.question, asked.context, text, confidence, truncated=encoded.truncated))
    return answers


def label_log_probabilities(
    model: LanguageModel, inputs: Sequence[Example], labels: Sequence[Sequence[str]]
) -> list[dict[str, float]]:
    """For each input, the log-probability of each of its own `labels` as the whole answer.

    The weights may have learned a label under former names, which count for it too.
    """
    names_of = cache(partial(_names_of, tasks=model.tasks))
    names = [{label: names_of(label, one.question) for label in own} for one, own in zip(inputs, labels, strict=True)]
    found = _log_probabilities(model, inputs, [[name for one in own.values() for name in one] for own in names])
    return [
        {label: float(numpy.logaddexp.reduce([scored[name] for name in one])) for label, one in own.items()}
        for own, scored in zip(names, found, strict=True)
    ]


def _names_of(label: str, question: str, tasks: Sequence[TaskRecord]) -> list[str]:
    renaming = tasks_asking(question, tasks)
    former = {old for task in renaming for old, new in task.renamed.items() if new == label}
    return [label, *sorted(old for old in former if not any(old in task.labels for task in tasks))]


def _log_probabilities(
    model: LanguageModel, inputs: Sequence[Example], labels: Sequence[Sequence[str]]
) -> list[dict[str, float]]:
    asked = [(example, own) for example, own in zip(inputs, labels, strict=True) if own]
    if not asked:
        return [{} for _ in inputs]
    layout, names = model.layout, list({label: None for _, own in asked for label in own})
    encoded = model.encode([Example("", "", (label,)) for label in names])
    endings = {label: (*one.answer, layout.end) for label, one in zip(names, encoded, strict=True)}
    prompts = [layout.prompt(model.asking, one) for one in encode_inputs(model, [example for example, _ in asked])]
    pairs = [(prompt, endings[label]) for prompt, (_, own) in zip(prompts, asked, strict=True) for label in own]
    found = iter(model.log_probabilities(pairs))
    return [{label: next(found) for label in own} for own in labels]


def answer_room(model: LanguageModel) -> int:
    """The tokens allowed for an answer: a few more than the longest that was learned."""
    return max((task.longest_answer for task in model.tasks), default=_UNKNOWN_ANSWER) + LENGTH_SLACK


def longest_reply(model: LanguageModel) -> int:
    """The tokens allowed for any answer, which in a chat model may be the reply to a request."""
    return max(answer_room(model), REPLY_TOKENS * model.settings.stays_chat)


def readable(model: LanguageModel, inputs: Sequence[Example]) -> Sequence[Encoded | None]:
    """The inputs as tokens, or None for one whose question leaves no room for an answer."""
    return model.layout.encode(_without_answers(inputs), _answer_rooms(model, inputs))


def encode_inputs(model: LanguageModel, inputs: Sequence[Example]) -> list[Encoded]:
    """The inputs as tokens, refusing one that does not fit."""
    return model.encode(_without_answers(inputs), _answer_rooms(model, inputs))


def _without_answers(inputs: Sequence[Example]) -> list[Example]:
    return [Example(asked.question, asked.context, ("",)) for asked in inputs]


def _answer_rooms(model: LanguageModel, inputs: Sequence[Example]) -> list[int]:
    """The tokens to leave free: enough for the answers that each question has had, whatever the reference answer."""
    longest: dict[str | None, int] = {"": REPLY_TOKENS}
    for task in model.tasks:
        longest[task.question] = max(task.longest_answer, longest.get(task.question, 0))
    rooms = [longest.get(asked.question, longest.get(None, _UNKNOWN_ANSWER)) + LENGTH_SLACK for asked in inputs]
    return [min(room, model.layout.max_length // 2) for room in rooms]
