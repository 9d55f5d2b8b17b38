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

from askfirst.memory.arrays import Floats, Ints

GRAPH, TOKENIZER, FAMILIES = "encoder.onnx", "tokenizer.json", "families.npy"
_TOKENS_AT_ONCE, _FEWEST_TOKENS = 256, 128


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
        states = [(numpy.array(row.offsets), own[: len(row)]) for row, (_, own) in zip(rows, found, strict=True)]
        return numpy.stack([vector for vector, _ in found]), states

    def _run(self, rows: Sequence[Encoding], outputs: list[str]) -> list[tuple[Floats, ...]]:
        def run(batch: list[int]) -> list[tuple[int, tuple[Floats, ...]]]:
            found = self._session.run(outputs, padded([rows[place] for place in batch]))
            return list(zip(batch, zip(*found, strict=True), strict=True))

        if len(batches := by_length(rows)) == 1:
            return [own for _, own in sorted(run(batches[0]), key=lambda pair: pair[0])]
        with ThreadPoolExecutor(_threads()) as pool:
            by_place = dict(chain.from_iterable(pool.map(run, batches)))
        return [by_place[place] for place in range(len(rows))]


def tokenised(texts: Sequence[str], tokenizer: Tokenizer, limit: int) -> list[Encoding]:
    rows = tokenizer.encode_batch(list(texts), add_special_tokens=False)
    for row in rows:
        row.truncate(limit - tokenizer.num_special_tokens_to_add(False))
    return list(map(tokenizer.post_process, rows))


def by_length(rows: Sequence[Encoding]) -> list[list[int]]:
    """The places of batches of rows of about one length: small ones, and one for each thread if there are few rows."""
    waiting, batches = sorted(range(len(rows)), key=lambda place: len(rows[place])), []
    # Each batch reads all the weights once, which takes as long as some thirty tokens.
    most = min(_TOKENS_AT_ONCE, max(_FEWEST_TOKENS, sum(map(len, rows)) * 1.5 / _threads()))
    while waiting:
        size = max(1, int(most // len(rows[waiting[-1]])))
        batches.append(waiting[-size:])
        del waiting[-size:]
    return batches


def padded(rows: Sequence[Encoding]) -> dict[str, Ints]:
    mask = numpy.arange(max(map(len, rows))) < numpy.array(list(map(len, rows)))[:, None]
    tokens = numpy.zeros(mask.shape, numpy.int64)
    tokens[mask] = [token for row in rows for token in row.ids]
    return {"input_ids": tokens, "attention_mask": mask.astype(numpy.int64)}


def _threads() -> int:
    """As many as torch and NumPy would take."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (int(asked) if asked.isdigit() else 0) or usable or 1
