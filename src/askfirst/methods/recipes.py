"""The built-in methods, and the registry that plug-ins add theirs to."""

from dataclasses import replace

from askfirst.errors import InputError, suggest
from askfirst.methods.anchor import Anchor
from askfirst.methods.base_replay import BaseReplay
from askfirst.methods.distillation import Distillation
from askfirst.methods.ewc import OnlineEWC
from askfirst.methods.frozen_embeddings import FrozenEmbeddings
from askfirst.methods.label_cues import LabelCues
from askfirst.methods.label_memory import LabelMemory
from askfirst.methods.language_modelling import LanguageModelling
from askfirst.methods.orthogonal_adapters import OrthogonalAdapters
from askfirst.methods.penalty import Penalty
from askfirst.methods.question_cues import QuestionCues
from askfirst.methods.recipe import Recipe
from askfirst.methods.replay import FreshSamples, Rehearsal, generated, real
from askfirst.methods.replay_per_label import ReplayPerLabel
from askfirst.methods.replay_questions import ReplayQuestions
from askfirst.methods.shortcuts import (
    FewerCues,
    FewerTopUps,
    FrozenLayers,
    SampledSoftmax,
    Shortcut,
    ShortReading,
    StopWhenLearned,
)
from askfirst.methods.soft_targets import SoftTargets
from askfirst.records.settings import BASE_SHARE_OF_A_CHAT, Settings
from askfirst.training.part import Part

AQF_RQ = Recipe("aqf-rq", "bqca", [LanguageModelling(0.25), Rehearsal(generated), ReplayQuestions(0.2)])
PLUS = AQF_RQ.adding(
    "aqf-rq-plus", QuestionCues(), SoftTargets(8), FreshSamples(3), LabelCues(), FrozenEmbeddings(), Anchor(5.0)
)
SHORTCUTS = (
    FrozenLayers(1 / 3, pace=3.0, later_pace=2.0),
    SampledSoftmax(4096),
    FewerCues(2),
    FewerTopUps(2 / 3),
    ShortReading(10_000, samples=100),
    StopWhenLearned(0.8),
)
# The anchor comes after the shortcuts, so that it leaves out the layers that are still.
WITH_MEMORY = Recipe(
    "aqf-rq-memory",
    "bqca",
    [LabelMemory(), *PLUS.parts[:-1], ReplayPerLabel(4), *SHORTCUTS, PLUS.parts[-1]],
    keep_base=BASE_SHARE_OF_A_CHAT,
)
LAMOL = Recipe("lamol", "bcqa", [LanguageModelling(0.25), Rehearsal(generated)])

RECIPES = {
    recipe.name: recipe
    for recipe in (
        AQF_RQ,
        PLUS,
        LAMOL,
        Recipe("lamol-real", "bcqa", [LanguageModelling(0.25), Rehearsal(real)], keeps_data=True),
        LAMOL.adding("l2kd", Distillation(2.0)),
        Recipe("finetune", "bcqa"),
        Recipe("multitask", "bcqa", joint=True),
        Recipe("ewc", "bcqa", [Penalty(OnlineEWC())]),
    )
}
# A plug-in may have had the name of any later recipe first, and then keeps it.
_RESERVED = frozenset(RECIPES)
RECIPES |= {
    recipe.name: recipe
    for recipe in (
        WITH_MEMORY,
        Recipe("memory", parts=[LabelMemory()], trains=False),
        Recipe("o-lora", parts=[OrthogonalAdapters(rank=8, weight=0.5, pace=5.0)]),
    )
}
BUILT_IN = set(RECIPES)
# A few texts stand for all of a base's skills, so those rely on the anchor more than an old task does.
_STRONGER_FOR_THE_BASE = 5.0


def register_recipe(recipe: Recipe) -> None:
    """Make `recipe.name` a method."""
    if recipe.name in _RESERVED:
        raise InputError(f"{recipe.name} is a built-in method. Give your recipe another name.")
    RECIPES[recipe.name] = recipe
    BUILT_IN.discard(recipe.name)


def with_format(settings: Settings) -> Settings:
    """The settings with their method's format, and in a chat model its `keep_base`, unless they name their own."""
    recipe = recipe_for(settings)
    settings = settings.updated({"format": recipe.format})
    unset = recipe.format == "chat" and settings.keep_base is None and not settings.base_share
    return settings.updated({"keep_base": recipe.keep_base}) if unset and recipe.keep_base else settings


def recipe_for(settings: Settings, *, with_memory: bool = False) -> Recipe:
    """The named recipe, with whatever the settings override, and with the label memory if the model needs it."""
    if settings.method not in RECIPES:
        remedy = (
            f"{suggest(settings.method, RECIPES)} If a plug-in defines it, add --plugin FILE, or in Python import it."
        )
        raise InputError(f"There is no method {settings.method!r}. {remedy}")
    overrides = settings.model_dump(include={"format", "lm_weight", "rq_weight"}, exclude_none=True)
    recipe = replace(RECIPES[settings.method], **overrides)
    if settings.base_share and recipe.trains:
        # It comes first, so that the anchor counts the base's texts among the old data.
        recipe = replace(recipe, parts=(BaseReplay(settings.base_share), *map(_sparing_the_base, recipe.parts)))
    if not settings.shortcuts:
        recipe = replace(recipe, parts=tuple(part for part in recipe.parts if not isinstance(part, Shortcut)))
    if with_memory and LabelMemory() not in recipe.parts:
        recipe = replace(recipe, parts=(LabelMemory(), *recipe.parts))
    if settings.lora and any(isinstance(part, OrthogonalAdapters) for part in recipe.parts):
        raise InputError(f"{recipe.name} makes adapters of its own. Use it on a model without --lora.")
    if recipe.rq_weight and recipe.format == "bcqa":
        raise InputError(
            "Replaying questions needs the question first, but the format is bcqa, which the baselines choose unless "
            "told otherwise and a model keeps for life. "
            "Use --method lamol or --rq-weight 0, or a new model with --format bqca."
        )
    return recipe


def _sparing_the_base(part: Part) -> Part:
    """The part as it is set beside the base's replay: a stronger anchor, more still layers, and no faster rate."""
    if isinstance(part, Anchor):
        return replace(part, strength=part.strength * _STRONGER_FOR_THE_BASE)
    return replace(part, share=0.5, pace=1.0, later_pace=1.0) if isinstance(part, FrozenLayers) else part
