"""A converted encoder on ONNX Runtime."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
import onnxruntime
from tokenizers import Tokenizer

from askfirst.memory.arrays import Floats, places_of

GRAPH, TOKENIZER = "encoder.onnx", "tokenizer.json"
_TOKENS_AT_ONCE = 256


class OnnxEncoder:
    """The encoder in `folder`, which reads at most `limit` tokens at once. Its `tokenizer` neither pads nor cuts."""

    def __init__(self, folder: Path, limit: int) -> None:
        self.limit, self.tokenizer = limit, Tokenizer.from_file(str(folder / TOKENIZER))
        # The layers are too small to share among threads, so each thread takes batches of its own.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        # That fused kernel is several times slower than the steps that it replaces.
        self._session = onnxruntime.InferenceSession(
            folder / GRAPH, options, providers=["CPUExecutionProvider"], disabled_optimizers={"SkipLayerNormFusion"}
        )

    def vectors(self, texts: Sequence[str]) -> Floats:
        rows = self.tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
        for row in rows:
            row.truncate(self.limit - self.tokenizer.num_special_tokens_to_add(False))
        tokens = [self.tokenizer.post_process(row).ids for row in rows]
        batches = [
            places[start : start + size]
            for length, places in sorted(places_of(map(len, tokens)).items(), reverse=True)
            for size in [max(1, _TOKENS_AT_ONCE // length)]
            for start in range(0, len(places), size)
        ]

        def run(batch: list[int]) -> Floats:
            found: Floats = self._session.run(None, {"tokens": numpy.array([tokens[place] for place in batch])})[0]
            return found

        if len(batches) == 1:
            return run(batches[0])
        with ThreadPoolExecutor(_threads()) as pool:
            return numpy.concatenate(list(pool.map(run, batches)))[numpy.concatenate(batches).argsort()]


def _threads() -> int:
    """As many as torch and NumPy would take."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (int(asked) if asked.isdigit() else 0) or usable or 1
