"""An answer, and what is reported of it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple


class Choice(NamedTuple):
    """One possible answer, with its probability."""

    answer: str
    confidence: float


class ValueSpan(NamedTuple):
    """Where a value of a `field` stands in the context, from `start` to before `end`, and its probability."""

    field: str
    start: int
    end: int
    confidence: float


@dataclass(frozen=True)
class Answer:
    """An answer with its question and context. It is None where the model abstains or has no valid one.

    `confidence` is its probability, and `top` lists the likeliest answers. `familiarity` comes from the label memory:
    it is the share of taught texts that lie further from the others than this one does. A `truncated` text was too
    long to be read whole. `weights_alone` is what the weights wrote, before anything else had a say.
    A record from the label memory has the `spans` of its copied values, and the `field_confidence` of each field.
    """

    question: str
    context: str
    answer: str | None
    confidence: float
    top: tuple[Choice, ...] = ()
    familiarity: float | None = None
    truncated: bool = False
    weights_alone: str | None = None
    spans: tuple[ValueSpan, ...] | None = None
    field_confidence: Mapping[str, float] = field(default_factory=dict, hash=False)


def fields_of(found: Answer) -> dict[str, Any]:
    """What is reported of an answer: `top`, `familiarity` and `truncated` only where they apply."""
    fields: dict[str, Any] = {"answer": found.answer, "confidence": found.confidence}
    fields |= {} if found.familiarity is None else {"familiarity": found.familiarity}
    fields |= {"truncated": True} if found.truncated else {}
    if found.spans is not None:
        fields |= {"spans": [span._asdict() for span in found.spans], "field_confidence": dict(found.field_confidence)}
    return fields | ({"top": [choice._asdict() for choice in found.top]} if found.top else {})


def with_input(found: Answer) -> dict[str, Any]:
    """An answer as `ask --json` and the server give it."""
    return {"question": found.question, "context": found.context} | fields_of(found)


def ranked(found: Answer, scores: Mapping[str, float], *, normalise: bool = True) -> Answer:
    """The answer with the best of these labels, and all of them in `top`. Their `scores` are log-probabilities."""
    most = max(scores.values())
    whole = most + math.log(sum(math.exp(score - most) for score in scores.values())) if normalise else 0.0
    top = tuple(
        Choice(label, math.exp(scores[label] - whole)) for label in sorted(scores, key=lambda one: -scores[one])
    )
    return replace(found, answer=top[0].answer, confidence=top[0].confidence, top=top)
