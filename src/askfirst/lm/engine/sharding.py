"""A model whose weights, gradients and optimizer state are divided among the processes, by torch's FSDP2.

A layer is gathered only while it runs. What stands outside the layers, above all the embeddings, is gathered for a
block of passes, in which the output layer may therefore read its weights and write their gradient as in one process.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import torch
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

from askfirst.errors import InputError
from askfirst.lm.engine.hardware import Hardware
from askfirst.lm.engine.processes import Processes
from askfirst.lm.engine.shards import shard_of


class Sharding:
    """The division of a `model`, whose weights may be views of its files. Each process reads only its own rows."""

    def __init__(self, model: Any, layers: nn.ModuleList, hardware: Hardware, processes: Processes) -> None:
        if not layers or any(weight.ndim == 0 for weight in model.parameters()):
            raise InputError(
                "This base cannot be sharded, as its weights are not tables in a list of layers. Leave out --shard."
            )
        self._model, self._hardware, self._processes = model, hardware, processes
        stored, buffers = {}, dict(model.named_buffers(remove_duplicate=False))
        for name, weight in model.named_parameters():
            dtype = torch.float32 if weight.requires_grad else hardware.dtype
            stored[name] = nn.Parameter(torch.empty_like(weight, dtype=dtype, device="meta"), weight.requires_grad)
            torch.utils.swap_tensors(weight, stored[name])
        # Autocast would keep its own copy of every layer for the backward pass.
        precision = MixedPrecisionPolicy(hardware.dtype, torch.float32, cast_forward_inputs=False)
        mesh = DeviceMesh.from_group(processes.group, hardware.device.type)
        for layer in layers:
            fully_shard(layer, mesh=mesh, mp_policy=precision, reshard_after_forward=True)
        self._root = cast(Any, fully_shard(_Root(model), mesh=mesh, mp_policy=precision, reshard_after_forward=False))
        self._root.set_reshard_after_backward(False, recurse=False)
        self._root.to_empty(device=hardware.device)
        for name, weight in model.named_parameters():
            (shard := shard_of(weight)).values.copy_(shard.of(stored.pop(name).detach()))
        for name, values in buffers.items():
            model.get_buffer(name).copy_(values)
        # FSDP takes the first module that runs for the root.
        self._root()
        self._root.reshard()

    @contextmanager
    def in_step(self, idle: Callable[[], object]) -> Iterator[None]:
        """A block in which the processes may make unequal numbers of passes. One that is done makes `idle` ones."""
        self._root.unshard()
        try:
            with self._model.get_input_embeddings().register_forward_pre_hook(self._announce):
                yield
        except BaseException:
            self._root.reset_iter_state()
            raise
        while self._processes.any(False, self._hardware.device):
            idle()
        self._root.reshard()

    def _announce(self, *ignored: object) -> None:
        self._processes.any(True, self._hardware.device)


class _Root(nn.Module):
    """What holds a model for FSDP, which gives its root another class. Transformers goes by a model's class."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self) -> None:
        pass
