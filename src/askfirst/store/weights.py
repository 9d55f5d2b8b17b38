"""Weights on disk: a Transformers folder, or under LoRA the adapters alone, and the state of its method's parts."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from askfirst.basics.hub import quietly
from askfirst.errors import InputError
from askfirst.lm.engine import lora
from askfirst.lm.engine.hardware import Runtime
from askfirst.lm.engine.loading import load_pretrained
from askfirst.lm.frame import Frame
from askfirst.lm.language_model import LanguageModel
from askfirst.records import TaskRecord
from askfirst.records.settings import Settings

_ADAPTERS, _FINGERPRINT = "adapters.safetensors", "base_fingerprint"
_STATE, _FRAME = "parts.safetensors", "frame.json"


def save_weights(model: LanguageModel, folder: Path) -> None:
    if model.settings.lora:
        save_tensors(
            lora.adapter_weights(model.backbone.model) | {_FINGERPRINT: _fingerprint(model)}, folder / _ADAPTERS
        )
    else:
        with quietly():
            model.backbone.model.save_pretrained(folder)
        model.tokenizer.save_pretrained(folder, save_jinja_files=False)
    if model.settings.format == "chat":
        (folder / _FRAME).write_text(model.layout.frame.model_dump_json(indent=1), encoding="utf-8")
    if state := {f"{part}/{name}": tensor for part, own in model.state.items() for name, tensor in own.items()}:
        save_tensors(state, folder / _STATE)
    share_like_folder(folder)


def share_like_folder(folder: Path) -> None:
    """Give the weights their folder's permissions. safetensors makes them private, and another user may serve them."""
    for file in folder.glob("*.safetensors"):
        file.chmod(folder.stat().st_mode & 0o666)


def load_weights(folder: Path, settings: Settings, runtime: Runtime, tasks: Sequence[TaskRecord]) -> LanguageModel:
    frame = Frame.model_validate_json((folder / _FRAME).read_bytes()) if (folder / _FRAME).exists() else None
    if settings.lora:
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
        return model
    network, tokenizer = load_pretrained(str(folder), None, runtime.trust_remote_code)
    return LanguageModel(network, tokenizer, settings, runtime, tasks, frame)


def load_state(folder: Path, runtime: Runtime) -> dict[str, dict[str, Tensor]]:
    """Each part's tensors."""
    state: dict[str, dict[str, Tensor]] = {}
    for path, tensor in (load_file(folder / _STATE) if (folder / _STATE).exists() else {}).items():
        part, _, name = path.partition("/")
        state.setdefault(part, {})[name] = tensor.to(runtime.hardware.device, copy=True)
    return state


def save_tensors(tensors: dict[str, Tensor], path: Path) -> None:
    save_file({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, path)


def _fingerprint(model: LanguageModel) -> Tensor:
    """A few values of each frozen weight, to be compared loosely, as the precision may differ next time."""
    frozen = [weight for weight in model.backbone.model.parameters() if not weight.requires_grad]
    return torch.cat([weight.flatten()[:8].float().cpu() for weight in frozen])
