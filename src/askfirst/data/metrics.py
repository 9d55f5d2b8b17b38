"""The metrics by name, from 0 to 100. Benchmarks use the published definitions, and users' files any script."""

from collections.abc import Callable, Sequence
from functools import partial

from askfirst.data.dialogue import joint_goal_accuracy
from askfirst.data.example import Example
from askfirst.data.kinds.records import field_f1
from askfirst.data.kinds.sets import set_f1
from askfirst.data.kinds.text import check_answered, content_words, exact_match, rouge, squad_words, token_f1
from askfirst.data.words import fold
from askfirst.errors import InputError

Metric = Callable[[Sequence[str], Sequence[Example]], float]

_PUBLISHED: dict[str, Metric] = {
    "em": partial(exact_match, lower=str.lower),
    "nf1": partial(token_f1, split=squad_words),
    "dsem": joint_goal_accuracy,
    "rouge": partial(rouge, any_script=False),
}
METRICS: dict[str, Metric] = {
    "em": partial(exact_match, lower=fold),
    "nf1": partial(token_f1, split=content_words),
    "dsem": joint_goal_accuracy,
    "rouge": partial(rouge, any_script=True),
    "set-f1": set_f1,
    "field-f1": field_f1,
}
BUILT_IN_METRICS = frozenset(METRICS)


def register_metric(name: str, fn: Metric) -> None:
    """Make `fn(predictions, examples) -> float` a metric that tasks can name."""
    if name.lower() in BUILT_IN_METRICS:
        raise InputError(f"{name!r} is a built-in metric. Register yours under another name.")
    METRICS[name] = fn


def metric_named(name: str) -> str:
    """The metric's key in METRICS, so that `nF1` and `ROUGE` are understood."""
    for key in (name, name.lower()):
        if key in METRICS:
            return key
    raise InputError(f"There is no metric called {name!r}. Use one of {', '.join(METRICS)}.")


def score(metric: str, predictions: Sequence[str], examples: Sequence[Example], *, benchmark: bool = False) -> float:
    """Score one prediction for each example. `benchmark` asks for the published, ASCII-only definitions."""
    metric = metric_named(metric)
    check_answered(predictions, examples)
    function = _PUBLISHED[metric] if benchmark and metric in _PUBLISHED else METRICS[metric]
    found = function(predictions, examples)
    try:
        return float(found)
    except (TypeError, ValueError):
        kind = type(found).__name__
        raise InputError(f"The metric {metric!r} returned a {kind}. Have it return one number for all.") from None
