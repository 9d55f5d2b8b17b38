"""Putting rows into small groups, so that only their means need be kept."""

import math

import numpy

from askfirst.memory.arrays import Floats, Ints

LEAST_ROWS = 3
"""The rows in a mean that hides each of them. A mean of fewer is blurred until it shows no more."""

# Measured: with this much, a filter that knows the data's covariance recovers no more than from a mean of three rows.
_NOISE_FOR_A_MISSING_ROW = 1.2


def groups_of(vectors: Floats, size: int) -> list[Ints]:
    """The places of groups of similar vectors, each of `size` or a little more. Fewer in all make one group."""
    groups, waiting = [], [numpy.arange(len(vectors))]
    while waiting:
        if len(places := waiting.pop()) < 2 * size:
            groups.append(places)
        else:
            waiting += [places[half] for half in _halves(vectors[places], size)]
    return groups


def _halves(vectors: Floats, size: int) -> tuple[Ints, Ints]:
    """Two-means from the main axis, with a multiple of `size` on one side."""
    centred, count = vectors - vectors.mean(0), len(vectors)
    axis = centred[numpy.einsum("ij,ij->i", centred, centred).argmax()]
    for _ in range(3):
        axis = (centred @ axis) @ centred
        axis /= numpy.linalg.norm(axis) + 1e-30
    # Peeling a few rows at a time off a large group would take quadratic time.
    least = size * max(1, count // (8 * size))
    cuts = numpy.arange(least, count - least + 1, size)
    for _ in range(2):
        order = (along := centred @ axis).argsort(kind="stable")
        cut = cuts[(along[order].cumsum()[cuts - 1] ** 2 / (cuts * (count - cuts))).argmax()]
        axis = centred[order[cut:]].sum(0)
    return order[:cut], order[cut:]


def blurred(mean: Floats, rows: int, variance: float, rng: numpy.random.Generator) -> Floats:
    """The mean of too few `rows`, with noise for the others. `variance` is that of all the question's rows."""
    noise = rng.standard_normal(len(mean), numpy.float32)
    # Noise at a right angle leaves the mean's product with itself as it was, so its own text still finds it.
    noise -= mean * (noise @ mean) / max(float(mean @ mean), 1e-12)
    found: Floats = mean + noise * (
        math.sqrt(_NOISE_FOR_A_MISSING_ROW * variance * (LEAST_ROWS - rows) / len(mean)) / rows
    )
    return found


def merged_groups(vectors: Floats, rows: Floats, most: int) -> list[list[int]]:
    """The places of the means that join, cheapest first by Ward's rule, so that at most `most` are left."""
    groups = [[place] for place in range(len(vectors))]
    while (surplus := len(groups) - most) > 0:
        sizes = numpy.array([rows[group].sum() for group in groups])
        means = numpy.stack([rows[group] @ vectors[group] for group in groups]) / sizes[:, None]
        squares = numpy.square(means).sum(1)
        costs = (squares + squares[:, None] - 2 * means @ means.T) / (1 / sizes + 1 / sizes[:, None])
        numpy.fill_diagonal(costs, numpy.inf)
        nearest, joined = costs.argmin(1), set[int]()
        for one in costs.min(1).argsort(kind="stable")[: 2 * surplus]:
            if len(joined) < 2 * surplus and joined.isdisjoint(pair := (one, nearest[one])):
                groups[pair[0]], groups[pair[1]] = groups[pair[0]] + groups[pair[1]], []
                joined.update(pair)
        groups = list(filter(None, groups))
    return groups
