"""A model's training passes, recorded once as CUDA graphs and then replayed.

At a batch of a few short examples, a GPU finishes each kernel long before Python has launched the next. A graph
launches a whole pass at once, but has fixed shapes and addresses, so each row is padded up to one of a few sizes.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from askfirst.engine.attention import BlockPlan, first_slots
from askfirst.engine.backbone import Backbone
from askfirst.engine.packing import Packed, upload

# Beyond these the GPU is the slower party, or recording costs more than it saves.
_MOST_SLOTS, _MOST_PARAMETERS, _FEWEST_STEPS = 16_384, 1_000_000_000, 100
_LEAST_NODES, _LEAST_ROWS, _LEAST_WIDTH = 256, 8, 64

Pass = Callable[[], None]


def pay_off(backbone: Backbone, steps: int) -> bool:
    """Whether to record a run of so many steps."""
    small = sum(weight.numel() for weight in backbone.model.parameters()) <= _MOST_PARAMETERS
    alone = backbone.processes.size == 1
    return backbone.device.type == "cuda" and backbone.packs and alone and small and steps >= _FEWEST_STEPS


class Recorder:
    """Makes graphs that share their memory, so a forward pass must be followed by its own backward pass."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._stream, self._pool = device, torch.cuda.Stream(device), torch.cuda.graph_pool_handle()

    def record(self, *passes: Pass) -> list[Pass] | None:
        """None if the passes ask the GPU for a value, as routing among experts does."""
        with torch.cuda.device(self._device):
            return [self._capture(run) for run in passes] if self._warm_up(passes) else None

    def _warm_up(self, passes: tuple[Pass, ...]) -> bool:
        self._stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(self._stream), _waiting_forbidden():
                for run in passes:
                    run()
        except RuntimeError as error:
            # The ordinary pass has no padding, so it may still fit in memory.
            if isinstance(error, torch.OutOfMemoryError) or "synchronizing" in str(error):
                return False
            raise
        finally:
            torch.cuda.current_stream().wait_stream(self._stream)
        return True

    def _capture(self, run: Pass) -> Pass:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            run()
        return graph.replay


@contextmanager
def _waiting_forbidden() -> Iterator[None]:
    earlier = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode")
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(earlier)


class Graphs:
    """Stands in for `Backbone.reading` while the model trains. Call `zero_gradients` before each step."""

    def __init__(self, backbone: Backbone, recorder: Recorder) -> None:
        self._backbone, self._recorder, self._recordable = backbone, recorder, True
        self._weights: list[Tensor] = list(backbone.trainable().values())
        self._gradients = [torch.zeros_like(weight) for weight in self._weights]
        self.recorded: dict[tuple[int, int, int], tuple[_FixedPasses, Pass, Pass]] = {}

    def zero_gradients(self) -> None:
        """Give each weight the one gradient tensor that the graphs add to."""
        torch._foreach_zero_(self._gradients)
        for weight, gradient in zip(self._weights, self._gradients, strict=True):
            weight.grad = gradient

    @contextmanager
    def reading(self, packed: Packed, nodes: list[int]) -> Iterator[Tensor]:
        if (found := self._recording_for(packed)) is None:
            with self._backbone.reading(packed, nodes) as hidden:
                yield hidden
            return
        (fixed, forward, backward), wanted = found, upload(nodes, self._backbone.device)
        fixed.fill(packed)
        forward()
        yield (hidden := fixed.hidden.index_select(0, wanted).requires_grad_())
        assert hidden.grad is not None
        fixed.gradient.zero_().index_copy_(0, wanted, hidden.grad)
        backward()

    def _recording_for(self, packed: Packed) -> tuple["_FixedPasses", Pass, Pass] | None:
        length, rows = _power_of_two(len(packed.tokens), _LEAST_NODES), _power_of_two(len(packed.paths), _LEAST_ROWS)
        width = _power_of_two(max(map(len, packed.paths)), _LEAST_WIDTH)
        if not self._recordable or rows * width > _MOST_SLOTS:
            return None
        if (shape := (length, rows, width)) not in self.recorded:
            fixed = _FixedPasses(self._backbone, *shape)
            if (replays := self._recorder.record(fixed.forward, fixed.backward)) is None:
                self._recordable = False
                return None
            self.recorded[shape] = (fixed, replays[0], replays[1])
        return self.recorded[shape]


class _FixedPasses:
    """Both passes over `length` nodes in one block of `rows` sequences, reading and writing the same tensors."""

    hidden: Tensor
    gradient: Tensor

    def __init__(self, backbone: Backbone, length: int, rows: int, width: int) -> None:
        self._backbone, self._length, self._width = backbone, length, width
        self._inputs = torch.zeros(3 * length + rows * width, dtype=torch.long, device=backbone.device)
        self._tokens, self._positions, slots, nodes = self._inputs.split([length, length, length, rows * width])
        self._plan = BlockPlan([(rows, width)], nodes, slots)
        self._output: Any = None

    def fill(self, packed: Packed) -> None:
        """Nothing reads the output of a spare node or slot, so none adds to a gradient."""
        nodes = [node for path in packed.paths for node in (*path, *[path[-1]] * (self._width - len(path)))]
        spare = [0] * (self._length - len(packed.tokens))
        inputs = [*packed.tokens, *spare, *packed.positions, *spare, *first_slots(nodes), *spare, *nodes]
        self._inputs[: len(inputs)].copy_(upload(inputs, self._backbone.device))

    def forward(self) -> None:
        self._output = self._backbone.run(self._tokens, self._positions, self._plan)
        if not hasattr(self, "hidden"):
            # With a gradient of zero, the trial run before a recording adds nothing to the step under way.
            self.hidden, self.gradient = torch.zeros_like(self._output), torch.zeros_like(self._output)
        self.hidden.copy_(self._output.detach())

    def backward(self) -> None:
        output, self._output = self._output, None
        output.backward(self.gradient)


def _power_of_two(count: int, least: int) -> int:
    return max(least, 1 << (count - 1).bit_length())
