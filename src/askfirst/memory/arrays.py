"""The few things that the memory needs of arrays and NumPy lacks."""

from typing import Any

import numpy
from numpy.typing import NDArray

Floats = NDArray[Any]
Ints = NDArray[Any]
Flags = NDArray[Any]


def unit(vectors: Floats) -> Floats:
    found: Floats = vectors / numpy.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
    return found


def log_softmax(scores: Floats) -> Floats:
    shifted = scores - scores.max(-1, keepdims=True)
    found: Floats = shifted - numpy.log(numpy.exp(shifted).sum(-1, keepdims=True))
    return found


def log_sigmoid(scores: Floats) -> Floats:
    found: Floats = numpy.minimum(scores, 0) - numpy.log1p(numpy.exp(-abs(scores)))
    return found


def places_of(keys: Any) -> dict[Any, list[int]]:
    """Where each key stands."""
    places: dict[Any, list[int]] = {}
    for place, key in enumerate(keys):
        places.setdefault(key, []).append(place)
    return places
