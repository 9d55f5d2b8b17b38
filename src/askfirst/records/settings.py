"""Every setting of a stage, checked before any work starts."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from askfirst.basics.declaring import check_names, declare, traits_of, validated
from askfirst.basics.hashing import hash_of
from askfirst.errors import InputError

DEFAULT_GAMMA = 0.2
_LORA_RANK = 16
_LARGEST_SIZE_OWED_REPLAY = 2500

FIXED_PANEL = "Fixed when the model is created"
TRAINING_PANEL = "Training (kept for later stages)"
GUARD_PANEL = "Labels and the forgetting guard"
_fixed = partial(declare, panel=FIXED_PANEL)
_training = partial(declare, panel=TRAINING_PANEL)
_memory = partial(declare, panel="Memory (kept for later stages)")
_guard = partial(declare, panel=GUARD_PANEL, changes_results=False)


class Settings(BaseModel):
    """All the settings. None leaves `format` and the loss weights to the method, and the others to the data.

    One that has a help text is also an option of `askfirst learn`.
    """

    # A stored setting that this release does not know is ignored; `updated` refuses one from a user.
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    base: str = _fixed("openai-community/gpt2", "A model's hub name or folder. Default: {default}.", min_length=1)
    revision: str | None = _fixed(None, "The base's branch, tag or commit.")
    format: Literal["bqca", "bcqa", "chat"] | None = _fixed(None, "bqca, bcqa or chat. Default: the method's.")
    begin: Literal["task", "gen"] = _fixed(
        "task", "A begin token for each task, or gen for one in common. Default: {default}."
    )
    objective: Literal["fused", "paper"] = _fixed("fused", "fused, or paper for the exact loss. Default: {default}.")
    lora: int = _fixed(0, ge=0)

    method: str = _training("aqf-rq-memory")
    encoder: str = _training(
        "sentence-transformers/all-MiniLM-L12-v2",
        "The label memory's sentence encoder. Default: all-MiniLM-L12-v2.",
        min_length=1,
    )
    exact_sums: bool = _training(
        False,
        "Let the label memory keep single rows' vectors, for a point more on few rows. Default: blurred.",
        flags=("--exact-sums/--blurred",),
    )
    gamma: float | None = _training(
        None,
        "Samples replayed for each new example, 0 to 1. Default: auto, which is 0.2, or more for a small task.",
        metavar="SHARE",
        unset_by="auto",
        ge=0,
        le=1,
    )
    keep_base: float | None = declare(
        None,
        "The base's own texts replayed for each new example, to keep its skills. "
        "Default: 0.05 for chat under the default method, else 0.",
        metavar="SHARE",
        unset_by="auto",
        ge=0,
        le=1,
    )
    lm_weight: float | None = _training(None, "λ. Default: the method's.", ge=0)
    rq_weight: float | None = _training(None, "η. Default: the method's.", ge=0)
    marker_weight: float = _training(1.0, gt=0)
    top_k: int = _training(20, ge=1)
    top_up_rounds: int = _training(4, ge=0)

    epochs: int | None = _training(
        None,
        "Passes over each task. Default: auto, from its size and how fast it is learned.",
        metavar="N",
        unset_by="auto",
        ge=1,
    )
    batch_size: int | Literal["paper"] = _training(8, "Examples a step, over all processes. Default: {default}.")
    lr: float = _training(2e-4, "The learning rate, which shortcuts multiply. Default: {default}.", gt=0)
    adam_epsilon: float = _training(1e-8, gt=0)
    weight_decay: float = _training(0.01, ge=0)
    warmup: float = _training(0.05, ge=0, le=1)
    clip: float = _training(1.0, gt=0)
    dropout: float | Literal["base"] = _training(0.0)
    new_token_pace: float = _training(25.0, gt=0)
    shortcuts: bool = declare(True, "The default method's approximations, which save much of its time. Default: on.")
    max_length: int = _training(1024, "Tokens in an example. Default: {default}.", ge=16)
    seed: int = _training(0, "Decides all that is random. Default: {default}.")
    limit: int | None = _training(None, "Train on this many examples of each task; 0 for all.", unset_by=0, ge=1)
    test_limit: int | None = _training(None, "Score on this many examples of each task; 0 for all.", unset_by=0, ge=1)

    token_budget: int | None = _memory(None, "Tokens in one pass; lower it to save memory.", metavar="N", ge=1)
    gradient_checkpointing: bool = _memory(
        False, "Trade time for memory.", flags=("--gradient-checkpointing/--keep-activations",), changes_results=False
    )
    probes: bool = _guard(True, "Keep generated probes for the guard. Default: keep.")
    min_retention: float | None = _guard(
        None,
        "Refuse a stage that leaves a task below this, 0 to 100. Default: 50 with a memory. 0 lets one call pass.",
        ge=0,
        le=100,
    )
    keep_versions: int = _guard(3, "Versions kept, the current one too. Default: {default}.", ge=1)

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """A checked copy. Anything wrong is an InputError that names the setting."""
        check_names(Settings, changes, "setting")
        meant: dict[str, Any] = {}
        for name, value in changes.items():
            field = Settings.model_fields[name]
            # Pydantic would read true as 1.
            if isinstance(value, bool) and field.annotation is not bool and name != "lora":
                raise InputError(f"{name} cannot be {str(value).lower()}, as it is no switch. Give it a value.")
            meant[name] = None if value == traits_of(field).unset_by else value
        if changes.get("lora") is True:
            meant["lora"] = self.lora or _LORA_RANK
        new = validated(type(self), self.model_dump() | meant)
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


FIXED = tuple(name for name, field in Settings.model_fields.items() if traits_of(field).panel == FIXED_PANEL)
"""What cannot change once a model's weights have learned something."""

BOOKKEEPING = frozenset(name for name, field in Settings.model_fields.items() if not traits_of(field).changes_results)
"""What changes no result."""


def fingerprint(settings: Settings, *more: object) -> str:
    """A hash of `more` and of the settings that decide a stage's weights."""
    return hash_of(settings.model_dump(exclude={*BOOKKEEPING, "token_budget"}), *more)[:24]
