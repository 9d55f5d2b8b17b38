"""A row of a results table: a method with those of its choices that matter to it."""

from typing import NamedTuple

from askfirst.methods.recipes import RECIPES, with_format
from askfirst.records.settings import DEFAULT_GAMMA, Settings


class Variant(NamedTuple):
    """A method with its choices. `begin` and `gamma` are None where they have no effect; `other` has the rest."""

    method: str
    format: str
    begin: str | None = None
    gamma: float | None = None
    other: str = ""

    def __str__(self) -> str:
        token = {"task": "T", "gen": "G", None: ""}[self.begin]
        gamma = "" if self.gamma is None else f"γ={self.gamma:g}"
        return " ".join(filter(None, [self.method, self.format, token, gamma, self.other]))


def variant_of(settings: Settings) -> Variant:
    """The row that these settings belong in. A plug-in's method that is not loaded is taken to use every choice."""
    recipe = RECIPES.get(settings.method)
    replays = recipe is None or any(part.replays for part in recipe.parts)
    writes = replays or bool(recipe and recipe.lm_weight) or bool(settings.lm_weight)
    gamma = DEFAULT_GAMMA if settings.gamma is None else settings.gamma
    overridden = settings.model_dump(include={"lm_weight", "rq_weight"}, exclude_none=True)
    return Variant(
        settings.method,
        settings.format or "",
        settings.begin if writes else None,
        gamma if replays else None,
        " ".join(f"{name}={value:g}" for name, value in overridden.items()),
    )


def default_variant() -> Variant:
    return variant_of(with_format(Settings()))
