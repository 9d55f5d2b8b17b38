"""New special tokens, each starting from the meaning of real words."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from askfirst.engine.lora import token_rows


def add_tokens(model: Any, tokenizer: Any, meanings: Mapping[str, str]) -> None:
    """Add each token that the tokenizer lacks. Left to itself, resizing makes the new rows nearly identical."""
    vocabulary = tokenizer.get_vocab()
    new = {token: words for token, words in meanings.items() if token not in vocabulary}
    # Only tokens added as special are kept out of users' text by `split_special_tokens`.
    tokenizer.add_tokens(list(meanings), special_tokens=True)
    if len(tokenizer) > model.get_input_embeddings().weight.shape[0]:
        with torch.random.fork_rng(devices=[]):
            model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    for token, words in new.items():
        give_meaning(model, tokenizer, token, words)


@torch.no_grad()
def give_meaning(model: Any, tokenizer: Any, token: str, words: str) -> None:
    index = tokenizer.convert_tokens_to_ids(token)
    sources = tokenizer.encode(f" {words}", add_special_tokens=False, split_special_tokens=True)
    for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
        mean = layer.weight[sources].float().mean(0)
        _row(layer, index).copy_(mean)
        if getattr(layer, "bias", None) is not None:
            layer.bias[index] = layer.bias[sources].mean()


def _row(layer: Any, index: int) -> Tensor:
    """Where a token's row is kept: under LoRA, among PEFT's trainable tokens."""
    if trainable := token_rows(layer):
        _, ids, rows = trainable
        return rows[ids.tolist().index(index)]
    row: Tensor = layer.weight[index]
    return row
