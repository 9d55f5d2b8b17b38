"""A model's answers to questions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from askfirst.engine.resuming import Ticker, quiet
from askfirst.engine.sequences import Prompt
from askfirst.model.layout import LENGTH_SLACK, Encoded
from askfirst.tasks import Example

if TYPE_CHECKING:
    from askfirst.model.language_model import LanguageModel

_UNKNOWN_ANSWER = 56


@dataclass(frozen=True)
class Answer:
    """An answer with its question and context. `confidence` is the probability of the whole answer."""

    question: str
    context: str
    answer: str
    confidence: float


def answer(
    model: LanguageModel, inputs: Sequence[Example], *, room: int | None = None, progress: Ticker = quiet
) -> list[Answer]:
    """Greedy, unconstrained answers of at most `room` tokens."""
    room = room or answer_room(model)
    prompts = [Prompt(model.layout.prompt(model.asking, one), room) for one in _encode_inputs(model, inputs)]
    return [
        Answer(asked.question, asked.context, model.layout.text(result.tokens), math.exp(result.log_probability))
        for asked, result in zip(inputs, model.decode(prompts, progress), strict=True)
    ]


def choose(model: LanguageModel, asked: Example, labels: Sequence[str]) -> Answer:
    """The likeliest of `labels`."""
    layout = model.layout
    encoded = layout.encode([Example("", "", (label,)) for label in labels])
    endings = [(*label.answer, layout.end) for label in encoded if label]
    chances = model.log_probabilities(layout.prompt(model.asking, _encode_inputs(model, [asked])[0]), endings)
    best = chances.index(max(chances))
    return Answer(asked.question, asked.context, labels[best], math.exp(chances[best]))


def answer_room(model: LanguageModel) -> int:
    """The tokens allowed for an answer: a few more than the longest that was learned."""
    return max((task.longest_answer for task in model.tasks), default=_UNKNOWN_ANSWER) + LENGTH_SLACK


def count_cut(model: LanguageModel, inputs: Sequence[Example]) -> int:
    """How many of the inputs lose the end of their context."""
    return sum(example.truncated for example in _encode_inputs(model, inputs))


def _encode_inputs(model: LanguageModel, inputs: Sequence[Example]) -> list[Encoded]:
    """Tokenize inputs, leaving room for the answers that each question has had, never for the reference answer."""
    longest: dict[str | None, int] = {}
    for task in model.tasks:
        longest[task.question] = max(task.longest_answer, longest.get(task.question, 0))
    rooms = [longest.get(asked.question, longest.get(None, _UNKNOWN_ANSWER)) + LENGTH_SLACK for asked in inputs]
    blank = [Example(asked.question, asked.context, ("",)) for asked in inputs]
    return model.encode(blank, [min(room, model.layout.max_length // 2) for room in rooms])
