"""A method is a recipe: a value that names a layout, loss weights, a source of replay and, perhaps, a teacher."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sized
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Literal, Protocol

from askfirst.errors import InputError, suggest
from askfirst.method.ewc import OnlineEWC
from askfirst.settings import Settings

if TYPE_CHECKING:
    from torch import Tensor

    from askfirst.method.replay import Replay, Sample

    Tensors = dict[str, Tensor]


class Loss(Protocol):
    """A term added to every step's loss."""

    def value(self, parameters: Tensors, kept: Tensors) -> Tensor | None:
        """`kept` is what `keep` returned after the stage before; it is empty in the first."""

    def keep(self, parameters: Tensors, kept: Tensors, gradients: Iterator[Tensors]) -> Tensors:
        """Called when a stage has been trained. `gradients` yields one example's QA gradient at a time."""


@dataclass(frozen=True, kw_only=True)
class Refinements:
    """What can be added to the paper's method. The defaults add nothing."""

    from_question: bool = False
    """Give the model a task's stored questions, each as often as it was asked, and sample only the rest."""
    soft_targets: int = 0
    """Train a sample towards so many of the old model's likeliest tokens."""
    pool: int = 1
    """Generate up to so many epochs' worth of samples, and show them in turn."""
    from_label: bool = False
    """Replay each label in its share. With `from_question`, the model learns to write a text for a given label."""
    still_words: bool = False
    """After the first stage, leave alone the embeddings of the words that the new data does not use."""
    anchor: float = 0.0
    """Pull the weights back, with this strength, along the directions that the replayed samples rely on."""


@dataclass(frozen=True)
class Recipe:
    """`keeps_data` stores the real examples for `replay`; `joint` learns all the tasks in one stage."""

    name: str
    format: Literal["bqca", "bcqa", "chat"] = "bqca"
    _: KW_ONLY
    lm_weight: float = 0.0
    rq_weight: float = 0.0
    replay: Callable[[Replay], list[Sample]] | None = None
    loss: Loss | None = None
    teacher_temperature: float | None = None
    keeps_data: bool = False
    joint: bool = False
    refinements: Refinements = Refinements()

    def cues(self, labels: Sized, question: str | None) -> bool:
        """Whether such a task is written from its labels. Plain sampling covers two well enough."""
        wanted = self.refinements.from_question and self.refinements.from_label
        return wanted and self.lm_weight > 0 and self.format != "bcqa" and len(labels) > 2 and question is not None


def generated(replay: Replay) -> list[Sample]:
    return replay.generate_all(replay.quotas)


def real(replay: Replay) -> list[Sample]:
    return [sample for task, count in replay.quotas.items() for sample in replay.draw_real(task, count)]


_PLUS = Refinements(from_question=True, soft_targets=8, pool=3, from_label=True, still_words=True, anchor=5.0)
RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe("aqf-rq", "bqca", lm_weight=0.25, rq_weight=0.2, replay=generated),
        Recipe("aqf-rq-plus", "bqca", lm_weight=0.25, rq_weight=0.2, replay=generated, refinements=_PLUS),
        Recipe("lamol", "bcqa", lm_weight=0.25, replay=generated),
        Recipe("lamol-real", "bcqa", lm_weight=0.25, replay=real, keeps_data=True),
        Recipe("l2kd", "bcqa", lm_weight=0.25, replay=generated, teacher_temperature=2.0),
        Recipe("finetune", "bcqa"),
        Recipe("multitask", "bcqa", joint=True),
        Recipe("ewc", "bcqa", loss=OnlineEWC()),
    )
}
BUILT_IN = frozenset(RECIPES)


def register_recipe(recipe: Recipe) -> None:
    """Make `recipe.name` a method."""
    if recipe.name in BUILT_IN:
        raise InputError(f"{recipe.name} is a built-in method. Give your recipe another name.")
    RECIPES[recipe.name] = recipe


def recipe_for(settings: Settings) -> Recipe:
    """The named recipe, with whatever the settings override."""
    if settings.method not in RECIPES:
        raise InputError(f"There is no method {settings.method!r}. {suggest(settings.method, RECIPES)}")
    overrides = settings.model_dump(include={"format", "lm_weight", "rq_weight"}, exclude_none=True)
    recipe = replace(RECIPES[settings.method], **overrides)
    if recipe.rq_weight and recipe.format == "bcqa":
        raise InputError(
            "Replaying questions needs the question first, but the format is bcqa, which the baselines choose unless "
            "told otherwise and a model keeps for life. "
            "Use --method lamol or --rq-weight 0, or a new model with --format bqca."
        )
    return recipe
