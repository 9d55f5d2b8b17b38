"""A shortcut: only the upper layers learn, and faster."""

from dataclasses import dataclass, replace

from askfirst.training.part import Part, Stage, StagePlan, Training

# The width of the models on which the multipliers were chosen.
_TUNED_WIDTH = 768
_SHARE_IN_A_KEPT_BASE = 0.5


@dataclass
class FrozenLayers(Part):
    """Freezes the words' embeddings and the lowest `share` of the layers, and multiplies the others' learning rate.

    Faster layers forget more, so beside replay they get only the `replay_lr_multiplier`. A step of Adam moves a wider
    layer's output further, so a wider model gets less of either, down to 1. A base whose skills are kept gets none,
    and has half its layers frozen.
    """

    share: float
    lr_multiplier: float
    replay_lr_multiplier: float
    can_be_sharded = True

    def acts(self, plan: StagePlan) -> bool:
        return plan.settings.shortcuts and not plan.settings.lora

    def before_training(self, stage: Stage, training: Training) -> None:
        backbone, now, keeps_base = stage.model.backbone, training.optimisation, stage.plan.settings.keep_base
        if layers := round((_SHARE_IN_A_KEPT_BASE if keeps_base else self.share) * len(backbone.layers)):
            most = 1.0 if keeps_base else self.replay_lr_multiplier if training.replayed else self.lr_multiplier
            lr = now.lr * max(1.0, most * min(1.0, _TUNED_WIDTH / backbone.width))
            training.optimisation = replace(now, frozen_layers=layers, words=now.new_tokens, lr=lr)
