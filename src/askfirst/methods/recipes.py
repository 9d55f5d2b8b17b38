"""The built-in methods, and the registry that plug-ins add theirs to."""

from askfirst.errors import InputError, suggest
from askfirst.methods.anchor import Anchor
from askfirst.methods.distillation import Distillation
from askfirst.methods.early_stopping import EarlyStopping
from askfirst.methods.ewc import OnlineEWC
from askfirst.methods.frozen_embeddings import FrozenEmbeddings
from askfirst.methods.frozen_layers import FrozenLayers
from askfirst.methods.label_cues import LabelCues
from askfirst.methods.memory_check import MemoryCheck
from askfirst.methods.orthogonal_adapters import OrthogonalAdapters
from askfirst.methods.question_cues import QuestionCues
from askfirst.methods.recipe import Recipe
from askfirst.methods.rehearsal import Rehearsal, generated, real
from askfirst.methods.sampled_softmax import SampledSoftmax
from askfirst.methods.shape_cues import ShapeCues
from askfirst.methods.soft_targets import SoftTargets
from askfirst.records.settings import Settings

_BUILT_IN = (
    Recipe("aqf-rq", "bqca", [Rehearsal(generated)], lm_weight=0.25, rq_weight=0.2),
    Recipe(
        "aqf-rq-plus",
        "bqca",
        [Rehearsal(generated, epochs=3), QuestionCues(), SoftTargets(8), LabelCues(), FrozenEmbeddings(), Anchor(5.0)],
        lm_weight=0.25,
        rq_weight=0.2,
    ),
    Recipe(
        "aqf-rq-memory",
        "bqca",
        [
            Rehearsal(generated, epochs=3, per_label=4, enough=2 / 3),
            MemoryCheck(),
            QuestionCues(),
            SoftTargets(8),
            LabelCues(every=2),
            ShapeCues(),
            FrozenEmbeddings(),
            FrozenLayers(1 / 3, lr_multiplier=3.0, replay_lr_multiplier=2.0),
            SampledSoftmax(4096),
            EarlyStopping(0.8),
            # It comes last, so that it leaves out the frozen layers.
            Anchor(5.0, tokens=10_000, samples=100),
        ],
        lm_weight=0.25,
        rq_weight=0.2,
        keep_base=0.05,
        remembers=True,
        question_last=True,
    ),
    Recipe("memory", remembers=True, trains=False),
    Recipe("lamol", "bcqa", [Rehearsal(generated)], lm_weight=0.25),
    Recipe("lamol-real", "bcqa", [Rehearsal(real)], lm_weight=0.25, keeps_data=True),
    Recipe("l2kd", "bcqa", [Rehearsal(generated), Distillation(2.0)], lm_weight=0.25),
    Recipe("finetune", "bcqa"),
    Recipe("multitask", "bcqa", joint=True),
    Recipe("ewc", "bcqa", [OnlineEWC()]),
    Recipe("o-lora", "bqca", [OrthogonalAdapters(rank=8, weight=0.5, lr_multiplier=5.0)]),
)
RECIPES = {recipe.name: recipe for recipe in _BUILT_IN}
BUILT_IN = frozenset(RECIPES)


def register_recipe(recipe: Recipe) -> None:
    """Make `recipe.name` a method."""
    if recipe.name in BUILT_IN:
        raise InputError(f"{recipe.name} is a built-in method. Give your recipe another name.")
    RECIPES[recipe.name] = recipe


def with_format(settings: Settings) -> Settings:
    """The settings with their method's format, and in a chat model its `keep_base`, unless they name their own."""
    recipe = recipe_for(settings)
    settings = settings.updated({"format": settings.format or recipe.format})
    unset = settings.format == "chat" and settings.keep_base is None
    return settings.updated({"keep_base": recipe.keep_base}) if unset and recipe.keep_base else settings


def recipe_for(settings: Settings) -> Recipe:
    """The recipe that the settings name, unless it cannot work with them."""
    if (recipe := RECIPES.get(settings.method)) is None:
        remedy = (
            f"{suggest(settings.method, RECIPES)} If a plug-in defines it, add --plugin FILE, or in Python import it."
        )
        raise InputError(f"There is no method {settings.method!r}. {remedy}")
    plan = recipe.stage([], settings)
    if (settings.format or recipe.format) == "bcqa" and plan.rq_weight:
        raise InputError(
            "Replaying questions needs the question first, but the format is bcqa, which the baselines choose unless "
            "told otherwise and a model keeps for life. "
            "Use --method lamol or --rq-weight 0, or a new model with --format bqca."
        )
    for part in recipe.parts:
        part.check(plan)
    return recipe
