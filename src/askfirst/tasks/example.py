"""One question about one context, with its answers."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True, slots=True)
class Example:
    """A question about a context, with its answers. Training uses the first answer, and scoring all of them.

    `group` ties the turns of a dialogue together.
    """

    question: str
    context: str
    answers: tuple[str, ...]
    _: KW_ONLY
    group: str | None = None

    def __post_init__(self) -> None:
        given: Iterable[str] = self.answers
        if not isinstance(given, tuple):
            object.__setattr__(self, "answers", (given,) if isinstance(given, str) else tuple(given))

    @property
    def answer(self) -> str:
        return self.answers[0]


def digest(examples: Iterable[Example]) -> str:
    """The SHA-256 of the examples' content and order, whatever file they came from."""
    sha = hashlib.sha256()
    for example in examples:
        sha.update(json.dumps([example.question, example.context, example.answers, example.group]).encode())
    return sha.hexdigest()
