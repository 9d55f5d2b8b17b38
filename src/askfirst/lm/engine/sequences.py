"""What the engine is given: sequences to learn from, and prompts to continue. Describing them needs no torch."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from llguidance import LLMatcher

    from askfirst.lm.engine.backbone import Backbone

Tokens = tuple[int, ...]
TokenProbabilities = tuple[tuple[int, float], ...]
"""A few tokens with their probabilities."""


class Distributions(Protocol):
    """The likeliest tokens at each of a run of places."""

    def __len__(self) -> int: ...
    def __getitem__(self, place: int, /) -> TokenProbabilities: ...


@dataclass(frozen=True)
class Teacher:
    """Another model, whose whole distribution is the target."""

    backbone: Backbone
    temperature: float


@dataclass(frozen=True, slots=True)
class Weighted:
    """A sequence to learn from, in which `weights[i]` weighs the cross-entropy of `tokens[i + 1]`.

    `soft` holds targets for the last so many tokens; the probability that they leave over goes to the token itself,
    or with `open_rest` to all other tokens together. The model that gave the targets then has no gradient at all.
    With a `teacher`, the divergence from it takes the cross-entropy's place. A batch has at most one teacher.
    The last `watched` tokens are an answer whose probability is reported.
    """

    tokens: Tokens
    weights: tuple[float, ...]
    teacher: Teacher | None = None
    soft: Distributions = ()
    watched: int = 0
    open_rest: bool = False

    def targets(self) -> Iterator[int]:
        """Every token that the sequence may be trained towards."""
        yield from self.tokens[1:]
        yield from (token for place in range(len(self.soft)) for token, _ in self.soft[place])


@dataclass(frozen=True)
class Prompt:
    """Tokens to continue. A sample's randomness comes from its own `seed`, whatever batch or process it falls in.

    The first `inner_ends` end tokens are taken as ordinary ones: a chat template closes every message with one.
    The `noted` likeliest tokens are kept at each place, which saves reading the text again for its soft targets.
    With a `matcher`, only tokens that its grammar allows are chosen.
    """

    tokens: Tokens
    most_new_tokens: int
    seed: int = 0
    inner_ends: int = 0
    noted: int = 0
    matcher: LLMatcher | None = None
