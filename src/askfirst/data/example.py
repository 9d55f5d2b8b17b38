"""One question about one context, with its answers."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field

from askfirst.errors import InputError

SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Example:
    """A question about a context, with its answers. Training uses the first answer, and scoring all of them.

    `group` ties the turns of a dialogue together. `marked_at` has the starts of a record's values, if a file gave them.
    """

    question: str
    context: str
    answers: tuple[str, ...]
    _: KW_ONLY
    group: str | None = None
    marked_at: tuple[int, ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        given: Iterable[str] = self.answers
        if not isinstance(given, tuple):
            object.__setattr__(self, "answers", (given,) if isinstance(given, str) else tuple(given))
        for text in (self.question, self.context, *self.answers):
            if isinstance(text, str) and not text.isascii() and (half := SURROGATE.search(text)):
                raise InputError(
                    f"The text {text[:40]!r} has half of a Unicode character, {half[0]!r}. "
                    "Remove it, or decode the text again in its right encoding."
                )

    @property
    def answer(self) -> str:
        return self.answers[0]

    @property
    def is_chat(self) -> bool:
        """Whether the context is a chat's turns. If it is too long, its oldest turns matter least."""
        return self.context.startswith(("user: ", "assistant: "))


def digest(examples: Iterable[Example]) -> str:
    """The SHA-256 of the examples' content and order, whatever file they came from."""
    sha = hashlib.sha256()
    for example in examples:
        sha.update(json.dumps([example.question, example.context, example.answers, example.group]).encode())
    return sha.hexdigest()
