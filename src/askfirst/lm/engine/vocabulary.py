"""New special tokens, each starting from the meaning of real words."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from askfirst.lm.engine.lora import token_rows
from askfirst.lm.engine.shards import made_whole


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
    layers = model.get_input_embeddings(), model.get_output_embeddings()
    with made_whole(*layers):
        for layer in layers:
            mean = layer.weight[sources].float().mean(0)
            table, rows = _place(layer, [index])
            table[rows[0]] = mean
            if getattr(layer, "bias", None) is not None:
                layer.bias[index] = layer.bias[sources].mean()


@torch.no_grad()
def copy_meaning(model: Any, source: int, target: int) -> None:
    for table, rows in rows_of(model, [source, target]):
        table[rows[1]] = table[rows[0]]


def rows_of(model: Any, tokens: Sequence[int]) -> list[tuple[Tensor, list[int]]]:
    """Each table that holds the tokens' embeddings, a tied one once, with their rows in it."""
    places = [_place(layer, tokens) for layer in (model.get_input_embeddings(), model.get_output_embeddings())]
    return list({id(table): (table, rows) for table, rows in places}.values())


def _place(layer: Any, tokens: Sequence[int]) -> tuple[Tensor, list[int]]:
    """Under LoRA the rows are among PEFT's trainable tokens."""
    if trainable := token_rows(layer):
        _, ids, table = trainable
        return table, [ids.tolist().index(token) for token in tokens]
    return layer.weight, list(tokens)
