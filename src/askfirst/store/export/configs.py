"""An export's JSON files, in a form that Transformers 4 and 5, llama.cpp's converter and vLLM all read alike."""

import json
from pathlib import Path
from typing import Any

from askfirst.lm.answering import longest_reply
from askfirst.lm.frame import ANS
from askfirst.lm.language_model import LanguageModel


def make_portable(model: LanguageModel, folder: Path) -> None:
    """Rewrite the files that Transformers 5 has saved in `folder`."""
    config, tokenizer_config = (
        json.loads((folder / name).read_bytes()) for name in ("config.json", "tokenizer_config.json")
    )
    end = model.layout.end
    # Servers ignore `do_sample` and read the temperature, which GenerationConfig refuses to save beside it.
    decoding = {"do_sample": False, "temperature": 0.0, "max_new_tokens": longest_reply(model)}
    files = {
        "config.json": config | _older_names(config) | {"eos_token_id": end},
        "tokenizer_config.json": _portable_tokenizer(tokenizer_config, model),
        "generation_config.json": decoding | {"eos_token_id": end, "pad_token_id": end},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, indent=2, ensure_ascii=False), encoding="utf-8")


def _older_names(config: dict[str, Any]) -> dict[str, Any]:
    """The settings that Transformers 4 knows by other names, and would silently give their defaults."""
    older = {"n_ctx": config["n_positions"]} if "n_positions" in config else {}
    rope = dict(config.get("rope_parameters") or {})
    if "full_attention" in rope:
        local = rope.get("sliding_attention", {}).get("rope_theta")
        older, rope = older | {"rope_local_base_freq": local}, dict(rope["full_attention"])
    if theta := rope.pop("rope_theta", None):
        older |= {"rope_theta": theta, "rotary_emb_base": theta}
    if share := rope.pop("partial_rotary_factor", None):
        older |= {"partial_rotary_factor": share, "rotary_pct": share}
    return older | ({"rope_scaling": rope} if rope.get("rope_type", "default") != "default" else {})


def _portable_tokenizer(config: dict[str, Any], model: LanguageModel) -> dict[str, Any]:
    tokenizer, layout = model.tokenizer, model.layout
    if isinstance(config.get("extra_special_tokens"), list):
        config["additional_special_tokens"] = config.pop("extra_special_tokens")
    if config.get("tokenizer_class") == "TokenizersBackend":
        config["tokenizer_class"] = "PreTrainedTokenizerFast"
    # Unless told otherwise, llama.cpp has SentencePiece put a space after every special token.
    start = layout.start(model.asking)
    if start and start[0] in tokenizer.added_tokens_decoder:
        config["add_prefix_space"] = tokenizer.tokenize(f"{ANS}a")[1][0] in "▁Ġ"
    added = {index: token.__getstate__() for index, token in tokenizer.added_tokens_decoder.items()}
    return config | {"added_tokens_decoder": added, "add_bos_token": bool(layout.lead)}
