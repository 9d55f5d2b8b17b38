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

from askfirst.basics.seeds import derive
from askfirst.data import Task
from askfirst.errors import InputError
from askfirst.lm.engine.sequences import Tokens
from askfirst.lm.layout import Encoded
from askfirst.methods.base_writing import BaseText, BaseWriter
from askfirst.records import BASE_SKILLS, Retention, TaskRecord
from askfirst.training.batches import Pool
from askfirst.training.objective import Item
from askfirst.training.part import Part, Stage, StagePlan, Training, Workload

if TYPE_CHECKING:
    from askfirst.lm.language_model import LanguageModel

_EPOCHS_OF_TEXTS, _FEWEST_TEXTS = 3, 16
_PROBES, _PROBE_TOKENS, _LEAST_RATIO = 32, 16, 0.1


@dataclass
class BaseReplay(Part):
    """Mixes `keep_base` of the base's texts for each new example into every epoch, and watches the base's skills."""

    can_be_sharded = True

    def acts(self, plan: StagePlan) -> bool:
        return bool(plan.settings.keep_base)

    def before_training(self, stage: Stage, training: Training) -> None:
        shown, settings = self._shown(stage.plan), stage.plan.settings
        # Probes are set aside even if none is kept, so that --no-probes does not change what is learned.
        count, probes = self._written(stage.plan), _PROBES
        with _original(stage.model) as base:
            writer = BaseWriter(base, stage)
            third = count // 3 if writer.chats else 0
            # A request that resembles a task's text, but lacks its question, must still get a chat answer.
            alike = writer.about_tasks([*training.new, *training.replayed], third + probes)
            watched_alike, alike = _set_aside(alike, third, probes)
            # The base's own probes are written once, and kept for every later stage.
            if self.state or (stage.plan.number and not settings.probes):
                probes = 0
            rest = count - len(alike) - third
            watched_own, own = _set_aside(writer.own(rest + probes), rest, probes)
            texts = [*own, *writer.about_passages(own, third), *alike]
            if settings.probes:
                self._keep(_probes(base, watched_own))
                # These hold users' texts, so they last only as long as the stage.
                self._alike = _probes(base, watched_alike)
            else:
                self.state, self._alike = {}, []
        nothing = Encoded((), (), ())
        items = [Item(nothing, (), True, soft=one.soft, text=one.prompt + one.written) for one in texts]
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
        return max(_FEWEST_TEXTS, math.ceil((plan.settings.keep_base or 0) * plan.size))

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


def _set_aside(texts: list[BaseText], to_learn: int, to_watch: int) -> tuple[list[BaseText], list[BaseText]]:
    """The texts to watch and those to learn. If there are too few for both, the first may still take half."""
    count = max(len(texts) - to_learn, min(to_watch, len(texts) // 2))
    return texts[:count], texts[count:]


def _probes(base: LanguageModel, texts: Sequence[BaseText | _Watched]) -> list[_Watched]:
    from askfirst.lm.engine.likelihood import token_log_probabilities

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
