"""A model on disk: a Transformers folder, or under LoRA the adapters alone, and the state of its method's parts."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from askfirst.errors import InputError
from askfirst.lm.engine import lora
from askfirst.lm.engine.hardware import Runtime
from askfirst.lm.engine.loading import load_pretrained, quietly
from askfirst.lm.frame import Frame, chat_frame
from askfirst.lm.language_model import LanguageModel
from askfirst.methods.penalty import Penalty
from askfirst.methods.recipes import RECIPES
from askfirst.records import TaskRecord
from askfirst.records.settings import Settings

_ADAPTERS, _FINGERPRINT = "adapters.safetensors", "base_fingerprint"
_STATE, _FORMAT_1_STATE = "parts.safetensors", "kept.safetensors"
_FRAME = "frame.json"


def save_weights(model: LanguageModel, folder: Path) -> None:
    if model.has_weights and model.settings.lora:
        save_tensors(
            lora.adapter_weights(model.backbone.model) | {_FINGERPRINT: _fingerprint(model)}, folder / _ADAPTERS
        )
    elif model.has_weights:
        with quietly():
            model.backbone.model.save_pretrained(folder)
        model.tokenizer.save_pretrained(folder, save_jinja_files=False)
    if model.has_weights and model.settings.format == "chat":
        (folder / _FRAME).write_text(model.layout.frame.model_dump_json(indent=1), encoding="utf-8")
    if state := {f"{part}/{name}": tensor for part, own in model.state.items() for name, tensor in own.items()}:
        save_tensors(state, folder / _STATE)
    share_like_folder(folder)


def share_like_folder(folder: Path) -> None:
    """Give the weights their folder's permissions. safetensors makes them private, and another user may serve them."""
    for file in folder.glob("*.safetensors"):
        file.chmod(folder.stat().st_mode & 0o666)


def load_weights(
    folder: Path, settings: Settings, runtime: Runtime, tasks: Sequence[TaskRecord], *, trained: bool = True
) -> LanguageModel:
    """The saved model. One that was never `trained` has only its parts' state."""
    frame = Frame.model_validate_json((folder / _FRAME).read_bytes()) if (folder / _FRAME).exists() else None
    if not trained:
        model = LanguageModel.without_weights(settings, runtime, tasks)
    elif settings.lora:
        if (base := Path(settings.base)).is_absolute() and not base.is_dir():
            raise InputError(
                f"This model holds only adapters, and their base {base} is gone. Put it, or a link to it, at that path."
            )
        model, adapters = LanguageModel.from_base(settings, runtime, tasks, frame), load_file(folder / _ADAPTERS)
        then, now = adapters[_FINGERPRINT], _fingerprint(model)
        if then.shape != now.shape or not torch.allclose(then, now, rtol=0.01, atol=1e-5):
            raise InputError(
                f"The base {settings.base} has changed since this model's adapters were trained on it. "
                "Put the original base back in its place."
            )
        lora.set_adapter_weights(model.backbone.model, adapters)
    else:
        network, tokenizer = load_pretrained(str(folder), None, runtime.trust_remote_code)
        model = LanguageModel(network, tokenizer, settings, runtime, tasks, frame)
    if trained and settings.format == "chat" and frame is None:
        model.chat_frame = chat_frame(model.tokenizer, piecewise=True)
        model.configure(settings)
    for path, tensor in _saved_state(folder, settings).items():
        part, _, name = path.partition("/")
        model.state.setdefault(part, {})[name] = tensor.to(runtime.hardware.device, copy=True)
    return model


def _saved_state(folder: Path, settings: Settings) -> dict[str, Tensor]:
    """The parts' tensors, each named "part/tensor"."""
    if (folder / _STATE).exists():
        return load_file(folder / _STATE)
    # Format 1 named no owner. Its tensors are those of the loss of the last stage's method, if that had one.
    if (folder / _FORMAT_1_STATE).exists() and (recipe := RECIPES.get(settings.method)) and recipe.loss:
        owner = Penalty(recipe.loss).state_name
        return {f"{owner}/{name}": tensor for name, tensor in load_file(folder / _FORMAT_1_STATE).items()}
    return {}


def save_tensors(tensors: dict[str, Tensor], path: Path) -> None:
    save_file({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, path)


def _fingerprint(model: LanguageModel) -> Tensor:
    """A few values of each frozen weight, to be compared loosely, as the precision may differ next time."""
    frozen = [weight for weight in model.backbone.model.parameters() if not weight.requires_grad]
    return torch.cat([weight.flatten()[:8].float().cpu() for weight in frozen])
