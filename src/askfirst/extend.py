"""All that a plug-in needs to add a part, a source of replay, a loss or a metric."""

from types import MappingProxyType

from askfirst.data import Example, register_metric
from askfirst.lm.answering import Answer
from askfirst.lm.writing import Sample
from askfirst.methods import recipes
from askfirst.methods.ewc import OnlineEWC
from askfirst.methods.penalty import Loss
from askfirst.methods.recipe import Recipe, Refinements
from askfirst.methods.recipes import register_recipe
from askfirst.methods.replay import generated
from askfirst.training.part import Part
from askfirst.training.sampling import Replay

RECIPES = MappingProxyType(recipes.RECIPES)

__all__ = [
    "RECIPES",
    "Answer",
    "Example",
    "Loss",
    "OnlineEWC",
    "Part",
    "Recipe",
    "Refinements",
    "Replay",
    "Sample",
    "generated",
    "register_metric",
    "register_recipe",
]
