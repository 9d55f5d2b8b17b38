"""A label memory on disk: its names in a version's `memory.json`, and its numbers in files that versions share."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from pydantic import BaseModel
from safetensors.torch import load, save
from torch import Tensor

from askfirst.memory.encoder import Placement
from askfirst.memory.features import Features
from askfirst.memory.memory import Memory
from askfirst.memory.sums import Discriminant, Source, Sums
from askfirst.store.shared import SharedFiles, SharedName

MEMORY = "memory.json"


class _Question(BaseModel):
    """The file of `labels` has a row for each source and all that answering needs. Only learning reads the `moment`."""

    sources: list[Source]
    labels: SharedName
    moment: SharedName


class _Contents(BaseModel):
    encoder: str
    revision: str | None
    features: SharedName
    questions: dict[str, _Question]
    summed: dict[str, list[str]]


def save_memory(memory: Memory, folder: Path, shared: SharedFiles) -> list[str]:
    """Write what has changed, and name all the shared files that the memory needs."""
    own, questions = memory.features, {}
    tensors = {"test_vector": own.test_vector, "frequencies": own.frequencies, "phases": own.phases}
    for question, sums in memory.sums.items():
        if not sums.files or not all(map(shared.has, sums.files)):
            sums.files = shared.put(_bytes(_of_labels(sums))), shared.put(_bytes({"moment": sums.moment}))
        questions[question] = _Question(sources=list(sums.totals), labels=sums.files[0], moment=sums.files[1])
    features = shared.put(_bytes(tensors))
    contents = _Contents(
        encoder=own.name, revision=own.revision, features=features, questions=questions, summed=memory.summed
    )
    (folder / MEMORY).write_text(contents.model_dump_json(indent=1), encoding="utf-8")
    return [features, *(name for one in questions.values() for name in (one.labels, one.moment))]


def load_memory(folder: Path, shared: SharedFiles, placement: Placement) -> Memory | None:
    if not (folder / MEMORY).exists():
        return None
    contents = _Contents.model_validate_json((folder / MEMORY).read_bytes())
    features = Features(contents.encoder, contents.revision, placement, **load(shared.get(contents.features)))
    sums = {question: _sums(one, shared.get) for question, one in contents.questions.items()}
    return Memory(features, sums, contents.summed)


def _of_labels(sums: Sums) -> dict[str, Tensor]:
    return {
        "totals": torch.stack([*sums.totals.values()]),
        "spreads": torch.stack([*sums.spreads.values()]),
        "trials": sums.trials,
        "means": sums.classifier.means,
        "weights": sums.classifier.weights,
    }


def _sums(stored: _Question, read: Callable[[str], bytes]) -> Sums:
    own = load(read(stored.labels))
    totals, spreads = (dict(zip(stored.sources, own[name], strict=True)) for name in ("totals", "spreads"))
    sums = Sums(partial(_moment, read, stored.moment), totals, spreads, own["trials"], (stored.labels, stored.moment))
    sums.classifier = Discriminant(sorted(sums.labels), own["means"], own["weights"])
    return sums


def _moment(read: Callable[[str], bytes], name: str) -> Tensor:
    return load(read(name))["moment"]


def _bytes(tensors: dict[str, Tensor]) -> bytes:
    return save({name: tensor.contiguous() for name, tensor in tensors.items()})
