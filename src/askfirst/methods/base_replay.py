"""Replay of the base's own skills: the original base writes chats or free text, and the model is held to it on those.

The base is the same in every stage, so the target does not drift as the model learns.
"""

from __future__ import annotations

import math
import operator
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from askfirst.engine.resuming import Ticker
from askfirst.engine.sequences import Distributions, Prompt, Tokens
from askfirst.errors import InputError
from askfirst.events import Note, ticker
from askfirst.model.layout import Encoded
from askfirst.records import BASE_SKILLS, Retention, TaskRecord
from askfirst.seeds import derive
from askfirst.tasks import Example, Task
from askfirst.training.batches import Pool
from askfirst.training.objective import Item
from askfirst.training.part import Part, Stage, StagePlan, Training, Workload

if TYPE_CHECKING:
    from askfirst.model.language_model import LanguageModel

_REQUEST_TOKENS, _TOP_K, _SOFT_TOKENS = 48, 50, 16
# The reply to a task's text needs only to begin as a reply, and not as a label.
_REPLY_TOKENS, _OPENING_TOKENS = 48, 8
_EPOCHS_OF_TEXTS, _FEWEST_TEXTS = 3, 16
_FIRST_TOKENS, _EVENNESS = 64, 0.25
_PROBES, _PROBE_TOKENS, _LEAST_RATIO = 32, 16, 0.1


class _BaseText(NamedTuple):
    """A prompt, what the base wrote after it, and the tokens that it found likeliest on the way."""

    prompt: Tokens
    written: Tokens
    soft: Distributions


