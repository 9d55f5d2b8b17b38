"""Families of similar tokens, within which one can stand in for another."""

import unicodedata

import numpy
import regex
from tokenizers import Tokenizer

from askfirst.memory.arrays import Floats, Ints, places_of, unit
from askfirst.memory.grouping import groups_of

_USUAL_SIZE, _LEAST_SIZE, _ROUNDS, _AT_ONCE = 32, 24, 3, 4096
_LETTERS = regex.compile(r"(##|▁|Ġ|)(\p{L}[\p{L}\p{M}]*)")


def families_of(embeddings: Floats, tokenizer: Tokenizer) -> Ints:
    """The number of each token's family, whose members have one script and one place in a word. -1 if not letters."""
    families = numpy.full(tokenizer.get_vocab_size(), -1, numpy.int32)
    spelled = (_LETTERS.fullmatch(tokenizer.id_to_token(token) or "") for token in range(len(families)))
    pools = places_of(one and (one[1], unicodedata.name(one[2][0], "").partition(" ")[0]) for one in spelled)
    for tokens in (tokens for kind, tokens in pools.items() if kind):
        vectors = unit(embeddings[tokens])
        families[tokens] = families.max() + 1 + _clusters(vectors - vectors.mean(0))
    return families


def _clusters(vectors: Floats) -> Ints:
    """K-means, in which a cluster that gets too small is dissolved."""

    def nearest(middles: Floats) -> Ints:
        return numpy.concatenate([(part @ middles.T).argmax(1) for part in numpy.split(vectors, cuts)])

    groups, cuts = groups_of(vectors, _USUAL_SIZE), range(_AT_ONCE, len(vectors), _AT_ONCE)
    for _ in range(_ROUNDS):
        middles = unit(numpy.stack([vectors[group].mean(0) for group in groups]))
        sizes = numpy.bincount(nearest(middles), minlength=len(middles))
        found = nearest(middles[sizes >= min(_LEAST_SIZE, sizes.max())])
        groups = list(map(numpy.array, places_of(found.tolist()).values()))
    return found
