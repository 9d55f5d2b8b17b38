"""Models and tokenizers from a hub or a folder: safetensors only, and no remote code unless asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, MODEL_FOR_MASKED_LM_MAPPING_NAMES
from transformers.utils import logging
from transformers.utils.hub import cached_file, extract_commit_hash

from askfirst.errors import InputError

_LOAD_ERRORS = (OSError, ValueError, SafetensorError, HFValidationError)


def load_config(name: str, revision: str | None = None, trust_remote_code: bool = False) -> Any:
    """The configuration of a causal language model. Any other kind is refused."""
    try:
        config = AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=trust_remote_code)
    except _LOAD_ERRORS as error:
        raise _cannot_load(name, error) from error
    kind = config.model_type
    if getattr(config, "is_encoder_decoder", False):
        problem = "an encoder-decoder, which cannot write its own inputs for replay"
    elif kind in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not getattr(config, "is_decoder", False):
        problem = "an encoder, which cannot write text"
    elif kind not in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and not trust_remote_code:
        problem = "not a causal language model"
    else:
        return config
    raise InputError(f"{name} ({kind}) is {problem}. Choose a decoder-only --base, such as openai-community/gpt2.")


def exact_revision(name: str, revision: str | None = None, trust_remote_code: bool = False) -> str | None:
    """Check the base, and name the hub commit that `revision` stands for now. A folder has none."""
    load_config(name, revision, trust_remote_code)
    if Path(name).is_dir():
        return revision
    return extract_commit_hash(cached_file(name, "config.json", revision=revision), None) or revision


def load_pretrained(
    name: str, revision: str | None = None, trust_remote_code: bool = False, dtype: torch.dtype = torch.float32
) -> tuple[Any, Any]:
    config = load_config(name, revision, trust_remote_code)
    where = {"revision": revision, "trust_remote_code": trust_remote_code}
    # Transformers' fused attention cannot cap scores.
    capped = {"attn_implementation": "eager"} if getattr(config, "attn_logit_softcapping", None) else {}
    try:
        with quietly():
            tokenizer = AutoTokenizer.from_pretrained(name, **where)
            # On a GPU, Transformers would otherwise fetch kernels from the hub and run them.
            model, loaded = AutoModelForCausalLM.from_pretrained(
                name, dtype=dtype, use_safetensors=True, use_kernels=False, output_loading_info=True, **capped, **where
            )
    except _LOAD_ERRORS as error:
        raise _cannot_load(name, error) from error
    if missing := sorted(loaded["missing_keys"]):
        raise InputError(
            f"{name} lacks weights that a language model needs, such as {missing[0]}. Choose another base."
        )
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"{name} has no tokenizer. Save one beside the model with tokenizer.save_pretrained().")
    # Weights may be views of the memory-mapped file, which a later version can replace or prune.
    for weight in model.parameters():
        weight.data = weight.data.clone()
    # A base's own sampling defaults, such as a repetition penalty, must not act on our decoding.
    model.generation_config = GenerationConfig()
    return model, tokenizer


@contextmanager
def quietly() -> Iterator[None]:
    """Without Transformers' bars for reading and writing weights. The hub's download bars are not affected."""
    earlier = logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(earlier)


def _cannot_load(name: str, error: Exception) -> InputError:
    first_line = str(error).strip().split("\n")[0]
    if "trust_remote_code" in str(error):
        return InputError(f"{name} runs code of its own. If you trust it, add --trust-remote-code.")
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
