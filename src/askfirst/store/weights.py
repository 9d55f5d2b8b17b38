"""A student's weights on disk: a Transformers folder, or under LoRA the adapters alone."""

from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from askfirst.engine import lora
from askfirst.engine.loading import load_pretrained, quietly
from askfirst.errors import InputError
from askfirst.method.student import Runtime, Student
from askfirst.records import History

_ADAPTERS, _KEPT, _FINGERPRINT = "adapters.safetensors", "kept.safetensors", "base_fingerprint"


def save_weights(student: Student, folder: Path) -> None:
    model = student.backbone.model
    if student.settings.lora:
        save_tensors(lora.adapter_weights(model) | {_FINGERPRINT: _fingerprint(student)}, folder / _ADAPTERS)
    else:
        with quietly():
            model.save_pretrained(folder)
        student.tokenizer.save_pretrained(folder, save_jinja_files=False)
    if student.kept:
        save_tensors(student.kept, folder / _KEPT)
    share_like_folder(folder)


def share_like_folder(folder: Path) -> None:
    """safetensors makes its files private to their owner, and a model is often served by another user."""
    for file in folder.glob("*.safetensors"):
        file.chmod(folder.stat().st_mode & 0o666)


def load_weights(folder: Path, history: History, runtime: Runtime) -> Student:
    if history.settings.lora:
        if (base := Path(history.settings.base)).is_absolute() and not base.is_dir():
            raise InputError(
                f"This model holds only adapters, and their base {base} is gone. Put it, or a link to it, at that path."
            )
        student, adapters = Student.from_base(history, runtime), load_file(folder / _ADAPTERS)
        then, now = adapters[_FINGERPRINT], _fingerprint(student)
        if then.shape != now.shape or not torch.allclose(then, now, rtol=0.01, atol=1e-5):
            raise InputError(
                f"The base {history.settings.base} has changed since this model's adapters were trained on it. "
                "Put the original base back in its place."
            )
        lora.set_adapter_weights(student.backbone.model, adapters)
    else:
        student = Student(*load_pretrained(str(folder), None, runtime.trust_remote_code), history, runtime)
    if (folder / _KEPT).exists():
        student.kept = {name: t.to(runtime.hardware.device, copy=True) for name, t in load_file(folder / _KEPT).items()}
    return student


def save_tensors(tensors: dict[str, Tensor], path: Path) -> None:
    save_file({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, path)


def _fingerprint(student: Student) -> Tensor:
    """A few values of each frozen weight, to be compared loosely, as the precision may differ next time."""
    frozen = [weight for weight in student.backbone.model.parameters() if not weight.requires_grad]
    return torch.cat([weight.flatten()[:8].float().cpu() for weight in frozen])
