"""An encoder as sentence-transformers runs it, which needs torch."""

from collections.abc import Sequence
from functools import cached_property, partial
from threading import Lock
from typing import Any

import numpy
import torch
from tokenizers import Tokenizer
from torch import Tensor

from askfirst.basics.hub import cache_first, quietly
from askfirst.memory.arrays import Floats, Ints
from askfirst.memory.fields.kin import families_of
from askfirst.memory.hub_files import fetched_revision
from askfirst.memory.onnx_encoder import by_length, padded, tokenised


class OriginalEncoder:
    """The `model`, with a `tokenizer` that neither pads nor cuts, and the most tokens that it reads at once."""

    def __init__(self, name: str, revision: str | None, device: str, trust_remote_code: bool) -> None:
        self.model = cache_first(
            partial(_load, name, device, trust_remote_code), revision and fetched_revision(name, revision)
        )
        # A static encoder has a bare tokenizer, and no limit.
        own, limit = self.model.tokenizer, self.model.max_seq_length
        self.tokenizer = Tokenizer.from_str(getattr(own, "backend_tokenizer", own).to_str())
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        self.limit: int | None = limit if isinstance(limit, int) else None
        self.has_states = hasattr(self.model[0], "auto_model")
        self._in_use = Lock()
        """Its tokenizer keeps each call's padding and truncation as state."""

    def vectors(self, texts: Sequence[str]) -> Floats:
        with self._in_use:
            found: Floats = self.model.encode(list(texts), normalize_embeddings=True, show_progress_bar=False)
        return found

    def states(self, texts: Sequence[str]) -> tuple[Floats, list[tuple[Ints, Floats]]]:
        rows, found = tokenised(texts, self.tokenizer, self.limit or 512), dict[int, Floats]()
        with self._in_use, torch.no_grad():
            for batch in by_length(rows):
                given = padded([rows[place] for place in batch]).items()
                inputs = {name: torch.tensor(one, device=self.model.device) for name, one in given}
                layers = self.model[0].auto_model(**inputs, output_hidden_states=True).hidden_states
                found.update(zip(batch, chosen_states(layers).cpu().numpy(), strict=True))
        return self.vectors(texts), [
            (numpy.array(row.offsets), found[place][: len(row)]) for place, row in enumerate(rows)
        ]

    @cached_property
    def families(self) -> Ints:
        if not self.has_states:
            return numpy.full(self.tokenizer.get_vocab_size(), -1)
        return families_of(
            self.model[0].auto_model.get_input_embeddings().weight.detach().cpu().numpy(), self.tokenizer
        )


def chosen_states(layers: Sequence[Tensor]) -> Tensor:
    """Each token's vectors at a third, a half and five sixths of the depth, and from the last layer."""
    return torch.stack([layers[max(1, round((len(layers) - 1) * sixths / 6))] for sixths in (2, 3, 5, 6)], 2)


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
