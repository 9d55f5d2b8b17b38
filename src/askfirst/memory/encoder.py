"""The frozen sentence encoder that turns texts into vectors."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from threading import Lock

import torch
from torch import Tensor
from transformers.utils.hub import cached_file, extract_commit_hash

from askfirst.engine.hardware import Runtime
from askfirst.engine.loading import TRANSFORMERS_LOCK, quietly
from askfirst.errors import InputError

_REMEMBERED_TEXTS = 10_000


class Encoder:
    """A sentence-transformers model. `revision` is its exact commit on the hub, or None for a folder."""

    def __init__(self, name: str, revision: str | None, runtime: Runtime) -> None:
        with TRANSFORMERS_LOCK:
            from sentence_transformers import SentenceTransformer

        if Path(name).is_absolute() and not Path(name).is_dir():
            raise InputError(f"Cannot load the label memory's encoder: {name} is gone. Put it, or a link to it, there.")
        try:
            if not Path(name).is_dir():
                revision = extract_commit_hash(cached_file(name, "config.json", revision=revision), None)
            with quietly(), torch.random.fork_rng(devices=[]):
                self._model = SentenceTransformer(
                    name,
                    revision=revision,
                    device=str(runtime.hardware.device),
                    trust_remote_code=runtime.trust_remote_code,
                    model_kwargs={"use_safetensors": True, "dtype": torch.float32},
                )
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot load the label memory's encoder {name}: {str(error).strip().splitlines()[0]} "
                "Check the name and the network, or put its folder back. --encoder takes a hub name or a folder."
            ) from error
        self.name, self.revision = name, revision
        self._recent: dict[bytes, Tensor] = {}
        self._in_use = Lock()
        """Learners share one encoder, and its tokenizer keeps each call's padding and truncation as state."""

    def vectors(self, texts: Sequence[str]) -> Tensor:
        """A unit vector for each text. Recent ones are remembered, since test texts come again after every stage."""
        # A server must hold on to neither its users' texts nor their size.
        keys = [sha256(text.encode()).digest() for text in texts]
        with self._in_use:
            known = self._recent if len(self._recent) < _REMEMBERED_TEXTS else {}
            if new := {key: text for key, text in zip(keys, texts, strict=True) if key not in known}:
                found = self._model.encode(
                    list(new.values()), convert_to_numpy=True, normalize_embeddings=True, show_progress_bar=False
                )
                known.update(zip(new, torch.from_numpy(found), strict=True))
            self._recent = known
        return torch.stack([known[key] for key in keys])

    def unknown_share(self, texts: Sequence[str]) -> float:
        """The share of the texts' tokens that the encoder's vocabulary lacks."""
        tokenizer = self._model.tokenizer
        with self._in_use:
            rows = tokenizer(list(texts), add_special_tokens=False, truncation=True)["input_ids"]
        return float(sum(row.count(tokenizer.unk_token_id) for row in rows) / max(1, sum(map(len, rows))))


load_encoder = lru_cache(maxsize=1)(Encoder)
