"""What older formats wrote, brought to today's form as it is read. No other module knows a format's number.

Format 1 had no sets, records or label memory, and stored neither a chat's frame nor the owner of a part's tensors.
Format 2 kept the memory among those tensors, and read files by rules that have since been widened.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from askfirst.records.settings import Settings

if TYPE_CHECKING:
    from torch import Tensor

    from askfirst.answering.model import Model
    from askfirst.memory.arrays import Floats
    from askfirst.memory.memory import Memory

FORMAT_VERSION = 3
_MEMORY_PART = "LabelMemory"


def history(stored: dict[str, Any], created_with: Settings) -> dict[str, Any]:
    """A version's records. One folder may keep versions of several formats, and only the older do not say theirs."""
    if "format_version" in stored:
        return stored
    for task in stored["tasks"]:
        task["plain_answers"] = task.pop("predates_kinds", True)
        for test in task.get("tests", ()):
            test["source"]["earlier_reading"] = bool(test["source"].get("path"))
    for settings in (stored["settings"], *(stage["settings"] for stage in stored["stages"])):
        if (settings["format"], settings["method"], settings.get("keep_base")) == ("chat", "aqf-rq-memory", None):
            settings["keep_base"] = 0.05
    # A stage of the memory alone stored a format that nobody had chosen.
    if stored["settings"]["format"] == "bqca" and not any(stage.get("epochs") for stage in stored["stages"]):
        stored["settings"]["format"] = created_with.format
    return stored


def run(stored: dict[str, Any]) -> dict[str, Any]:
    """An experiment's result. One that thinned its gradients, as format 2 could, must not pass for a plain one."""
    floor = max(stage["settings"].get("softmax_floor", 0) for stage in stored["stages"])
    return stored | {"removed_settings": f"softmax_floor={floor}"} if floor else stored


def model(loaded: Model, state: dict[str, dict[str, Tensor]], folder: Path) -> None:
    """Give a model what an older version keeps elsewhere. `state` has the tensors of its parts."""
    from safetensors.torch import load_file

    from askfirst.lm.frame import chat_frame
    from askfirst.methods.recipes import RECIPES
    from askfirst.training.part import Part

    if tensors := state.pop(_MEMORY_PART, None):
        loaded.memory = _memory({tuple(json.loads(name)): one.cpu().numpy() for name, one in tensors.items()}, loaded)
    if (weights := loaded.weights) and loaded.settings.format == "chat" and not (folder / "frame.json").exists():
        weights.chat_frame = chat_frame(weights.tokenizer, piecewise=True)
        weights.configure(loaded.settings)
    if (kept := folder / "kept.safetensors").exists() and (recipe := RECIPES.get(loaded.settings.method)):
        for owner in [part for part in recipe.parts if type(part).loss is not Part.loss][:1]:
            device = loaded.runtime.hardware.device
            state[owner.state_name] = {name: one.to(device, copy=True) for name, one in load_file(kept).items()}


def _memory(arrays: dict[tuple[Any, ...], Floats], owner: Model) -> Memory | None:
    """Each tensor was named by a list: its kind, and then its question, task and label, or its task and digest."""
    import numpy

    from askfirst.memory.encoder import PinnedEncoder
    from askfirst.memory.memory import Memory
    from askfirst.store.earlier_memory import sums_from

    if not (made_with := next((key for key in arrays if key[0] == "encoder"), None)):
        return None
    memory = Memory(PinnedEncoder(made_with[1], made_with[2], owner.placement, arrays[made_with]))
    for _, task, digest in sorted(key for key in arrays if key[0] == "summed"):
        memory.summed.setdefault(task, []).append(digest)
    for question in sorted({key[1] for key in arrays if key[0] == "total"}):
        sources = sorted((key[2], key[3]) for key in arrays if key[:2] == ("total", question))
        totals, spreads = (
            numpy.stack([arrays[kind, question, *one] for one in sources]) for kind in ("total", "spread")
        )
        rest = arrays["moment", question], arrays["trials", question], (arrays["frequencies",], arrays["phases",])
        memory.sums[question] = sums_from(sources, totals, spreads, *rest)
    memory.encoder.find_at(owner.settings.encoder)
    memory.follow(owner.tasks)
    return memory
