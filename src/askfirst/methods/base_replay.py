"""Replay of the base's own skills: the original base writes chats or free text, and the model is held to it on those.

The base is the same in every stage, so the target does not drift as the model learns.
"""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING

from askfirst.engine.resuming import Ticker
from askfirst.engine.sequences import Prompt, Tokens
from askfirst.errors import InputError
from askfirst.events import Note, ticker
from askfirst.model.layout import Encoded
from askfirst.records import BASE_SKILLS, Retention
from askfirst.seeds import derive
from askfirst.tasks import Example, Task
from askfirst.training.batches import Pool
from askfirst.training.objective import Item
from askfirst.training.part import Part, Stage, StagePlan, Training, Workload

if TYPE_CHECKING:
    from askfirst.model.language_model import LanguageModel

_REQUEST_TOKENS, _REPLY_TOKENS, _TOP_K, _SOFT_TOKENS = 48, 48, 50, 16
_EPOCHS_OF_TEXTS, _FEWEST_TEXTS = 2, 16
_PROBES, _PROBE_TOKENS = 32, 16

Text = tuple[Tokens, Tokens]
"""A prompt, and what the base wrote after it."""


@dataclass
class BaseReplay(Part):
    """Mixes `share` of the base's texts for each new example into every epoch, and watches the base's skills."""

    share: float

    def before_training(self, stage: Stage, training: Training) -> None:
        from askfirst.engine.likelihood import likeliest

        shown, settings = self._shown(stage.plan), stage.plan.settings
        count = shown * min(_EPOCHS_OF_TEXTS, settings.epochs_for(stage.plan.size))
        probes = _PROBES if settings.probes and not self.state else 0
        with _original(stage.model) as base:
            writer = _Writer(base, stage)
            # A request that resembles a task's text, but lacks its question, must still get a chat answer.
            alike = writer.requests_like(training, count // 2)
            own = writer.own_prompts(count - len(alike) + probes)
            texts = writer.continued([*own, *alike])
            watched = texts[: min(probes, len(own) // 2)]
            texts = texts[len(watched) :]
            soft = likeliest(base.backbone, texts, _SOFT_TOKENS)
            self._keep_probes(base, [(prompt, written[:_PROBE_TOKENS]) for prompt, written in watched])
        if not settings.probes:
            self.state.clear()
        nothing = Encoded((), (), ())
        items = [Item(nothing, (), True, soft=own, text=a + b) for (a, b), own in zip(texts, soft, strict=True)]
        random.Random(derive(stage.seed, "base")).shuffle(items)
        training.old += [Pool(items, shown)] if items else []

    def retention(self, model: LanguageModel) -> dict[str, Retention]:
        """The probability that the model gives to a token of the base's writing, as a share of the base's own."""
        if not self.state:
            return {}
        then = self.state["log_probabilities"].tolist()
        texts = [
            (tuple(self.state[f"prompt {at}"].tolist()), tuple(self.state[f"written {at}"].tolist()))
            for at in range(len(then))
        ]
        changes = zip(model.log_probabilities(texts), then, texts, strict=True)
        shares = [math.exp(min(0, now - before) / len(written)) for now, before, (_, written) in changes]
        return {BASE_SKILLS: Retention(estimate=100 * fmean(shares), probes=len(shares))}

    def workload(self, plan: StagePlan, old: Sequence[Task]) -> Workload:
        return Workload(trained=self._shown(plan) * plan.settings.epochs_for(plan.size), read=2 * self._shown(plan))

    def _shown(self, plan: StagePlan) -> int:
        return max(_FEWEST_TEXTS, math.ceil(self.share * plan.size))

    def _keep_probes(self, base: LanguageModel, texts: list[Text]) -> None:
        import torch

        for at, (prompt, written) in enumerate(texts):
            self.state |= {f"prompt {at}": torch.tensor(prompt), f"written {at}": torch.tensor(written)}
        if texts:
            self.state["log_probabilities"] = torch.tensor(base.log_probabilities(texts))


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
        prompts = [
            Prompt(header, _REQUEST_TOKENS, derive(self._stage.seed, "request", n)) for n in range(count * 3 // 2)
        ]
        written = base.decode(prompts, self._progress, _TOP_K)
        requests = list(dict.fromkeys(text for one in written if one.ended and (text := layout.text(one.tokens))))
        if len(requests) < count / 4:
            problem = f"{base.settings.base} wrote only {len(requests)} of {count} requests to rehearse its skills on"
            if base.settings.keep_base is not None:
                raise InputError(f"{problem}. Choose an instruction-tuned base, or give --keep-base 0.")
            self._stage.listener(Note(f"{problem}, so they may fade. --keep-base 0 saves the attempt."))
        return self._as_prompts(requests[:count])

    def requests_like(self, training: Training, count: int) -> list[Tokens]:
        """Texts of the new task and of the replayed ones, as requests with no question."""
        items = [*training.new, *(item for pool in training.old for item in pool.items)] if self._chats else []
        contexts = list(dict.fromkeys(item.example.context[:_REQUEST_TOKENS] for item in items if item.example.context))
        chosen = random.Random(derive(self._stage.seed, "alike")).sample(contexts, min(count, len(contexts)))
        return self._as_prompts(list(map(self._base.layout.text, chosen)))

    def continued(self, prompts: list[Tokens]) -> list[Text]:
        """Each prompt with its greedy reply or sampled text. One that was cut short is not taught to end there."""
        base, seed = self._base, self._stage.seed
        begun = [Prompt(prompt, _REPLY_TOKENS, derive(seed, "text", n)) for n, prompt in enumerate(prompts)]
        written = base.decode(begun, self._progress, 1 if self._chats else _TOP_K)
        endings = [(*one.tokens, *[base.layout.end] * one.ended) for one in written]
        return [(prompt, ending) for prompt, ending in zip(prompts, endings, strict=True) if ending]

    def _as_prompts(self, requests: list[str]) -> list[Tokens]:
        layout = self._base.layout
        return [layout.prompt((), one) for one in layout.encode([Example("", text, ("",)) for text in requests]) if one]
