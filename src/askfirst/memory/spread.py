"""The main directions in which the rows of a group differ. They say nothing of the label, and centres hide them.

Where texts follow a template, a name or a place moves a vector further than the one word that decides the label.
"""

from collections.abc import Sequence

import numpy

from askfirst.memory.arrays import Floats, Ints

_DIRECTIONS, _TOLERATED = 32, 5.0
# With their lengths known, the rows of one or two groups could be worked out from their directions.
_FEWEST_GROUPS = 8


def spread_of(vectors: Floats, groups: Sequence[Ints], means: Floats) -> Floats:
    """Rows whose second moment is the main part of that of the vectors' differences from their groups' means."""
    if sum(len(group) > 1 for group in groups) < _FEWEST_GROUPS:
        return vectors[:0]
    found = main_directions(vectors[numpy.concatenate(groups)] - means.repeat(list(map(len, groups)), 0))
    # If all the directions were kept, a row would lie exactly within them, and a near copy would not.
    return found[-((len(vectors) - len(groups)) // 2) :]


def main_directions(rows: Floats) -> Floats:
    if len(rows) < rows.shape[1]:
        found: Floats = numpy.linalg.eigh(rows @ rows.T)[1][:, -_DIRECTIONS:].T @ rows
        return found
    sizes, directions = numpy.linalg.eigh(rows.T @ rows)
    main: Floats = (directions * numpy.sqrt(sizes.clip(0))).T[-_DIRECTIONS:]
    return main


def whitening(spread: Floats, total: float) -> Floats:
    """The matrix that shrinks the `spread`'s directions. `total` is the second moment in all directions together."""
    _, sizes, directions = numpy.linalg.svd(spread, full_matrices=False)
    shrinking = 1 - (1 + sizes**2 * spread.shape[1] / (_TOLERATED * max(total, 1e-6))) ** -0.5
    found: Floats = numpy.eye(spread.shape[1], dtype=numpy.float32) - directions.T * shrinking @ directions
    return found
