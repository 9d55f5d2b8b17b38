"""A causal language model, run packed where that is exact and padded where it is not."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation

from askfirst.errors import InputError
from askfirst.lm.engine import attention
from askfirst.lm.engine.cache import cache_dtype
from askfirst.lm.engine.hardware import Hardware
from askfirst.lm.engine.head import Head
from askfirst.lm.engine.inference import prepare_linears
from askfirst.lm.engine.packing import Packed, pack, upload, with_rows
from askfirst.lm.engine.processes import Processes

if TYPE_CHECKING:
    from askfirst.lm.engine.sharding import Sharding

IDLE_TOKENS = (5, 9, 3)
"""What is read where only the pass matters."""
_PACKABLE_LAYERS = {"full_attention", "sliding_attention"}


class Backbone:
    """A Transformers model on its device, with the fast ways to run it."""

    def __init__(
        self, model: Any, hardware: Hardware, processes: Processes | None = None, *, sharded: bool = False
    ) -> None:
        self.model = (model if sharded else model.to(hardware.device)).eval()
        self.hardware, self.device, self.processes = hardware, hardware.device, processes or Processes()
        self.token_budget = hardware.token_budget
        self.learning_rows: Tensor | None = None
        """The only tokens whose output weights need a gradient, if not all do."""
        self._prepared_head: Head | None = None
        self._config = model.config.get_text_config()
        self._own_attention = model.config._attn_implementation
        self._own_dropout = {place: getattr(*place) for place in _dropout_places(model)}
        _fuse_activations(model)
        # This check makes the host wait for the device, and our padding needs no mask.
        model.base_model.warn_if_padding_and_no_attention_mask = lambda *ignored: None

        lists = (module for module in model.base_model.modules() if isinstance(module, nn.ModuleList))
        depth = getattr(self._config, "num_hidden_layers", None)
        self.layers = next((one for one in lists if len(one) == depth), nn.ModuleList())
        """The model's layers, from the input up. Empty if it keeps them in no one list."""
        self._last_mlp = _last_mlp(self.layers)
        self.sharding: Sharding | None = None
        if sharded:
            from askfirst.lm.engine import sharding

            self.sharding = sharding.Sharding(model, self.layers, hardware, self.processes)
        self.why_padded = self._start_packing()

    @property
    def packs(self) -> bool:
        return self.why_padded is None

    @property
    def is_replicated(self) -> bool:
        return self.processes.size > 1 and not self.sharding

    @property
    def vocabulary_size(self) -> int:
        return int(self._config.vocab_size)

    @property
    def width(self) -> int:
        return int(self._config.hidden_size)

    @property
    def max_length(self) -> int:
        """The most tokens in a sequence. Past its first window, LongRoPE would rescale a whole batch for one row."""
        config = self._config
        stated = getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None) or 2**20
        return int(min([stated, *_longrope_windows(getattr(config, "rope_parameters", None))]))

    @property
    def cache_bytes_per_token(self) -> int:
        """An upper bound, from the model's width: grouped-query attention needs less."""
        return int(
            2 * self._config.num_hidden_layers * self.width * cache_dtype(self.hardware.dtype, self.device).itemsize
        )

    def trainable(self) -> dict[str, nn.Parameter]:
        return {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}

    def set_dropout(self, rate: float | None) -> None:
        """`None` restores the rates that the model came with."""
        for place, own in self._own_dropout.items():
            setattr(*place, own if rate is None else rate)

    def head(self, tokens: Tensor | None = None) -> Head:
        """The output layer, for all tokens or only these."""
        return self._prepared_head or Head(self.model, self.hardware, self.learning_rows, tokens)

    def prepare_for_inference(self, int8: bool = False) -> None:
        """Convert the weights for fast answers. The model can then neither learn nor be saved."""

        def trial() -> None:
            with self.inferring():
                self._idle()

        if self.packs and prepare_linears(self.model.base_model, trial, int8):
            self._prepared_head = self.head()
            self._prepared_head.prepare_for_inference(int8)
        elif int8:
            raise InputError("This base's layers cannot be converted to int8. Leave --precision out.")

    def run(self, tokens: Tensor, positions: Tensor, plan: attention.AttentionPlan, *, bare: bool = False) -> Tensor:
        """The last hidden state of each token of one row. The layers of a `bare` run see no padding."""
        length = len(tokens)
        if spare := 0 if bare else self.hardware.spare_rows(length):
            tokens, positions = with_rows(tokens, spare), with_rows(positions, spare)
            plan = attention.PaddedPlan(plan, length)
        with self.hardware.autocast():
            output = self.model.base_model(
                input_ids=tokens[None], position_ids=positions[None], use_cache=False, askfirst_plan=plan
            )
        hidden: Tensor = output[0][0, :length]
        return hidden

    @contextmanager
    def reading(
        self, packed: Packed, nodes: list[int], plan: attention.AttentionPlan | None = None
    ) -> Iterator[Tensor]:
        """The last hidden states of `nodes`. A backward pass belongs inside the block."""
        wanted = upload(nodes, self.device)
        with ExitStack() as hooks:
            if self._last_mlp is not None and len(nodes) < 0.8 * len(packed.tokens):
                _run_only_on(wanted, self.hardware, self._last_mlp, hooks)
            tokens, positions = upload([packed.tokens, packed.positions], self.device)
            yield self.run(tokens, positions, plan or attention.TreePlan(packed, self.device)).index_select(0, wanted)

    def in_step(self, idle: Callable[[], object]) -> AbstractContextManager[None]:
        """The block that all passes belong in. A sharded model's processes make `idle` ones until all are done."""
        return self.sharding.in_step(idle) if self.sharding else nullcontext()

    @contextmanager
    def inferring(self) -> Iterator[None]:
        training = self.model.training
        # Each switch of mode visits every module, which is felt in a single answer.
        if training:
            self.model.eval()
        try:
            # One outer autocast block casts each weight once, not once for every token.
            with torch.no_grad(), self.hardware.autocast(), self.in_step(self._idle):
                yield
        finally:
            if training:
                self.model.train()

    def padded_logits(self, rows: Sequence[Sequence[int]]) -> Tensor:
        with self.hardware.autocast():
            logits: Tensor = self.model(input_ids=upload(rows, self.device), use_cache=False).logits
        return logits.float()

    def release(self) -> Any:
        """The model with its own attention back, for use outside this backbone."""
        self.model.set_attn_implementation(self._own_attention)
        return self.model

    def _idle(self) -> None:
        if self.packs:
            with self.reading(pack([IDLE_TOKENS]), [0]):
                pass
        else:
            self.padded_logits([IDLE_TOKENS])

    def _start_packing(self) -> str | None:
        """Switch to packed attention if it gives the model's own logits; otherwise say why not."""
        if kinds := set(getattr(self._config, "layer_types", None) or ()) - _PACKABLE_LAYERS:
            return f"it has {' and '.join(sorted(kinds))} layers"
        if not self.model.is_backend_compatible():
            return "it does not use Transformers' attention interface"
        # Compare in the weights' own precision, where any difference beyond rounding is a real one.
        hardware, is_exact = self.hardware, self.model.dtype == torch.float32 and not self.sharding
        self.hardware = Hardware(str(self.device), "fp32") if is_exact else hardware
        try:
            with self.in_step(self._idle):
                reason = self._compare_with_forward()
        except (TypeError, ValueError, RuntimeError, AttributeError, IndexError) as error:
            reason = f"it cannot run packed ({error})"
        finally:
            self.hardware = hardware
        if reason:
            self.release()
        return reason

    @torch.no_grad()
    def _compare_with_forward(self) -> str | None:
        rows = [(5, 9, 3, 7, 11, 4), (5, 9, 8, 6, 10, 12), (13, 3, 7, 5, 14, 9)]
        expected = self.padded_logits(rows)[:, -1].log_softmax(-1)
        tolerance = 2e-3 if self.hardware.precision == "fp32" else 0.05 * float(expected.std()) + 0.25
        self.model.set_attn_implementation(attention.NAME)
        packed = pack(rows)
        plan = _WatchedPlan(packed, self.device)
        with self.reading(packed, [path[-1] for path in packed.paths], plan) as hidden:
            found = self.head().logits(hidden).log_softmax(-1)
        if len(plan.layers) != self._config.num_hidden_layers:
            return "not every layer is an attention layer of its own"
        windowed = "sliding_attention" in (getattr(self._config, "layer_types", None) or ["sliding_attention"])
        if windowed and getattr(self._config, "sliding_window", None) and not plan.saw_window:
            return "its sliding window is known only to its attention mask"
        return None if torch.allclose(found, expected, atol=tolerance) else "its packed logits differ from its own"


