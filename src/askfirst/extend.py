"""All that a plug-in needs to add a part, a source of replay, a loss or a metric."""

from types import MappingProxyType

from askfirst.methods import recipes
from askfirst.methods.ewc import OnlineEWC
from askfirst.methods.penalty import Loss
from askfirst.methods.recipe import Recipe, Refinements
from askfirst.methods.recipes import register_recipe
from askfirst.methods.replay import generated
from askfirst.methods.sampling import Replay
from askfirst.model.answering import Answer
from askfirst.model.writing import Sample
from askfirst.tasks import Example, register_metric
from askfirst.training.part import Part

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
