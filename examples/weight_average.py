"""A plug-in with a part of its own: after each later stage, move the weights halfway back to where they began."""

from dataclasses import dataclass

from askfirst.extend import RECIPES, Part, register_recipe


@dataclass
class WeightAverage(Part):
    share: float
    needs_old_tasks = True

    def before_training(self, stage, training):
        self.start = {name: weight.detach().clone() for name, weight in stage.model.backbone.trainable().items()}

    def after_stage(self, stage, training):
        for name, weight in stage.model.backbone.trainable().items():
            weight.data.lerp_(self.start[name], self.share)


register_recipe(RECIPES["aqf-rq"].adding("aqf-rq-averaged", WeightAverage(0.5)))
