"""Low-rank adapters through PEFT, with the rows of our own tokens trainable."""

from typing import Any

import torch
from torch import Tensor


def add_adapters(model: Any, rank: int, token_ids: list[int], seed: int) -> Any:
    """Adapt `model` in place, and return PEFT's wrapper, which can merge the adapters or take them off."""
    from peft import LoraConfig, get_peft_model
    from transformers.pytorch_utils import Conv1D

    names = {module: name for name, module in model.named_modules()}
    inputs, outputs = model.get_input_embeddings(), model.get_output_embeddings()
    tied = inputs.weight is outputs.weight
    config = LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules="all-linear",
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in names),
        trainable_token_indices=token_ids if tied else {names[inputs]: token_ids, names[outputs]: token_ids},
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        wrapper = get_peft_model(model, config)
    # The frozen weights may be in half precision; those that learn would lose small updates in it.
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data = weight.data.float()
    return wrapper


def adapter_weights(model: Any) -> dict[str, Tensor]:
    return {name: weight.detach() for name, weight in model.named_parameters() if weight.requires_grad}


def set_adapter_weights(model: Any, weights: dict[str, Tensor]) -> None:
    """`weights` may date from when there were fewer task tokens."""
    for name, weight in adapter_weights(model).items():
        weight[: len(weights[name])].copy_(weights[name])
