"""Logistic regression in single precision, which is several times faster than SciPy's optimisers allow."""

from collections import deque
from collections.abc import Callable

import numpy

from askfirst.memory.arrays import Floats, log_sigmoid

_MOST_STEPS, _REMEMBERED_STEPS, _MOST_HALVINGS, _TOLERANCE = 100, 6, 20, 1e-4

Loss = Callable[[Floats], tuple[float, Floats]]
"""From scores or weights to a loss and its gradient."""


def softmax_loss(truth: Floats, weights: Floats) -> Loss:
    """The loss of rows that each have one label, at the place in `truth`."""
    rows = numpy.arange(len(truth))

    def loss(scores: Floats) -> tuple[float, Floats]:
        scores -= scores.max(1, keepdims=True)
        # Numbers that are smaller still are slow to multiply.
        found = numpy.exp(scores.clip(-40))
        totals = found.sum(1)
        found *= (weights / totals)[:, None]
        found[rows, truth] -= weights
        return float(weights @ (numpy.log(totals) - scores[rows, truth])), found

    return loss


def sigmoid_loss(shares: Floats, weights: Floats) -> Loss:
    """The loss of a yes or no for each label, with a weight for each answer."""

    def loss(scores: Floats) -> tuple[float, Floats]:
        yes = log_sigmoid(scores)
        return float((weights * ((1 - shares) * scores - yes)).sum()), weights * (numpy.exp(yes.clip(-40)) - shares)

    return loss


def regress(features: Floats, loss: Loss, freedom: float, start: Floats) -> Floats:
    """The weights with the least loss and L2 penalty, by L-BFGS. `freedom` is the inverse of the penalty's factor."""

    def penalised(weights: Floats) -> tuple[float, Floats]:
        value, gradient = loss(features @ weights)
        return value + float(numpy.vdot(weights, weights)) / (2 * freedom), features.T @ gradient + weights / freedom

    weights, (value, gradient) = start, penalised(start)
    steps = deque[tuple[Floats, Floats, float]](maxlen=_REMEMBERED_STEPS)
    for _ in range(_MOST_STEPS):
        step = _step(gradient, steps)
        for _ in range(_MOST_HALVINGS):
            new_value, new_gradient = penalised(weights + step)
            if new_value <= value + 1e-4 * float(numpy.vdot(gradient, step)):
                break
            step /= 2
        weights, change = weights + step, new_gradient - gradient
        if (curvature := float(numpy.vdot(step, change))) <= 0 or (steps and value - new_value < _TOLERANCE * value):
            break
        steps.append((step, change, curvature))
        value, gradient = new_value, new_gradient
    return weights


def _step(gradient: Floats, steps: deque[tuple[Floats, Floats, float]]) -> Floats:
    found, factors = -gradient, []
    for step, change, curvature in reversed(steps):
        factors.append(float(numpy.vdot(step, found)) / curvature)
        found -= factors[-1] * change
    last = steps[-1][1] if steps else None
    found *= (
        1 / max(float(numpy.linalg.norm(gradient)), 1) if last is None else steps[-1][2] / float(numpy.vdot(last, last))
    )
    for (step, change, curvature), factor in zip(steps, reversed(factors), strict=True):
        found += step * (factor - float(numpy.vdot(change, found)) / curvature)
    return found
