"""Models and tokenizers from a hub or a folder: safetensors only, and no remote code unless asked for."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_MASKED_LM_MAPPING_NAMES,
)
from transformers.utils import find_adapter_config_file
from transformers.utils.hub import cached_file, extract_commit_hash

from askfirst.basics.hub import TRANSFORMERS_LOCK, cache_first, quietly
from askfirst.errors import InputError

_LOAD_ERRORS = (OSError, ValueError, SafetensorError, HFValidationError)


def load_config(name: str, revision: str | None = None, trust_remote_code: bool = False) -> Any:
    """The configuration of a causal language model. Any other kind is refused."""
    return cache_first(partial(_config, name, trust_remote_code), _commit(name, revision))


def exact_revision(name: str, revision: str | None = None, trust_remote_code: bool = False) -> str | None:
    """Check the base, and name the hub commit that `revision` stands for now. A folder has none."""
    revision = _commit(name, revision) or revision
    load_config(name, revision, trust_remote_code)
    return revision


def load_pretrained(
    name: str,
    revision: str | None = None,
    trust_remote_code: bool = False,
    dtype: torch.dtype = torch.float32,
    *,
    frozen: bool = False,
    mapped: bool = False,
) -> tuple[Any, Any]:
    """A model and its tokenizer. Only one that stays `frozen` under adapters may be quantized, by bitsandbytes.

    The layers of one that is `mapped`, to be sharded, stay views of its files, in the precision that they have there.
    """
    load = partial(_pretrained, name, trust_remote_code, "auto" if mapped else dtype, frozen)
    if mapped and _is_quantized(load_config(name, revision, trust_remote_code)):
        raise InputError(f"{name} is quantized, and cannot be sharded. Leave out --shard, or give the original base.")
    model, tokenizer = cache_first(load, _commit(name, revision))
    if mapped:
        for table in (model.get_input_embeddings(), model.get_output_embeddings()):
            table.to(dtype)
    else:
        # Weights may be views of the memory-mapped file, which a later version can replace or prune.
        for weight in model.parameters():
            weight.data = weight.data.clone()
    return model, tokenizer


def has_chat_template(name: str, revision: str | None, trust_remote_code: bool) -> bool:
    load = partial(AutoTokenizer.from_pretrained, name, trust_remote_code=trust_remote_code)
    try:
        return bool(cache_first(load, _commit(name, revision)).chat_template)
    except (*_LOAD_ERRORS, ImportError) as error:
        raise _cannot_load(name, error) from error


def _commit(name: str, revision: str | None) -> str | None:
    """Asking for one file has a timeout, after which the commit that was last cached stands in."""
    if Path(name).is_dir():
        return None
    if re.fullmatch("[0-9a-f]{40}", revision or ""):
        return revision
    try:
        with TRANSFORMERS_LOCK:
            commit: str | None = extract_commit_hash(cached_file(name, "config.json", revision=revision), None)
    except _LOAD_ERRORS as error:
        raise _cannot_load(name, error) from error
    return commit or revision


def _config(name: str, trust_remote_code: bool, **where: Any) -> Any:
    try:
        adapter = find_adapter_config_file(name, **where)
        config = None if adapter else AutoConfig.from_pretrained(name, trust_remote_code=trust_remote_code, **where)
    except _LOAD_ERRORS as error:
        raise _cannot_load(name, error) from error
    if config is None:
        raise InputError(
            f"{name} holds a PEFT adapter, which cannot be a base. Merge it into its model with PEFT's "
            "merge_and_unload(), save that and its tokenizer in a new folder, and give the folder as --base."
        )
    kind = config.model_type
    causal = kind in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES or (
        trust_remote_code
        and (type(config) in MODEL_FOR_CAUSAL_LM_MAPPING or "AutoModelForCausalLM" in getattr(config, "auto_map", ()))
    )
    if getattr(config, "is_encoder_decoder", False):
        problem = "an encoder-decoder, which cannot write its own inputs for replay"
    elif kind in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not getattr(config, "is_decoder", False):
        problem = "an encoder, which cannot write text"
    elif causal:
        return config
    elif config.get_text_config() is not config:
        problem = "a multimodal model whose text part Transformers cannot load alone"
    else:
        problem = "not a causal language model"
    raise InputError(
        f"{name} ({kind}) is {problem}. Choose a decoder-only --base for text, such as openai-community/gpt2."
    )


def _pretrained(
    name: str, trust_remote_code: bool, dtype: torch.dtype | str, frozen: bool, **where: Any
) -> tuple[Any, Any]:
    config = _config(name, trust_remote_code, **where)
    where["trust_remote_code"] = trust_remote_code
    # Transformers' fused attention cannot cap scores.
    capped = {"attn_implementation": "eager"} if getattr(config, "attn_logit_softcapping", None) else {}
    try:
        with quietly():
            tokenizer = AutoTokenizer.from_pretrained(name, **where)
            # On a GPU, Transformers would otherwise fetch kernels from the hub and run them.
            model, loaded = AutoModelForCausalLM.from_pretrained(
                name, dtype=dtype, use_safetensors=True, use_kernels=False, output_loading_info=True, **capped, **where
            )
    except (*_LOAD_ERRORS, ImportError, RuntimeError) as error:
        # A quantizer reports a missing package or device in any of these ways, but not as a failure to read files.
        if _is_quantized(config) and not isinstance(error, OSError | SafetensorError):
            raise _quantized(name) from error
        if isinstance(error, RuntimeError):
            raise
        raise _cannot_load(name, error) from error
    if getattr(model, "is_quantized", False):
        if not frozen or model.quantization_method != "bitsandbytes":
            raise _quantized(name)
    # Transformers restores some formats to plain weights. Of one that it does not know, it drops the scales.
    elif _is_quantized(config) and loaded["unexpected_keys"]:
        raise _quantized(name)
    if missing := sorted(loaded["missing_keys"]):
        raise InputError(
            f"{name} lacks weights that a language model needs, such as {missing[0]}. Choose another base."
        )
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"{name} has no tokenizer. Save one beside the model with tokenizer.save_pretrained().")
    # A base's own sampling defaults, such as a repetition penalty, must not act on our decoding.
    model.generation_config = GenerationConfig()
    return model, tokenizer


def _is_quantized(config: Any) -> bool:
    return any(getattr(part, "quantization_config", None) for part in (config, config.get_text_config()))


def _quantized(name: str) -> InputError:
    return InputError(
        f"{name} is quantized, so its weights cannot learn. Give the model that it was made from as --base. "
        "Only a bitsandbytes base can be used as it is, with --lora and after `pip install bitsandbytes`."
    )


def _cannot_load(name: str, error: Exception) -> InputError:
    first_line = str(error).strip().split("\n")[0]
    if "trust_remote_code" in str(error):
        return InputError(f"{name} runs code of its own. If you trust it, add --trust-remote-code.")
    if isinstance(error, ImportError):
        return InputError(f"{name} needs a package that is missing: {first_line} Install it, or choose another --base.")
    if Path(name).is_dir():
        return InputError(
            f"Cannot load a model from {name}: {first_line} "
            "The folder needs config.json, safetensors weights and a tokenizer, as save_pretrained() writes them."
        )
    if isinstance(error.__cause__, GatedRepoError):
        return InputError(f"{name} is a gated model. Accept its licence on the hub, then run `hf auth login`.")
    if isinstance(error.__cause__ or error, RepositoryNotFoundError | HFValidationError):
        return InputError(f"{name} is neither a folder nor a model on the hub. Check the spelling of --base.")
    return InputError(
        f"Cannot fetch the model {name}: {first_line} "
        "Check the name and the network, or download the model elsewhere and give its folder as --base."
    )
