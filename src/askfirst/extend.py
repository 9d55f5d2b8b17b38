"""All that a plug-in needs to add a source of replay, a loss or a metric."""

from askfirst.method.ewc import OnlineEWC
from askfirst.method.recipes import RECIPES, Loss, Recipe, generated, register_recipe
from askfirst.method.replay import Replay, Sample
from askfirst.tasks import Example, register_metric

__all__ = [
    "RECIPES",
    "Example",
    "Loss",
    "OnlineEWC",
    "Recipe",
    "Replay",
    "Sample",
    "generated",
    "register_metric",
    "register_recipe",
]
