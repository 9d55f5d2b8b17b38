"""Weights on disk: a Transformers folder, or under LoRA the adapters alone, and the state of its method's parts."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from transformers.utils import SAFE_WEIGHTS_NAME

from askfirst.basics.hub import quietly
from askfirst.errors import InputError
from askfirst.lm.engine import lora
from askfirst.lm.engine.hardware import Runtime
from askfirst.lm.engine.loading import load_pretrained
from askfirst.lm.frame import Frame
from askfirst.lm.language_model import LanguageModel
from askfirst.records import TaskRecord
from askfirst.records.settings import Settings
from askfirst.store.tensors import Tensors

_ADAPTERS, _FINGERPRINT = "adapters.safetensors", "base_fingerprint"
_STATE, _FRAME = "parts.safetensors", "frame.json"


def tensors_of(model: LanguageModel) -> Tensors:
    """What is saved of the weights. One that is tied to another is saved once."""
    if model.settings.lora:
        return Tensors(lora.adapter_weights(model.backbone.model) | {_FINGERPRINT: model.base_fingerprint})
    names = {tensor: name for name, tensor in reversed(model.backbone.model.state_dict(keep_vars=True).items())}
    return Tensors({name: tensor for tensor, name in names.items()})


def save_weights(model: LanguageModel, folder: Path, tensors: Tensors | None = None) -> None:
    """Write the model. If it is sharded, the other processes must meanwhile run through its `tensors`."""
    if model.settings.lora:
        (tensors or tensors_of(model)).save(folder / _ADAPTERS)
    else:
        with quietly():
            model.backbone.model.save_pretrained(folder, state_dict={} if tensors else None)
        if tensors:
            tensors.save(folder / SAFE_WEIGHTS_NAME)
        model.tokenizer.save_pretrained(folder, save_jinja_files=False)
    if model.settings.format == "chat":
        (folder / _FRAME).write_text(model.layout.frame.model_dump_json(indent=1), encoding="utf-8")
    if state := {f"{part}/{name}": tensor for part, own in model.state.items() for name, tensor in own.items()}:
        Tensors(state).save(folder / _STATE)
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
        then, now = adapters[_FINGERPRINT], model.base_fingerprint
        if then.shape != now.shape or not torch.allclose(then, now, rtol=0.01, atol=1e-5):
            raise InputError(
                f"The base {settings.base} has changed since this model's adapters were trained on it. "
                "Put the original base back in its place."
            )
        lora.set_adapter_weights(model.backbone.model, adapters)
        return model
    network, tokenizer = load_pretrained(str(folder), None, runtime.trust_remote_code, mapped=bool(runtime.sharded_for))
    return LanguageModel(network, tokenizer, settings, runtime, tasks, frame)


def load_state(folder: Path, runtime: Runtime) -> dict[str, dict[str, Tensor]]:
    """Each part's tensors."""
    state: dict[str, dict[str, Tensor]] = {}
    for path, tensor in (load_file(folder / _STATE) if (folder / _STATE).exists() else {}).items():
        part, _, name = path.partition("/")
        state.setdefault(part, {})[name] = tensor.to(runtime.hardware.device, copy=True)
    return state
