"""An encoder as sentence-transformers runs it, which needs torch."""

from collections.abc import Sequence
from functools import partial
from threading import Lock
from typing import Any

import torch
from tokenizers import Tokenizer

from askfirst.basics.hub import cache_first, quietly
from askfirst.memory.arrays import Floats


class OriginalEncoder:
    """The `model`, with a `tokenizer` that neither pads nor cuts, and the most tokens that it reads at once."""

    def __init__(self, name: str, revision: str | None, device: str, trust_remote_code: bool) -> None:
        self.model = cache_first(partial(_load, name, device, trust_remote_code), revision)
        # A static encoder has a bare tokenizer, and no limit.
        own, limit = self.model.tokenizer, self.model.max_seq_length
        self.tokenizer = Tokenizer.from_str(getattr(own, "backend_tokenizer", own).to_str())
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        self.limit: int | None = limit if isinstance(limit, int) else None
        self._in_use = Lock()
        """Its tokenizer keeps each call's padding and truncation as state."""

    def vectors(self, texts: Sequence[str]) -> Floats:
        with self._in_use:
            found: Floats = self.model.encode(list(texts), normalize_embeddings=True, show_progress_bar=False)
        return found


def _load(name: str, device: str, trust_remote_code: bool, **where: Any) -> Any:
    with quietly(), torch.random.fork_rng(devices=[]):
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer(
            name,
            device=device,
            trust_remote_code=trust_remote_code,
            model_kwargs={"use_safetensors": True, "dtype": torch.float32},
            **where,
        )
    # Transformers makes up a tokenizer with no words where it finds no files for one.
    if len(model.tokenizer.get_vocab()) <= len(getattr(model.tokenizer, "all_special_ids", ())):
        raise OSError("It has no tokenizer.")
    # A static encoder keeps the precision that it was saved in.
    return model.float()
