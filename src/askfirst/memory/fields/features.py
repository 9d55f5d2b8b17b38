"""The features of each word of a passage: its vectors, its surroundings, its shape, and random mixtures of those."""

import re
from functools import cache

import numpy

from askfirst.memory.arrays import Floats, Ints, unit

_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
"""The scripts of `data.words.UNSPACED`, for `re`, since an export has no `regex`."""
_WORD = re.compile(rf"(?:(?![{_UNSPACED}])[^\W\d_]|[\u0300-\u036f\u0900-\u0dff])+|\d+|\S")
_NEIGHBOUR, _FADING, _BIAS = 0.7, 0.6, 3.0
_MIXTURES_FOR_A_DIMENSION = 7


def words_of(passage: str) -> Ints:
    """The start and the end of each word, number or sign."""
    return numpy.array([word.span() for word in _WORD.finditer(passage)], int).reshape(-1, 2)


def plain_features(passage: str, words: Ints, tokens: Ints, states: Floats) -> Floats:
    """`tokens` has each token's start and end, and `states` its vectors at three depths and from the last layer."""
    owns = ((tokens[:, 0] < words[:, 1:]) & (tokens[:, 1] > words[:, :1])).astype(numpy.float32)
    own = unit((owns @ states[:, :3].reshape(len(states), -1)).reshape(len(words), 3, -1))
    shapes = numpy.array([_shape(passage[start:end]) for start, end in words.tolist()], numpy.float32)
    behind = numpy.subtract.outer(numpy.arange(len(words)), numpy.arange(len(words)))
    fading = numpy.float32(1 - _FADING) * numpy.float32(_FADING) ** (behind - 1).clip(0, 30) * (behind > 0)
    ends = numpy.eye(len(words), dtype=numpy.float32)[:, [0, -1]]
    near = own[:, 0]
    parts = [
        numpy.tile(unit(states[:, 3].mean(0)), (len(words), 1)),
        *(weights.astype(numpy.float32) @ near for weights in (fading, fading.T)),
        *(_NEIGHBOUR * ((behind == step) @ near) for step in (1, -1)),
        own.reshape(len(words), -1),
        *((behind == step) @ shapes for step in range(-2, 3)),
        ends,
    ]
    return numpy.hstack(parts, dtype=numpy.float32)


def _shape(word: str) -> tuple[bool, ...]:
    return word[0].isupper(), word.isupper() and len(word) > 1, word.isdigit(), not word[0].isalnum()


def features_from(plain: Floats) -> Floats:
    """Many words' plain features, with the sizes of their mixtures, less the usual size, and a constant.

    The first three vectors, which tell of the wider text, help only in the mixtures.
    """
    mixed = abs(plain @ _mixtures(plain.shape[1]))
    mixed -= numpy.float32(2.2 / mixed.shape[1] ** 0.5)
    return numpy.hstack(
        [plain[:, 3 * _dimensions(plain.shape[1]) :], mixed, numpy.full((len(plain), 1), _BIAS, numpy.float32)]
    )


def _dimensions(width: int) -> int:
    """The encoder's, given that of the plain features: eight vectors, five words' shapes, and the two ends."""
    return (width - 5 * len(_shape("a")) - 2) // 8


@cache
def _mixtures(width: int) -> Floats:
    """Random signs. Unlike its distributions, a NumPy generator's raw bits are the same in every release."""
    count = _MIXTURES_FOR_A_DIMENSION * _dimensions(width)
    raw = numpy.random.PCG64(0).random_raw(width * count // 64 + 1).astype("<u8").view(numpy.uint8)
    bits = numpy.unpackbits(raw)[: width * count].reshape(width, count)
    return numpy.where(bits, numpy.float32(count**-0.5), numpy.float32(-(count**-0.5)))