class _WatchedPlan(attention.TreePlan):
    """A plan that notes which layers and windows it met, which a short input cannot show by its logits."""

    def __init__(self, packed: Packed, device: torch.device) -> None:
        super().__init__(packed, device)
        self.layers: set[nn.Module] = set()
        self.saw_window = False

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, options: attention.Options) -> Tensor:
        self.layers.add(layer)
        self.saw_window |= options.window is not None
        return super().attend(layer, query, key, value, options)


def _longrope_windows(rope: object) -> Iterator[int]:
    """The first window of each LongRoPE in `rope`, which is one set of parameters, or a set for each kind of layer."""
    if isinstance(rope, dict):
        if rope.get("rope_type") == "longrope":
            yield rope["original_max_position_embeddings"]
        for nested in rope.values():
            yield from _longrope_windows(nested)


def _dropout_places(model: nn.Module) -> Iterator[tuple[nn.Module, str]]:
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            yield module, "p"
        for name, value in vars(module).items():
            if name.endswith("dropout") and isinstance(value, float):
                yield module, name


def _fuse_activations(model: nn.Module) -> None:
    """GPT-2's activation is written as eight tensor operations; torch has the same function as one kernel."""
    for module in list(model.modules()):
        for name, child in list(module.named_children()):
            if isinstance(child, NewGELUActivation):
                setattr(module, name, nn.GELU(approximate="tanh"))


def _last_mlp(layers: nn.ModuleList) -> nn.Module | None:
    """The last layer's feed-forward block, if it is a plain one. No other token depends on its output."""
    mlp = getattr(layers[-1], "mlp", None) if layers else None
    plain = type(mlp).__name__ in {"GPT2MLP", "GPTNeoXMLP"} or hasattr(mlp, "down_proj")
    return mlp if plain else None


def _run_only_on(wanted: Tensor, hardware: Hardware, module: nn.Module, hooks: ExitStack) -> None:
    length = 0

    def gather(module: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        nonlocal length
        length = inputs[0].shape[1]
        return (with_rows(inputs[0][0].index_select(0, wanted), hardware.spare_rows(len(wanted)))[None], *inputs[1:])

    def scatter(module: nn.Module, inputs: object, output: Tensor) -> Tensor:
        return output.new_zeros(1, length, output.shape[-1]).index_copy(1, wanted, output[:, : len(wanted)])

    hooks.enter_context(module.register_forward_pre_hook(gather))
    hooks.enter_context(module.register_forward_hook(scatter))
