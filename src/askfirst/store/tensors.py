"""Writing tensors to a safetensors file. Those that are sharded are gathered and written one at a time."""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

from askfirst.lm.engine.shards import Shard, shard_of

_DTYPES = {torch.float32: "F32", torch.bfloat16: "BF16", torch.float16: "F16", torch.int64: "I64", torch.bool: "BOOL"}


class Tensors:
    """Tensors to be saved once. While one process does that, the others must run through `wholes`."""

    def __init__(self, tensors: Mapping[str, Tensor | Shard]) -> None:
        shards = {name: one if isinstance(one, Shard) else shard_of(one) for name, one in tensors.items()}
        # With the widest numbers first, each tensor starts at a multiple of its own numbers' size.
        self._shards = dict(sorted(shards.items(), key=lambda pair: -pair[1].values.itemsize))
        self.wholes: Iterator[Tensor] = map(Shard.whole, self._shards.values())

    @property
    def size(self) -> int:
        return sum(map(_bytes_of, self._shards.values()))

    def save(self, path: Path) -> None:
        if all(shard.is_whole for shard in self._shards.values()):
            save_file({name: shard.values.cpu().contiguous() for name, shard in self._shards.items()}, path)
            return
        # The library wants all the tensors at once. Its format is the header's length, the header and the bytes.
        header, end = dict[str, object](__metadata__={"format": "pt"}), 0
        for name, shard in self._shards.items():
            start, end = end, end + _bytes_of(shard)
            header[name] = {"dtype": _DTYPES[shard.values.dtype], "shape": shard.shape, "data_offsets": (start, end)}
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 8)
        with path.open("wb") as file:
            file.write(len(text).to_bytes(8, "little") + text)
            for whole in self.wholes:
                file.write(whole.cpu().reshape(-1).view(torch.uint8).numpy().data)


def _bytes_of(shard: Shard) -> int:
    return math.prod(shard.shape) * shard.values.itemsize
