"""One answer from two judges: the label memory, which cannot forget, and the weights, which read more closely."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from askfirst.data import Example
from askfirst.lm.answering import Answer, label_log_probabilities, ranked
from askfirst.lm.language_model import LanguageModel
from askfirst.memory.memory import Judgement
from askfirst.records import TaskRecord
from askfirst.records.relabel import current_label

# These are fixed, not fitted: the weights are at their best on the only rows at hand, and fade afterwards.
_SHARE_OF_WEIGHTS, _SHARE_OF_WEIGHTS_ALONE = 0.25, 0.6
_NO_TRUST_BELOW, _FULL_TRUST_FROM = 0.6, 0.85
_CANDIDATES, _WIDEST_GAP, _SURE = 4, 7.0, 0.9
_FAMILIAR = 0.01


def trust(skill: float) -> float:
    """How much the memory counts, from 0 to 1. Where it is weak, as on sentiment, the weights decide."""
    return min(1.0, max(0.0, (skill - _NO_TRUST_BELOW) / (_FULL_TRUST_FROM - _NO_TRUST_BELOW)))


def combine(
    model: LanguageModel, tasks: Sequence[TaskRecord], answers: list[Answer], views: list[Judgement], skill: float
) -> list[Answer]:
    """Rank all the labels of one question by a weighted sum of the two judges' log-probabilities."""
    of_memory = trust(skill)
    of_weights = of_memory * _SHARE_OF_WEIGHTS + (1 - of_memory) * _SHARE_OF_WEIGHTS_ALONE
    taught = {label for task in tasks for label in task.labels if label not in task.untaught}
    names = {old: current_label(old, task) for task in tasks for old in task.renamed} | {one: one for one in taught}
    said = [names.get(answer.answer or "") for answer in answers]
    wanted = [_to_score(*one, taught, of_memory) for one in zip(answers, said, views, strict=True)]
    scored = label_log_probabilities(model, [Example(one.question, one.context, ("",)) for one in answers], wanted)

    combined = []
    for answer, label, view, chances in zip(answers, said, views, scored, strict=True):
        # Neither judge can speak to a label that it was never taught. If each has such a one, familiarity decides.
        unknown_to_memory = label is not None and label not in view.chances
        if next(iter(view.chances)) not in taught and (not unknown_to_memory or view.familiarity >= _FAMILIAR):
            found = ranked(answer, view.chances)
        elif unknown_to_memory:
            found = replace(answer, answer=label)
        else:
            chances |= {label: math.log(max(answer.confidence, 1e-30))} if label else {}
            left = max(1 - sum(map(math.exp, chances.values())), 1e-6)
            rest = min(math.log(left / _CANDIDATES), *chances.values())
            both = {one: of_memory * own + of_weights * chances.get(one, rest) for one, own in view.chances.items()}
            found = ranked(answer, both)
        combined.append(replace(found, familiarity=view.familiarity))
    return combined


def _to_score(answer: Answer, said: str | None, view: Judgement, taught: set[str], of_memory: float) -> list[str]:
    """The labels that the weights must be asked about: the memory's best few, unless both are sure of one."""
    best, most = next(iter(view.chances.items()))
    if best not in taught or (said == best and answer.confidence >= _SURE):
        return []
    near = [label for label, own in islice(view.chances.items(), _CANDIDATES) if of_memory * (most - own) < _WIDEST_GAP]
    return [label for label in near if label != said]
