"""Every setting of a stage, checked before any work starts."""

import math
from collections.abc import Mapping
from os import PathLike
from typing import Any, Literal, Self, TypedDict

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from askfirst.basics.hashing import hash_of
from askfirst.errors import InputError, suggest

FIXED = ("base", "revision", "format", "begin", "objective", "lora")
"""What cannot change once a model's weights have learned something."""

BOOKKEEPING = frozenset({"gradient_checkpointing", "probes", "min_retention", "keep_versions"})
"""What changes no result."""

DEFAULT_GAMMA = 0.2
_LORA_RANK = 16
_LARGEST_SIZE_OWED_REPLAY = 2500
# Neither a command line nor TOML can spell None.
_LIFTED_BY = {"limit": 0, "test_limit": 0, "epochs": "auto", "gamma": "auto", "keep_base": "auto"}
_SWITCHES = {"lora", "gradient_checkpointing", "probes", "shortcuts"}
_ALSO_TAKES = {"batch_size": "paper", "dropout": "base"}
# Pydantic's own words for these speak of parsing.
_KINDS = {"int": "a whole number", "float": "a number", "bool": "true or false"}


class Settings(BaseModel):
    """All the settings. None leaves `format` and the loss weights to the method, and the others to the data."""

    # A stored setting that this release does not know is ignored; `updated` refuses one from a user.
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    base: str = Field("openai-community/gpt2", min_length=1)
    revision: str | None = None
    format: Literal["bqca", "bcqa", "chat"] | None = None
    begin: Literal["task", "gen"] = "task"
    objective: Literal["fused", "paper"] = "fused"
    lora: int = Field(0, ge=0)

    method: str = "aqf-rq-memory"
    encoder: str = Field("sentence-transformers/all-MiniLM-L12-v2", min_length=1)
    gamma: float | None = Field(None, ge=0, le=1)
    keep_base: float | None = Field(None, ge=0, le=1)
    lm_weight: float | None = Field(None, ge=0)
    rq_weight: float | None = Field(None, ge=0)
    marker_weight: float = Field(1.0, gt=0)
    top_k: int = Field(20, ge=1)
    top_up_rounds: int = Field(4, ge=0)

    epochs: int | None = Field(None, ge=1)
    batch_size: int | Literal["paper"] = 8
    lr: float = Field(2e-4, gt=0)
    adam_epsilon: float = Field(1e-8, gt=0)
    weight_decay: float = Field(0.01, ge=0)
    warmup: float = Field(0.05, ge=0, le=1)
    clip: float = Field(1.0, gt=0)
    dropout: float | Literal["base"] = 0.0
    new_token_pace: float = Field(25.0, gt=0)
    shortcuts: bool = True
    softmax_floor: float = Field(0.0, ge=0, lt=1)
    max_length: int = Field(1024, ge=16)
    seed: int = 0
    limit: int | None = Field(None, ge=1)
    test_limit: int | None = Field(None, ge=1)

    token_budget: int | None = Field(None, ge=1)
    gradient_checkpointing: bool = False
    probes: bool = True
    min_retention: float | None = Field(None, ge=0, le=100)
    keep_versions: int = Field(3, ge=1)

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """A checked copy. Anything wrong is an InputError that names the setting."""
        if unknown := [name for name in changes if name not in Settings.model_fields]:
            raise InputError(f"There is no setting {unknown[0]!r}. {suggest(unknown[0], Settings.model_fields)}")
        for name, value in changes.items():
            # Pydantic would read true as 1.
            if isinstance(value, bool) and name not in _SWITCHES:
                raise InputError(f"{name} cannot be {str(value).lower()}, as it is no switch. Give it a value.")
        meant: dict[str, int | None] = {name: None for name, word in _LIFTED_BY.items() if changes.get(name) == word}
        if changes.get("lora") is True:
            meant["lora"] = self.lora or _LORA_RANK
        try:
            new = self.model_validate({**self.model_dump(), **changes, **meant})
        except ValidationError as error:
            raise InputError(_explain(error)) from None
        if isinstance(new.batch_size, int) and new.batch_size < 1:
            raise InputError(f"batch_size is {new.batch_size}. Give a number of at least 1.")
        if isinstance(new.dropout, float) and not 0 <= new.dropout < 1:
            raise InputError(f"dropout is {new.dropout}. Give a rate from 0 to below 1, or 'base'.")
        return new

    @property
    def stays_chat(self) -> bool:
        """Whether a text with no question is a request to a chat model."""
        return self.format == "chat" and bool(self.keep_base)

    def epochs_for(self, examples: int) -> int:
        """The epochs to train for. Few examples need many: 13 for 100, 4 for 1,000, 1 from 7,500."""
        return self.epochs or min(20, max(1, round(130 / math.sqrt(max(examples, 1)))))

    def batch_size_for(self, examples: int) -> int:
        return max(examples // 1500, 4) if self.batch_size == "paper" else self.batch_size

    def replay_for(self, new: int, largest_old: int) -> int:
        """The samples to replay: γ times the new task's size. Unless γ was given, a small task counts as an old one."""
        if self.gamma is not None:
            return math.ceil(round(self.gamma * new, 6))
        return math.ceil(round(DEFAULT_GAMMA * max(new, min(largest_old, _LARGEST_SIZE_OWED_REPLAY)), 6))


class SettingChanges(TypedDict, total=False):
    """The settings as the keywords of `Learner.create` and `learn`, for editors and type checkers."""

    base: str | PathLike[str]
    revision: str | None
    format: Literal["bqca", "bcqa", "chat"] | None
    begin: Literal["task", "gen"]
    objective: Literal["fused", "paper"]
    lora: int | bool
    method: str
    encoder: str | PathLike[str]
    gamma: float | Literal["auto"] | None
    keep_base: float | Literal["auto"] | None
    lm_weight: float | None
    rq_weight: float | None
    marker_weight: float
    top_k: int
    top_up_rounds: int
    epochs: int | Literal["auto"] | None
    batch_size: int | Literal["paper"]
    lr: float
    adam_epsilon: float
    weight_decay: float
    warmup: float
    clip: float
    dropout: float | Literal["base"]
    new_token_pace: float
    shortcuts: bool
    softmax_floor: float
    max_length: int
    seed: int
    limit: int | None
    test_limit: int | None
    token_budget: int | None
    gradient_checkpointing: bool
    probes: bool
    min_retention: float | None
    keep_versions: int


def fingerprint(settings: Settings, *more: object) -> str:
    """A hash of `more` and of the settings that decide a stage's weights."""
    return hash_of(settings.model_dump(exclude={*BOOKKEEPING, "token_budget"}), *more)[:24]


def _explain(error: ValidationError) -> str:
    problem = error.errors()[0]
    name, kind = str(problem["loc"][0]), problem["type"].partition("_")[0]
    # A number out of range may have come from a command line, as text.
    given = problem["input"] if kind in ("greater", "less") else repr(problem["input"])
    rule = f"It should be {_KINDS[kind]}" if kind in _KINDS else problem["msg"].replace("Input", "It", 1)
    if (word := (_LIFTED_BY | _ALSO_TAKES).get(name)) is not None:
        rule += f", or {word!r}"
    return f"{name} cannot be {given}. {rule}."
