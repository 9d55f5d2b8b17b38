"""A converted encoder on ONNX Runtime."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy
import onnxruntime
from tokenizers import Encoding, Tokenizer

from askfirst.memory.arrays import Floats, Ints, places_of

GRAPH, TOKENIZER, FAMILIES = "encoder.onnx", "tokenizer.json", "families.npy"
_TOKENS_AT_ONCE = 256


class OnnxEncoder:
    """The encoder in `folder`, which reads at most `limit` tokens at once. Its `tokenizer` neither pads nor cuts."""

    has_states = True

    def __init__(self, folder: Path, limit: int) -> None:
        self.folder, self.limit, self.tokenizer = folder, limit, Tokenizer.from_file(str(folder / TOKENIZER))
        # The layers are too small to share among threads, so each thread takes batches of its own.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        # That fused kernel is several times slower than the steps that it replaces.
        self._session = onnxruntime.InferenceSession(
            folder / GRAPH, options, providers=["CPUExecutionProvider"], disabled_optimizers={"SkipLayerNormFusion"}
        )

    @cached_property
    def families(self) -> Ints:
        found: Ints = numpy.load(self.folder / FAMILIES)
        return found

    def vectors(self, texts: Sequence[str]) -> Floats:
        return numpy.stack(
            [vector for (vector,) in self._run(tokenised(texts, self.tokenizer, self.limit), ["vectors"])]
        )

    def states(self, texts: Sequence[str]) -> tuple[Floats, list[tuple[Ints, Floats]]]:
        """The texts' vectors, and for each text its tokens' offsets and their vectors at four depths."""
        found = self._run(rows := tokenised(texts, self.tokenizer, self.limit), ["vectors", "states"])
        offsets = (numpy.array(row.offsets) for row in rows)
        return numpy.stack([vector for vector, _ in found]), list(zip(offsets, (own for _, own in found), strict=True))

    def _run(self, rows: Sequence[Encoding], outputs: list[str]) -> list[tuple[Floats, ...]]:
        def run(batch: list[int]) -> list[tuple[int, tuple[Floats, ...]]]:
            found = self._session.run(outputs, {"tokens": numpy.array([rows[place].ids for place in batch])})
            return list(zip(batch, zip(*found, strict=True), strict=True))

        if len(batches := by_length(rows)) == 1:
            return [own for _, own in run(batches[0])]
        with ThreadPoolExecutor(_threads()) as pool:
            by_place = dict(chain.from_iterable(pool.map(run, batches)))
        return [by_place[place] for place in range(len(rows))]


def tokenised(texts: Sequence[str], tokenizer: Tokenizer, limit: int) -> list[Encoding]:
    rows = tokenizer.encode_batch(list(texts), add_special_tokens=False)
    for row in rows:
        row.truncate(limit - tokenizer.num_special_tokens_to_add(False))
    return list(map(tokenizer.post_process, rows))


def by_length(rows: Sequence[Encoding]) -> list[list[int]]:
    """The places of batches whose rows have one length, and so need no padding."""
    return [
        places[start : start + size]
        for length, places in sorted(places_of(map(len, rows)).items(), reverse=True)
        for size in [max(1, _TOKENS_AT_ONCE // length)]
        for start in range(0, len(places), size)
    ]


def _threads() -> int:
    """As many as torch and NumPy would take."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (int(asked) if asked.isdigit() else 0) or usable or 1