@dataclass
class BaseReplay(Part):
    """Mixes `share` of the base's texts for each new example into every epoch, and watches the base's skills."""

    share: float

    def before_training(self, stage: Stage, training: Training) -> None:
        shown, settings = self._shown(stage.plan), stage.plan.settings
        # Probes are set aside even if none is kept, so that --no-probes does not change what is learned.
        count, probes = self._written(stage.plan), _PROBES
        with _original(stage.model) as base:
            writer = _Writer(base, stage)
            # A request that resembles a task's text, but lacks its question, must still get a chat answer.
            alike = writer.continued(writer.requests_like(training, count // 2 + probes), _OPENING_TOKENS)
            watched_alike, alike = _set_aside(alike, probes)
            # The base's own probes are written once, and kept for every later stage.
            if self.state or (stage.plan.number and not settings.probes):
                probes = 0
            own = writer.continued(writer.own_prompts(count - len(alike) + probes), _REPLY_TOKENS)
            watched_own, own = _set_aside(own, probes)
            if settings.probes:
                self._keep(_probes(base, watched_own))
                # These hold users' texts, so they last only as long as the stage.
                self._alike = _probes(base, watched_alike)
            else:
                self.state, self._alike = {}, []
        nothing = Encoded((), (), ())
        items = [Item(nothing, (), True, soft=one.soft, text=one.prompt + one.written) for one in (*own, *alike)]
        random.Random(derive(stage.seed, "base")).shuffle(items)
        training.old += [Pool(items, shown)] if items else []

    def after_stage(self, stage: Stage, training: Training) -> None:
        import torch

        self.state.pop("alike", None)
        if self._alike:
            self.state["alike"] = torch.tensor(_still_written(stage.model, self._alike))

    def retention(self, model: LanguageModel) -> dict[str, Retention]:
        """The share of the base's texts that the model would still write: its own, or replies to the tasks' texts."""
        state = {name: tensor.tolist() for name, tensor in self.state.items()}
        probes = [
            _Watched(tuple(state[f"prompt {at}"]), tuple(state[f"written {at}"]), state[f"log-probabilities {at}"])
            for at in range(sum(name.startswith("prompt") for name in state))
        ]
        if not probes:
            return {}
        kept = min(_still_written(model, probes), state.get("alike", []) or [True], key=fmean)
        return {BASE_SKILLS: Retention(estimate=100 * fmean(kept), probes=len(kept))}

    def workload(self, plan: StagePlan, old: Sequence[Task | TaskRecord]) -> Workload:
        trained, written = self._shown(plan) * plan.settings.epochs_for(plan.size), self._written(plan)
        return Workload(trained=trained, written=written + 2 * _PROBES, read=written)

    def _written(self, plan: StagePlan) -> int:
        return self._shown(plan) * min(_EPOCHS_OF_TEXTS, plan.settings.epochs_for(plan.size))

    def _shown(self, plan: StagePlan) -> int:
        return max(_FEWEST_TEXTS, math.ceil(self.share * plan.size))

    def _keep(self, probes: Sequence[_Watched]) -> None:
        import torch

        for at, probe in enumerate(probes):
            names = (f"prompt {at}", f"written {at}", f"log-probabilities {at}")
            self.state |= dict(zip(names, map(torch.tensor, probe), strict=True))


class _Watched(NamedTuple):
    """A text that is never trained on, with the base's log-probability of each token that it wrote."""

    prompt: Tokens
    written: Tokens
    log_probabilities: list[float]


def _set_aside(texts: list[_BaseText], most: int) -> tuple[list[_BaseText], list[_BaseText]]:
    """Up to half of the texts, and the rest."""
    count = min(most, len(texts) // 2)
    return texts[:count], texts[count:]


def _probes(base: LanguageModel, texts: Sequence[_BaseText | _Watched]) -> list[_Watched]:
    from askfirst.engine.likelihood import token_log_probabilities

    pairs = [(text.prompt, text.written[:_PROBE_TOKENS]) for text in texts]
    found = token_log_probabilities(base.backbone, pairs)
    return [_Watched(*pair, own) for pair, own in zip(pairs, found, strict=True)]


def _still_written(model: LanguageModel, probes: Sequence[_Watched]) -> list[bool]:
    """Whether no token of each probe has become far less likely. A mean would hide a reply that begins as a label."""
    return [
        min(map(operator.sub, new.log_probabilities, old.log_probabilities)) >= math.log(_LEAST_RATIO)
        for new, old in zip(_probes(model, probes), probes, strict=True)
    ]


@contextmanager
def _original(model: LanguageModel) -> Iterator[LanguageModel]:
    """The base as it was before any stage: the model without its adapters, or else a second copy."""
    if model.adapters is not None:
        with model.adapters.disable_adapter():
            yield model
        return
    try:
        base = model.from_base(model.settings, model.runtime, frame=model.chat_frame)
    except InputError as error:
        raise InputError(f"{error} The base is needed to keep its skills; --keep-base 0 goes on without.") from error
    yield base


class _Writer:
    """Has a base write: chats in the chat format, and free text in any other."""

    def __init__(self, base: LanguageModel, stage: Stage) -> None:
        self._base, self._stage, self._chats = base, stage, base.layout.frame.request
        self._progress: Ticker = ticker(stage.listener, "replaying the base")

    def own_prompts(self, count: int) -> list[Tokens]:
        """Requests that the base makes up after its bare user header. Free text needs only a token to begin."""
        base, layout = self._base, self._base.layout
        if not self._chats:
            return [layout.lead or (base.tokenizer.eos_token_id,)] * count
        header = self._chats.lead + self._chats.opening
        # Some requests do not end in time, so more are begun.
        firsts = self._first_tokens(header, count * 3 // 2)
        prompts = [
            Prompt((*header, first), _REQUEST_TOKENS - 1, derive(self._stage.seed, "request", n))
            for n, first in enumerate(firsts)
        ]
        written = zip(firsts, base.decode(prompts, self._progress, _TOP_K), strict=True)
        requests = list(dict.fromkeys(layout.text((first, *one.tokens)) for first, one in written if one.ended))
        if len(requests) < count / 4:
            problem = f"{base.settings.base} wrote only {len(requests)} of {count} requests to rehearse its skills on"
            if base.settings.keep_base is not None:
                raise InputError(f"{problem}. Choose an instruction-tuned base, or give --keep-base 0.")
            self._stage.listener(Note(f"{problem}, so they may fade. --keep-base 0 saves the attempt."))
        return self._as_prompts(requests[:count])

    def requests_like(self, training: Training, count: int) -> list[Tokens]:
        """Texts of the new task and of the replayed ones, as requests with no question."""
        items = [*training.new, *training.replayed] if self._chats else []
        contexts = list(dict.fromkeys(item.example.context[:_REQUEST_TOKENS] for item in items if item.example.context))
        chosen = random.Random(derive(self._stage.seed, "alike")).sample(contexts, min(count, len(contexts)))
        return self._as_prompts(list(map(self._base.layout.text, chosen)))

    def continued(self, prompts: list[Tokens], most_tokens: int) -> list[_BaseText]:
        """Each prompt with its greedy reply or sampled text. One that was cut short is not taught to end there."""
        base, seed = self._base, self._stage.seed
        begun = [Prompt(one, most_tokens, derive(seed, "text", n), noted=_SOFT_TOKENS) for n, one in enumerate(prompts)]
        written = base.decode(begun, self._progress, 1 if self._chats else _TOP_K)
        return [
            _BaseText(prompt, (*one.tokens, *[base.layout.end] * one.ended), one.likeliest())
            for prompt, one in zip(prompts, written, strict=True)
            if one.noted
        ]

    def _first_tokens(self, header: Tokens, count: int) -> list[int]:
        """Likely first tokens of a request, drawn evenly, since the base would begin most of them alike."""
        from askfirst.engine.likelihood import likeliest

        [found] = likeliest(self._base.backbone, [(header, (0,))], _FIRST_TOKENS)
        tokens, shares = zip(*(one for one in found[0] if self._base.layout.text(one[:1])), strict=True)
        return random.Random(derive(self._stage.seed, "first")).choices(tokens, [s**_EVENNESS for s in shares], k=count)

    def _as_prompts(self, requests: list[str]) -> list[Tokens]:
        layout = self._base.layout
        return [layout.prompt((), one) for one in layout.encode([Example("", text, ("",)) for text in requests]) if one]
