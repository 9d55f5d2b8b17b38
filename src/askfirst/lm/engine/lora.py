"""Low-rank adapters through PEFT, with the rows of our own tokens trainable."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from askfirst.basics.hub import TRANSFORMERS_LOCK
from askfirst.errors import InputError
from askfirst.lm.engine.shards import shard_of


def add_adapters(model: Any, rank: int, token_ids: list[int], seed: int) -> Any:
    """Adapt `model` in place, and return PEFT's wrapper, which can merge the adapters or take them off."""
    from peft import LoraConfig
    from transformers.pytorch_utils import Conv1D

    names = {module: name for name, module in model.named_modules()}
    inputs, outputs = model.get_input_embeddings(), model.get_output_embeddings()
    tied = inputs.weight is outputs.weight
    config = LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules="all-linear",
        exclude_modules=[name for module, name in names.items() if _is_linear_in_name_only(module)] or None,
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in names),
        trainable_token_indices=token_ids if tied else {names[inputs]: token_ids, names[outputs]: token_ids},
    )
    wrapper = _adapted(model, config, seed)
    # The frozen weights may be in half precision; those that learn would lose small updates in it.
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data = weight.data.float()
    for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
        adapter = layer.token_adapter
        adapter.register_buffer("ids", torch.tensor(token_ids, device=adapter.base_layer.weight.device), False)
    embedding = model.get_input_embeddings().token_adapter
    embedding.forward = partial(_embed, embedding)
    return wrapper


def add_attention_adapters(model: Any, rank: int, alpha: int, dropout: float, seed: int) -> Any:
    """Freeze `model` and adapt the layers that PEFT chooses: queries and values, or the layer that makes both."""
    from peft import LoraConfig
    from peft.utils import TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING as TARGETS
    from transformers.pytorch_utils import Conv1D

    targets = TARGETS.get(model.config.model_type, ["q_proj", "v_proj"])
    layers = [layer for name, layer in model.named_modules() if name.rpartition(".")[2] in targets]
    if not layers:
        raise InputError("The query and value layers of this base are not known. Use another --base or --method.")
    config = LoraConfig(
        r=rank,
        lora_alpha=alpha,
        lora_dropout=dropout,
        target_modules=targets,
        fan_in_fan_out=isinstance(layers[0], Conv1D),
    )
    return _adapted(model, config, seed)


def _adapted(model: Any, config: Any, seed: int) -> Any:
    from peft import get_peft_model

    # Adapters are drawn from the process's one random generator.
    with TRANSFORMERS_LOCK, torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return get_peft_model(model, config)


@torch.no_grad()
def _is_linear_in_name_only(module: nn.Module) -> bool:
    """Whether a subclass of `Linear` returns something that no adapter can be added to, as some experts' routers do."""
    if not isinstance(module, nn.Linear) or type(module).forward is nn.Linear.forward:
        return False
    try:
        output = module(module.weight.new_zeros(1, module.in_features))
    except (TypeError, ValueError, RuntimeError, IndexError):
        return True
    return not isinstance(output, Tensor) or output.shape != (1, module.out_features)


def token_rows(layer: Any) -> tuple[Any, Tensor, Tensor] | None:
    """If some of `layer`'s rows are PEFT's trainable tokens: the frozen layer, those tokens, and their rows."""
    adapter = getattr(layer, "token_adapter", None)
    return None if adapter is None else (adapter.base_layer, adapter.ids, adapter.trainable_tokens_delta["default"])


def _embed(adapter: Any, tokens: Tensor) -> Tensor:
    """PEFT's own lookup copies the whole table at every call, and waits for the device."""
    frozen, matches = adapter.base_layer(tokens), tokens[..., None] == adapter.ids
    ours = adapter.trainable_tokens_delta["default"][matches.int().argmax(-1)]
    scaled = (ours * getattr(adapter.base_layer, "embed_scale", 1)).to(frozen.dtype)
    return torch.where(matches.any(-1, keepdim=True), scaled, frozen)


def adapter_weights(model: Any) -> dict[str, Tensor]:
    return {name: weight.detach() for name, weight in model.named_parameters() if weight.requires_grad}


def set_adapter_weights(model: Any, weights: dict[str, Tensor]) -> None:
    """`weights` may date from when there were fewer task tokens, or more."""
    for name, weight in adapter_weights(model).items():
        own = (shard := shard_of(weight)).of(weights[name])
        shard.values[: len(own)].copy_(own[: len(shard.values)])


def base_fingerprint(model: Any) -> Tensor:
    """A few values of each frozen weight, to be compared loosely, as the precision may differ next time."""
    return torch.cat([weight.flatten()[:8].float().cpu() for weight in model.parameters() if not weight.requires_grad])
