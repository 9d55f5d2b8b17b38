"""The three sizes at which an experiment runs, and how to tell which one a finished run had."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path, PurePath
from typing import Any

from pydantic import BaseModel

from askfirst.basics.toml_files import read_toml
from askfirst.errors import InputError, suggest
from askfirst.records import StageRecord
from askfirst.records.settings import BOOKKEEPING, Settings

CUSTOM = "custom"
OF_THE_METHOD = frozenset({"method", "format", "begin", "gamma", "lm_weight", "rq_weight"})

_FREE = OF_THE_METHOD | BOOKKEEPING | {"base", "revision", "encoder", "seed", "token_budget"}


class Scale(BaseModel):
    """The settings of one size of experiment. A run may change those in `free`, and still be of this scale.

    `instead` replaces one benchmark by another, and `tasks` holds the limits of those that get fewer examples.
    """

    settings: dict[str, Any]
    free: set[str] = set()
    instead: dict[str, str] = {}
    tasks: dict[str, dict[str, int]] = {}


@cache
def scales() -> dict[str, Scale]:
    return {name: Scale(**table) for name, table in read_toml(Path(__file__).with_name("scales.toml")).items()}


def scale_named(name: str) -> Scale:
    if name not in scales():
        raise InputError(f"There is no scale {name!r}. {suggest(name, scales())}")
    return scales()[name]


def scale_of(stages: Sequence[StageRecord]) -> str:
    """The scale whose settings every stage had, however the run was started; otherwise `CUSTOM`."""
    return next((name for name in scales() if all(_fits(stage, name) for stage in stages)), CUSTOM)


def base_name(base: str) -> str:
    """A base's name without its owner, which the hub's oldest models are also known by."""
    return PurePath(base).name.lower()


def _fits(stage: StageRecord, name: str) -> bool:
    scale, first = scales()[name], next(iter(stage.tasks), "")
    if name != "smoke" and stage.settings.base.lower() not in {base := scale.settings["base"], base_name(base)}:
        return False
    wanted: dict[str, Any] = Settings().model_dump() | scale.settings | scale.tasks.get(first, {})
    actual = stage.settings.model_dump(exclude=scale.free | _FREE)
    return all(value in (wanted[k] if isinstance(wanted[k], list) else [wanted[k]]) for k, value in actual.items())
