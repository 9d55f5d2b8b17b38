"""A model's answers to questions."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from askfirst.data import Example
from askfirst.lm.engine.resuming import Ticker, quiet
from askfirst.lm.engine.sequences import Prompt
from askfirst.lm.layout import LENGTH_SLACK, REPLY_TOKENS, Encoded

if TYPE_CHECKING:
    from askfirst.lm.engine.decoding import Continuation
    from askfirst.lm.language_model import LanguageModel

_UNKNOWN_ANSWER = 56


class Choice(NamedTuple):
    """One possible answer, with its probability."""

    answer: str
    confidence: float


@dataclass(frozen=True)
class Answer:
    """An answer with its question and context. It is None where the model abstains or has no valid one.

    `confidence` is its probability, and `top` lists the likeliest answers. `familiarity` comes from the label memory:
    it is the share of taught texts that lie further from their label than this one does. A `truncated` text was too
    long to be read whole.
    """

    question: str
    context: str
    answer: str | None
    confidence: float
    top: tuple[Choice, ...] = ()
    familiarity: float | None = None
    truncated: bool = False


def fields_of(found: Answer) -> dict[str, Any]:
    """What is reported of an answer: `top`, `familiarity` and `truncated` only where they apply."""
    fields: dict[str, Any] = {"answer": found.answer, "confidence": found.confidence}
    fields |= {} if found.familiarity is None else {"familiarity": found.familiarity}
    fields |= {"truncated": True} if found.truncated else {}
    return fields | ({"top": [choice._asdict() for choice in found.top]} if found.top else {})


def with_input(found: Answer) -> dict[str, Any]:
    """An answer as `ask --json` and the server give it."""
    return {"question": found.question, "context": found.context} | fields_of(found)


def answer(
    model: LanguageModel, inputs: Sequence[Example], *, room: int | None = None, progress: Ticker = quiet
) -> list[Answer]:
    """Greedy, unconstrained answers of at most `room` tokens. A model without weights gives empty ones."""
    encoded = encode_inputs(model, inputs)
    written = model.decode(prompts_of(model, encoded, room), progress) if model.has_weights else []
    return as_answers(model, inputs, written)


def prompts_of(model: LanguageModel, encoded: Sequence[Encoded], room: int | None = None) -> list[Prompt]:
    room = room or answer_room(model)
    return [Prompt(model.layout.prompt(model.asking, one), room if one.question else REPLY_TOKENS) for one in encoded]


def as_answers(model: LanguageModel, inputs: Sequence[Example], written: Sequence[Continuation]) -> list[Answer]:
    if not model.has_weights:
        return [Answer(asked.question, asked.context, "", 0.0) for asked in inputs]
    return [
        Answer(asked.question, asked.context, model.layout.text(result.tokens), math.exp(result.log_probability))
        for asked, result in zip(inputs, written, strict=True)
    ]


def label_log_probabilities(
    model: LanguageModel, inputs: Sequence[Example], labels: Sequence[Sequence[str]]
) -> list[dict[str, float]]:
    """For each input, the log-probability of each of its own `labels` as the whole answer."""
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


def ranked(found: Answer, scores: Mapping[str, float], *, normalise: bool = True) -> Answer:
    """The answer with the best of these labels, and all of them in `top`. Their `scores` are log-probabilities."""
    most = max(scores.values())
    whole = most + math.log(sum(math.exp(score - most) for score in scores.values())) if normalise else 0.0
    top = tuple(
        Choice(label, math.exp(scores[label] - whole)) for label in sorted(scores, key=lambda one: -scores[one])
    )
    return replace(found, answer=top[0].answer, confidence=top[0].confidence, top=top)


def answer_room(model: LanguageModel) -> int:
    """The tokens allowed for an answer: a few more than the longest that was learned."""
    return max((task.longest_answer for task in model.tasks), default=_UNKNOWN_ANSWER) + LENGTH_SLACK


def longest_reply(model: LanguageModel) -> int:
    """The tokens allowed for any answer, which in a chat model may be the reply to a request."""
    return max(answer_room(model), REPLY_TOKENS * model.settings.stays_chat)


def count_cut(model: LanguageModel, inputs: Sequence[Example]) -> int:
    """How many of the inputs lose the end of their context."""
    return sum(example.truncated for example in encode_inputs(model, inputs))


def readable(model: LanguageModel, inputs: Sequence[Example]) -> Sequence[Encoded | None]:
    """The inputs as tokens, or None for one whose question leaves no room for an answer."""
    if not model.has_weights:
        return encode_inputs(model, inputs)
    return model.layout.encode(_without_answers(inputs), _answer_rooms(model, inputs))


def encode_inputs(model: LanguageModel, inputs: Sequence[Example]) -> list[Encoded]:
    """The inputs as tokens, refusing one that does not fit. A model without weights has no tokens."""
    if not model.has_weights:
        return [Encoded((), (), ())] * len(inputs)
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
