"""Converting an encoder to ONNX, and checking the result against the original."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy
import torch
from torch import Tensor

from askfirst.basics.hub import quietly
from askfirst.memory.onnx_encoder import FAMILIES, GRAPH, TOKENIZER, OnnxEncoder
from askfirst.memory.original_encoder import OriginalEncoder, chosen_states
from askfirst.memory.quantising import quantise

# Case, spacing, another script and a long text show where the original prepares a text in a way of its own.
_SAMPLES = (
    "Where is my order?",
    "  I was CHARGED twice for one ticket on 3 May. ",
    "red",
    "the app crashes whenever I open the settings page",
    "Können Sie bitte meine Adresse ändern?",
    "Play something quiet, and wake me at seven",
    "What a wonderful film, though far too long",
    "The old dog barked at a big wet cat. " * 80,
)
# The squared error that is allowed, as a share of the samples' variance.
_EXACT, _ROUNDED = 1e-4, 0.02


def convert(original: OriginalEncoder, folder: Path) -> bool:
    """Write the encoder in int8 if that is close to the original, or else in fp32. False if neither will do."""
    if (limit := original.limit) is None:
        return False
    wanted = original.vectors(_SAMPLES)
    original.tokenizer.save(str(folder / TOKENIZER))

    def is_within(error: float) -> bool:
        (folder / GRAPH).write_bytes(graph.SerializeToString())
        found = OnnxEncoder(folder, limit).vectors(_SAMPLES)
        return bool(numpy.square(found - wanted).mean() <= error * wanted.var(0).mean())

    # The exporter and the runtime refuse an unusual model in many ways. A full disk is another matter.
    try:
        graph = _exported(original)
        if not is_within(_EXACT):
            return False
        numpy.save(folder / FAMILIES, original.families)
        exact = graph.SerializeToString()
        quantise(graph)
        if not is_within(_ROUNDED):
            (folder / GRAPH).write_bytes(exact)
    except (OSError, MemoryError):
        raise
    except Exception:
        return False
    return True


class _WithStates(torch.nn.Module):
    """The encoder, giving its tokens' vectors too."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        found = self.model({"input_ids": tokens, "attention_mask": mask})
        return torch.nn.functional.normalize(found["sentence_embedding"]), chosen_states(found["all_layer_embeddings"])


def _exported(original: OriginalEncoder) -> Any:
    # The other kinds of attention export with a check for NaN in every layer.
    original.model[0].auto_model.set_attn_implementation("eager")
    original.model[0].auto_model.config.output_hidden_states = True
    tokens = torch.tensor([original.tokenizer.encode(_SAMPLES[0]).ids] * 2)
    with quietly(), _without_logs():
        program = torch.onnx.export(
            _WithStates(original.model).eval(),
            (tokens, torch.ones_like(tokens)),
            input_names=["input_ids", "attention_mask"],
            output_names=["vectors", "states"],
            dynamic_shapes=({0: "texts", 1: "length"},) * 2,
            opset_version=20,
            verbose=False,
        )
    assert program
    # The exporter notes each step's source file, which would tell an export's readers of this machine's folders.
    for node in (graph := program.model_proto).graph.node:
        del node.metadata_props[:]
    del graph.graph.metadata_props[:]
    return graph


@contextmanager
def _without_logs() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
