"""The second moments of the inputs that a model's linear layers get on some data."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.pytorch_utils import Conv1D

from askfirst.lm.engine.attention import TreePlan
from askfirst.lm.engine.backbone import Backbone
from askfirst.lm.engine.inference import linear
from askfirst.lm.engine.packing import pack, pad, upload, within_budget
from askfirst.lm.engine.processes import Processes
from askfirst.lm.engine.resuming import Ticker
from askfirst.lm.engine.sequences import Tokens
from askfirst.lm.engine.shards import changed_by

_MOST_BYTES = 2**31


@dataclass(frozen=True)
class LinearLayer:
    """A linear layer that learns, in blocks of `size` inputs. The process of rank `owner` looks after it."""

    module: nn.Module
    size: int
    owner: int

    @contextmanager
    def blocks(self, processes: Processes) -> Iterator[Sequence[Tensor]]:
        """The weights' blocks with a row for each input, for the owner to change. The others get none."""
        with changed_by(self.owner, self.module.get_parameter("weight"), processes) as weight:
            by_input = weight.T if isinstance(self.module, nn.Linear) else weight
            yield by_input.split(self.size) if self.owner == processes.rank else ()


def linear_layers(backbone: Backbone) -> list[LinearLayer]:
    """The layers that learn, in one run for each process."""
    modules, processes = backbone.model.base_model.modules(), backbone.processes.size
    layers = [layer for layer in modules if isinstance(layer, nn.Linear | Conv1D) and layer.weight.requires_grad]
    size = _block_size(list(map(_inputs_of, layers)))
    return [LinearLayer(layer, size, at * processes // len(layers)) for at, layer in enumerate(layers)]


def input_moments(
    backbone: Backbone, layers: Sequence[LinearLayer], sequences: Sequence[Tokens], progress: Ticker
) -> list[list[Tensor]]:
    """For each block of each layer that this process owns, its inputs' second moment, with a mean eigenvalue of 1."""
    moments: dict[nn.Module, list[Tensor]] = {layer.module: [] for layer in layers}
    for layer in (layer for layer in layers if layer.owner == backbone.processes.rank):
        widths = map(len, torch.arange(_inputs_of(layer.module)).split(layer.size))
        moments[layer.module] = [torch.zeros(width, width, device=backbone.device) for width in widths]
    _add_inputs(backbone, {module: blocks for module, blocks in moments.items() if blocks}, sequences, progress)
    for blocks in moments.values():
        # An expert that no token was sent to has had no input.
        if trace := sum(float(block.trace()) for block in blocks):
            scale = sum(map(len, blocks)) / trace
            for block in blocks:
                block.mul_(scale)
    return list(moments.values())


def _inputs_of(layer: nn.Module) -> int:
    return layer.get_parameter("weight").shape[isinstance(layer, nn.Linear)]


def _block_size(widths: Sequence[int]) -> int:
    """The width of a block. Where whole moments would take too much memory, only blocks on the diagonal are kept."""
    size = max(widths, default=1)
    while size > 1 and 4 * sum(width * min(width, size) for width in widths) > _MOST_BYTES:
        size = -(-size // 2)
    return size


def _add_inputs(
    backbone: Backbone, moments: dict[nn.Module, list[Tensor]], sequences: Sequence[Tokens], progress: Ticker
) -> None:
    done = 0

    def note(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        # Otherwise a few tokens with huge activations, such as the first, would outweigh all the rest.
        rows = functional.normalize(inputs[0].flatten(0, -2).float()).nan_to_num_()
        for moment, part in zip(moments[layer], rows.split(len(moments[layer][0]), dim=1), strict=True):
            # In half precision the sum might not be positive definite.
            with torch.autocast(backbone.device.type, enabled=False):
                moment += linear(by_input := part.T.contiguous(), by_input, None)

    with backbone.inferring(), ExitStack() as hooks:
        for layer in moments:
            hooks.enter_context(layer.register_forward_pre_hook(note))
        for group in within_budget(sequences, backbone.token_budget, padded=not backbone.packs):
            rows = [sequences[index] for index in group]
            if backbone.packs:
                packed = pack(rows)
                tokens, positions = upload([packed.tokens, packed.positions], backbone.device)
                backbone.run(tokens, positions, TreePlan(packed, backbone.device), bare=True)
            else:
                backbone.model.base_model(input_ids=upload(pad(rows), backbone.device), use_cache=False)
            progress(done := done + len(rows), len(sequences))


def solve(positive: Tensor, right: Tensor) -> Tensor:
    """The inverse of a positive definite matrix, times `right`."""
    # Apple's GPUs lack this solver.
    place = torch.device("cpu") if right.is_mps else right.device
    return torch.cholesky_solve(right.to(place), torch.linalg.cholesky(positive.to(place))).to(right.device)
