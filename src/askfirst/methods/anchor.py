"""The anchor: a pull of each linear layer back to where it began, along the input directions that old tasks rely on.

A layer's move changes its output only through the inputs that it gets. With O and N the second moments of the old and
the new data's inputs, (O + 3N + 0.1)⁻¹O keeps of a move the part that the old data would notice and the new can spare.
"""

from __future__ import annotations

import math
import random
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import fmean
from typing import TYPE_CHECKING

from askfirst.data import Task
from askfirst.events import ticker
from askfirst.lm.engine.hardware import Hardware
from askfirst.lm.engine.sequences import Tokens
from askfirst.records import TaskRecord
from askfirst.training.objective import Item
from askfirst.training.part import Part, Stage, StagePlan, Training, Workload

if TYPE_CHECKING:
    from torch import Tensor

    from askfirst.lm.engine.moments import LinearLayer

_NEW_WEIGHT, _FLOOR = 3.0, 0.1
# A pull costs about as much as a step, so several steps share one.
_PULLS, _FEWEST_STEPS_TO_A_PULL = 30, 4
# The most that is read, of the old data and again of the new, to find the directions that each relies on.
_MOST_EXAMPLES, _MOST_TOKENS = 600, 32_768
# A few texts stand for all of a base's skills, so those rely on the anchor more than an old task does.
_STRONGER_FOR_THE_BASE = 5.0
_STRONGER_FOR_A_HIGHER_RATE = 2


@dataclass
class Anchor(Part):
    """Pulls the weights back every few steps, and harder where they learn faster than `lr`.

    Over a stage of linear decay, a move that only replay notices shrinks by e^-`strength`. Under the shortcuts it reads
    only `tokens` of the old data and as many of the new, or `samples` of them if those are longer.
    """

    strength: float
    tokens: int = _MOST_TOKENS
    samples: int = 0
    can_be_sharded = True

    def acts(self, plan: StagePlan) -> bool:
        # A first stage has old data only if the base's own texts are replayed.
        return bool(plan.number or plan.settings.keep_base)

    def before_training(self, stage: Stage, training: Training) -> None:
        from askfirst.lm.engine.frozen import freezing
        from askfirst.lm.engine.moments import input_moments, linear_layers

        self._training, self._processes = training, stage.model.backbone.processes
        self._held: dict[LinearLayer, list[tuple[Tensor, Tensor]]] = {}
        settings = stage.plan.settings
        self._strength = self.strength * (_STRONGER_FOR_THE_BASE if settings.keep_base else 1)
        self._strength *= 1 + _STRONGER_FOR_A_HIGHER_RATE * max(training.optimisation.lr / settings.lr - 1, 0)
        if replayed := training.replayed:
            tokens = self._tokens_to_read(replayed, stage)
            with freezing(backbone := stage.model.backbone, training.optimisation.frozen_layers):
                layers = linear_layers(backbone)
            olds, news = (
                input_moments(
                    backbone, layers, _some(items, tokens, stage), ticker(stage.listener, f"reading the {age} data")
                )
                for age, items in (("old", replayed), ("new", training.new))
            )
            # Each pair of moments is freed as soon as it is used.
            for layer in layers:
                with layer.blocks(self._processes) as blocks:
                    own = zip(blocks, olds.pop(0), news.pop(0), strict=True)
                    self._held[layer] = [
                        (weight.clone(), _noticed(old, new, backbone.hardware)) for weight, old, new in own
                    ]

    def after_step(self, done: int, steps: int) -> None:
        from askfirst.lm.engine.inference import linear

        period, schedule = max(_FEWEST_STEPS_TO_A_PULL, steps // _PULLS), self._training.optimisation
        if done % period == 0:
            # Under linear decay the mean rate is half the peak, and the shares add up to 1.
            share = sum(schedule.rate(step, steps) for step in range(done - period, done)) / (steps * schedule.lr / 2)
            shrinking = math.expm1(-self._strength * share)
            for layer, held in self._held.items():
                with layer.blocks(self._processes) as blocks:
                    for weight, (start, noticed) in zip(blocks, held, strict=True):
                        moved = (weight - start).T.to(noticed.dtype).contiguous()
                        weight.add_(linear(noticed, moved, None), alpha=shrinking)

    def workload(self, plan: StagePlan, old: Sequence[Task | TaskRecord]) -> Workload:
        return Workload(read=2 * min(plan.size, _MOST_EXAMPLES))

    def _tokens_to_read(self, replayed: Sequence[Item], stage: Stage) -> int:
        # The base's skills rest on the anchor, and its texts are long.
        if not stage.plan.settings.shortcuts or stage.plan.settings.keep_base or self.tokens >= _MOST_TOKENS:
            return _MOST_TOKENS
        length = fmean(len(stage.model.layout.sequence(item.begin, item.example)) for item in replayed)
        return min(_MOST_TOKENS, max(self.tokens, round(self.samples * length)))


def _noticed(old: Tensor, new: Tensor, hardware: Hardware) -> Tensor:
    from askfirst.lm.engine.moments import solve

    total = old + _NEW_WEIGHT * new
    total.diagonal().add_(_FLOOR)
    # A pull is a small share of a small move, which fp16 would lose.
    return solve(total, old).to(hardware.dtype if hardware.precision == "bf16" else old.dtype).contiguous()


def _some(items: Sequence[Item], tokens: int, stage: Stage) -> list[Tokens]:
    drawn = random.Random(stage.seed).sample(items, min(len(items), _MOST_EXAMPLES))
    asked = [(item.text or stage.model.layout.sequence(stage.model.asking, item.example))[:-1] for item in drawn]
    return asked[: 1 + bisect(list(accumulate(map(len, asked))), tokens)]
