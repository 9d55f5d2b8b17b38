"""All that a plug-in needs to write a method or a metric."""

from types import MappingProxyType

from askfirst.data import Example, register_metric
from askfirst.lm.writing import Sample
from askfirst.methods import recipes
from askfirst.methods.anchor import Anchor
from askfirst.methods.distillation import Distillation
from askfirst.methods.early_stopping import EarlyStopping
from askfirst.methods.ewc import OnlineEWC, example_gradients
from askfirst.methods.frozen_embeddings import FrozenEmbeddings
from askfirst.methods.frozen_layers import FrozenLayers
from askfirst.methods.label_cues import LabelCues
from askfirst.methods.memory_check import MemoryCheck
from askfirst.methods.orthogonal_adapters import OrthogonalAdapters
from askfirst.methods.question_cues import QuestionCues
from askfirst.methods.recipe import Recipe
from askfirst.methods.recipes import register_recipe
from askfirst.methods.rehearsal import Rehearsal, generated, real
from askfirst.methods.sampled_softmax import SampledSoftmax
from askfirst.methods.shape_cues import ShapeCues
from askfirst.methods.soft_targets import SoftTargets
from askfirst.records.answer import Answer
from askfirst.training.part import Part
from askfirst.training.replay import Replay

RECIPES = MappingProxyType(recipes.RECIPES)

__all__ = [
    "RECIPES",
    "Anchor",
    "Answer",
    "Distillation",
    "EarlyStopping",
    "Example",
    "FrozenEmbeddings",
    "FrozenLayers",
    "LabelCues",
    "MemoryCheck",
    "OnlineEWC",
    "OrthogonalAdapters",
    "Part",
    "QuestionCues",
    "Recipe",
    "Rehearsal",
    "Replay",
    "Sample",
    "SampledSoftmax",
    "ShapeCues",
    "SoftTargets",
    "example_gradients",
    "generated",
    "real",
    "register_metric",
    "register_recipe",
]
