"""The texts that a base writes for its own replay: chats in the chat format, and free text in any other."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from askfirst.basics.seeds import derive
from askfirst.data import Example
from askfirst.errors import InputError
from askfirst.events import Note, ticker
from askfirst.lm.engine.resuming import Ticker
from askfirst.lm.engine.sequences import Distributions, Prompt, Tokens
from askfirst.training.objective import Item
from askfirst.training.part import Stage

if TYPE_CHECKING:
    from askfirst.lm.language_model import LanguageModel

_REQUEST_TOKENS, _TOP_K, _SOFT_TOKENS = 48, 50, 16
# The reply to a task's text needs only to begin as a reply, and not as a label.
_REPLY_TOKENS, _PASSAGE_REPLY_TOKENS, _OPENING_TOKENS = 48, 32, 8
_FIRST_TOKENS, _EVENNESS = 64, 0.25


class BaseText(NamedTuple):
    """A prompt, what the base wrote after it, and the tokens that it found likeliest on the way."""

    prompt: Tokens
    written: Tokens
    soft: Distributions
    request: str


class BaseWriter:
    """The writer of one stage's texts, by the original `base`."""

    def __init__(self, base: LanguageModel, stage: Stage) -> None:
        self._base, self._stage, self.chats = base, stage, base.layout.frame.request
        self._progress: Ticker = ticker(stage.listener, "replaying the base")

    def own(self, count: int) -> list[BaseText]:
        """Replies to requests that the base makes up. Free text needs only a token to begin."""
        if self.chats:
            return self._replies(self._requests(self.chats.lead + self.chats.opening, count), _REPLY_TOKENS)
        begin = self._base.layout.lead or (self._base.tokenizer.eos_token_id,)
        return self._continued([("", begin)] * count, _REPLY_TOKENS)

    def about_passages(self, own: Sequence[BaseText], count: int) -> list[BaseText]:
        """Replies to a request with a passage below it. That is how a task looks, and the base makes up few such."""
        rng, text = random.Random(derive(self._stage.seed, "passages")), self._base.layout.text
        requests = [
            rng.choice(own).request + rng.choice(["\n\n", "\n", " "]) + text(rng.choice(own).written)
            for _ in range(count if own else 0)
        ]
        return self._replies(requests, _PASSAGE_REPLY_TOKENS)

    def about_tasks(self, items: Sequence[Item], count: int) -> list[BaseText]:
        """Replies to the tasks' texts, sent as requests with no question."""
        contexts = (item.example.context[:_REQUEST_TOKENS] for item in items if self.chats)
        distinct = list(dict.fromkeys(filter(None, contexts)))
        chosen = random.Random(derive(self._stage.seed, "alike")).sample(distinct, min(count, len(distinct)))
        return self._replies(list(map(self._base.layout.text, chosen)), _OPENING_TOKENS)

    def _requests(self, header: Tokens, count: int) -> list[str]:
        """Requests that the base writes after its bare user `header`."""
        base = self._base
        # Some requests do not end in time, so more are begun.
        firsts = self._first_tokens(header, count * 3 // 2)
        prompts = [
            Prompt((*header, first), _REQUEST_TOKENS - 1, derive(self._stage.seed, "request", n))
            for n, first in enumerate(firsts)
        ]
        written = zip(firsts, base.decode(prompts, self._progress, _TOP_K), strict=True)
        requests = list(dict.fromkeys(base.layout.text((first, *one.tokens)) for first, one in written if one.ended))
        if len(requests) < count / 4:
            problem = f"{base.settings.base} wrote only {len(requests)} of {count} requests to rehearse its skills on"
            # A new model can still take another base, and one that has learned must be able to go on.
            if not self._stage.plan.number:
                raise InputError(f"{problem}. Choose an instruction-tuned base, or give --keep-base 0.")
            self._stage.listener(Note(f"{problem}, so they may fade. --keep-base 0 saves the attempt."))
        return requests[:count]

    def _first_tokens(self, header: Tokens, count: int) -> list[int]:
        """Likely first tokens of a request, drawn evenly, since the base would begin most of them alike."""
        from askfirst.lm.engine.likelihood import likeliest

        [found] = likeliest(self._base.backbone, [(header, (0,))], _FIRST_TOKENS)
        tokens, shares = zip(*(one for one in found[0] if self._base.layout.text(one[:1])), strict=True)
        return random.Random(derive(self._stage.seed, "first")).choices(tokens, [s**_EVENNESS for s in shares], k=count)

    def _replies(self, requests: Sequence[str], most_tokens: int) -> list[BaseText]:
        layout = self._base.layout
        encoded = zip(requests, layout.encode([Example("", text, ("",)) for text in requests]), strict=True)
        return self._continued([(text, layout.prompt((), one)) for text, one in encoded if one], most_tokens)

    def _continued(self, prompts: Sequence[tuple[str, Tokens]], most_tokens: int) -> list[BaseText]:
        """Each request's prompt with its greedy reply or sampled text. One that was cut short has no end token."""
        base, seed = self._base, self._stage.seed
        begun = [
            Prompt(prompt, most_tokens, derive(seed, "text", n), noted=_SOFT_TOKENS)
            for n, (_, prompt) in enumerate(prompts)
        ]
        written = base.decode(begun, self._progress, 1 if self.chats else _TOP_K)
        return [
            BaseText(prompt, (*one.tokens, *[base.layout.end] * one.ended), one.likeliest(), request)
            for (request, prompt), one in zip(prompts, written, strict=True)
            if one.noted
        ]
