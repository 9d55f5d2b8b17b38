"""All that a plug-in needs to add a source of replay, a loss or a metric."""

from types import MappingProxyType

from askfirst.method import recipes
from askfirst.method.ewc import OnlineEWC
from askfirst.method.recipes import Loss, Recipe, Refinements, generated, register_recipe
from askfirst.method.replay import Replay, Sample
from askfirst.tasks import Example, register_metric

RECIPES = MappingProxyType(recipes.RECIPES)

__all__ = [
    "RECIPES",
    "Example",
    "Loss",
    "OnlineEWC",
    "Recipe",
    "Refinements",
    "Replay",
    "Sample",
    "generated",
    "register_metric",
    "register_recipe",
]
