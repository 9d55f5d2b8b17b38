"""O-LoRA (Wang et al. 2023): each task gets new low-rank factors, held orthogonal to those of the earlier tasks.

A task's factors never change after its stage, so they are merged into the weights. Only their input sides are kept.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from askfirst.basics.seeds import derive
from askfirst.errors import InputError
from askfirst.training.part import Part, Stage, StagePlan, Training

if TYPE_CHECKING:
    from torch import Tensor

_ALPHA_FOR_A_RANK, _DROPOUT = 4, 0.1
_INPUT_SIDE = ".lora_A."


@dataclass
class OrthogonalAdapters(Part):
    """Trains only factors B·A of this `rank`, at a higher rate, and adds `weight`·Σ|A_old·Aᵀ| to the loss."""

    rank: int
    weight: float
    lr_multiplier: float

    def check(self, plan: StagePlan) -> None:
        if plan.settings.lora:
            raise InputError(f"{plan.settings.method} makes adapters of its own. Use it on a model without --lora.")

    def before_training(self, stage: Stage, training: Training) -> None:
        from askfirst.lm.engine.lora import add_attention_adapters

        backbone, now = stage.model.backbone, training.optimisation
        self._learning = list(backbone.trainable().values())
        self._adapters = add_attention_adapters(
            backbone.model, self.rank, _ALPHA_FOR_A_RANK * self.rank, _DROPOUT, derive(stage.seed, "factors")
        )
        # Our markers are new to the base, so they learn at first. Every later task relies on them as they are then.
        markers = () if self.state else now.new_tokens
        for layer in (backbone.model.get_input_embeddings(), backbone.model.get_output_embeddings()):
            layer.weight.requires_grad_(bool(markers))
        training.optimisation = replace(
            now,
            lr=now.lr * self.lr_multiplier,
            new_token_pace=now.new_token_pace / self.lr_multiplier,
            new_tokens=markers,
            words=markers,
        )

    def loss(self, parameters: dict[str, Tensor]) -> Tensor | None:
        import torch

        overlaps = [(old @ parameters[name].T).abs().sum() for name, old in self.state.items()]
        return self.weight * torch.stack(overlaps).sum() if overlaps else None

    def after_stage(self, stage: Stage, training: Training) -> None:
        import torch

        for name, new in stage.model.backbone.trainable().items():
            if _INPUT_SIDE in name:
                self.state[name] = torch.cat([self.state.get(name, new[:0]), new]).detach()
        self._adapters.merge_and_unload()
        for weight in self._learning:
            weight.requires_grad_(True)
