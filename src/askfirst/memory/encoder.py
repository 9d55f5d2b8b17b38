"""The frozen sentence encoder that turns texts into vectors."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import torch
from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError
from tokenizers import Tokenizer
from torch import Tensor
from transformers.utils.hub import cached_file, extract_commit_hash

from askfirst.basics.hub import TRANSFORMERS_LOCK, cache_first, quietly
from askfirst.errors import InputError

_REMEMBERED_TEXTS, _MOST_FRAMING_TOKENS = 10_000, 4
_MODULES = "modules.json"


class Placement(NamedTuple):
    """Where an encoder runs, and whether it may run code of its own."""

    device: str
    trust_remote_code: bool = False


class Encoder:
    """A sentence-transformers model. `revision` is its exact commit on the hub, or None for a folder."""

    def __init__(self, name: str, revision: str | None, placement: Placement) -> None:
        self.name, self.revision = name, encoder_revision(name, revision)
        try:
            self._model = cache_first(partial(_load, name, placement), self.revision)
        except (OSError, ValueError, TypeError, RuntimeError, SafetensorError) as error:
            raise _cannot_load(name, error) from error
        self._recent: dict[bytes, Tensor] = {}
        self._in_use = Lock()
        """Learners share one encoder, and its tokenizer keeps each call's padding and truncation as state."""

    def vectors(self, texts: Sequence[str]) -> Tensor:
        """A unit vector for each text. Recent ones are remembered, since test texts come again after every stage."""
        # An encoder that adds no tokens of its own would fail on a text with none.
        texts = [text if text.strip() else "?" for text in texts]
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

    def cuts(self, text: str) -> bool:
        """Whether the text is longer than the encoder reads. A static encoder has no limit."""
        limit = self._model.max_seq_length
        # No text has more tokens than bytes, but for the few that frame it.
        if not isinstance(limit, int) or len(text.encode()) + _MOST_FRAMING_TOKENS <= limit:
            return False
        with self._in_use:
            return len(self._model.tokenizer(text, truncation=True, max_length=limit + 1)["input_ids"]) > limit

    def unknown_share(self, texts: Sequence[str]) -> float:
        """The share of the texts' tokens that the encoder's vocabulary lacks."""
        tokenizer = self._model.tokenizer
        # A static encoder has a bare tokenizer, whose unknown token only its description names.
        if isinstance(tokenizer, Tokenizer):
            described = json.loads(tokenizer.to_str())["model"]
            unknown = described.get("unk_id", tokenizer.token_to_id(described.get("unk_token") or ""))
            rows = [row.ids for row in tokenizer.encode_batch(list(texts), add_special_tokens=False)]
        else:
            with self._in_use:
                rows = tokenizer(list(texts), add_special_tokens=False, truncation=True)["input_ids"]
            unknown = tokenizer.unk_token_id
        return float(sum(row.count(unknown) for row in rows) / max(1, sum(map(len, rows))))


load_encoder = lru_cache(maxsize=1)(Encoder)


def encoder_revision(name: str, revision: str | None = None) -> str | None:
    """The hub commit that the name stands for now, or last stood for if the hub is out of reach. A folder has none."""
    if Path(name).is_dir():
        return None
    if Path(name).is_absolute():
        raise InputError(f"Cannot load the label memory's encoder: {name} is gone. Put it, or a link to it, there.")
    try:
        with TRANSFORMERS_LOCK:
            return str(extract_commit_hash(_first_file(name, revision), None))
    except (OSError, ValueError) as error:
        raise _cannot_load(name, error) from error


def _first_file(name: str, revision: str | None) -> str:
    """The cached file that says what an encoder is made of. A plain Transformers model has only a configuration."""
    try:
        return str(cached_file(name, _MODULES, revision=revision))
    except OSError as error:
        # To take a file that is out of reach for one that does not exist would give another encoder.
        if error.__cause__ and not try_to_load_from_cache(name, _MODULES, revision=revision):
            raise
    if not (config := cached_file(name, "config.json", revision=revision)):
        raise OSError(f"It has neither {_MODULES} nor config.json.")
    # The cache notes an absent file here by itself, but not behind a mirror whose 404 names no commit.
    snapshot = Path(config).parent
    with suppress(OSError):
        (absent := snapshot.parents[1] / ".no_exist" / snapshot.name).mkdir(parents=True, exist_ok=True)
        (absent / _MODULES).touch()
    return str(config)


def _load(name: str, placement: Placement, **where: Any) -> Any:
    with quietly(), torch.random.fork_rng(devices=[]):
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer(
            name,
            device=placement.device,
            trust_remote_code=placement.trust_remote_code,
            model_kwargs={"use_safetensors": True, "dtype": torch.float32},
            **where,
        )
    # Transformers makes up a tokenizer with no words where it finds no files for one.
    if len(model.tokenizer.get_vocab()) <= len(getattr(model.tokenizer, "all_special_ids", ())):
        raise OSError("It has no tokenizer.")
    # A static encoder keeps the precision that it was saved in.
    return model.float()


def _cannot_load(name: str, error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0].rstrip(".")
    remedy = (
        "Put its files back, or give another encoder as --encoder FOLDER."
        if Path(name).is_dir()
        else "Check the name and the network, or download it elsewhere and give it as --encoder FOLDER."
    )
    return InputError(f"Cannot load the label memory's encoder {name}: {cause}. {remedy}")
