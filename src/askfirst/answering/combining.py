"""One answer from two judges: the label memory, which cannot forget, and the weights, which read more closely."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

from askfirst.answering.model import Model
from askfirst.answering.records import with_fields
from askfirst.data import Example, set_text
from askfirst.data.kinds.sets import EMPTY_SET
from askfirst.lm.answering import label_log_probabilities
from askfirst.memory.arrays import places_of
from askfirst.memory.judge import Judgement
from askfirst.memory.memory import Memory
from askfirst.memory.passages import is_cut
from askfirst.records import TaskRecord
from askfirst.records.answer import Answer, Choice, ranked
from askfirst.records.relabel import current_label

if TYPE_CHECKING:
    from askfirst.lm.language_model import LanguageModel

# These are fixed, not fitted: the weights are at their best on the only rows at hand, and fade afterwards.
_SHARE_OF_WEIGHTS, _SHARE_OF_WEIGHTS_ALONE = 0.25, 0.6
_CANDIDATES, _WIDEST_GAP, _SURE = 4, 7.0, 0.9
_FAMILIAR, _TRUST_TO_SETTLE, _SURE_OF_MEMORY = 0.01, 0.9, 0.6


def settled_by_memory(model: Model, inputs: Sequence[Example]) -> list[bool]:
    """For each input, whether the memory's answer stands whatever the weights would say."""
    settled = [False] * len(inputs)
    for memory, question, tasks, places in _known_questions(model, [one.question for one in inputs]):
        if question in memory.sums and all(map(memory.answers_for, tasks)):
            views = memory.judge(question, [inputs[at].context for at in places]) if tasks[0].labels else None
            for at in places:
                settled[at] = views is None or _is_sure(next(views), memory.trust(question))
    return settled


def _is_sure(view: Judgement, trust: float) -> bool:
    return trust >= _TRUST_TO_SETTLE and view.confidence >= _SURE_OF_MEMORY


def _known_questions(model: Model, asked: Sequence[str]) -> Iterator[tuple[Memory, str, list[TaskRecord], list[int]]]:
    """Each question in which the memory has a say, with its tasks and its places among those `asked`."""
    places = places_of(question.strip() for question in asked)
    for question in dict.fromkeys(str(task.question) for task in model.tasks if task.suits_memory):
        tasks = [task for task in model.tasks if question in task.stored_questions]
        # A task that answers the same question in another way must not be given these labels.
        alike = all(task.all_labels and task.answer_kind == tasks[0].answer_kind for task in tasks)
        if model.memory and question.strip() in places and alike:
            yield model.memory, question, tasks, places[question.strip()]


def with_memory(model: Model, answers: list[Answer]) -> list[Answer]:
    """The weights' answers, once the memory has had its say in those to the questions that it knows."""
    revised = dict(enumerate(answers))
    for memory, question, tasks, places in _known_questions(model, [one.question for one in answers]):
        own = _judged(memory, model.weights, question, tasks, [answers[at] for at in places])
        revised.update(zip(places, own, strict=True))
    return list(revised.values())


def _judged(
    memory: Memory, weights: LanguageModel | None, question: str, tasks: Sequence[TaskRecord], answers: list[Answer]
) -> list[Answer]:
    if tasks[0].field_forms:
        return with_fields(memory, question, tasks, answers, bool(weights)) if question in memory.sums else answers
    if question not in memory.sums:
        # Earlier releases summed no label with fewer than three rows, and forgetting can leave only such ones.
        counts = sum((Counter(task.all_labels) for task in tasks), Counter[str]())
        prior = {label: math.log(count) for label, count in counts.items()}
        return answers if weights else [replace(ranked(one, prior), familiarity=0.0) for one in answers]
    views, trust = list(memory.judge(question, [one.context for one in answers])), memory.trust(question)
    if not weights or (memory.sums[question].sets and _memory_gives_sets(memory, tasks)):
        form = _as_set if memory.sums[question].sets else _as_label
        answers = [
            replace(form(one, view), truncated=is_cut(one.context)) for one, view in zip(answers, views, strict=True)
        ]
    elif not memory.sums[question].sets:
        settles = all(map(memory.answers_for, tasks))
        unsure = [at for at, view in enumerate(views) if not (settles and _is_sure(view, trust))]
        combined = combine(weights, tasks, [answers[at] for at in unsure], [views[at] for at in unsure], trust)
        heard = dict(zip(unsure, combined, strict=True))
        answers = [
            heard.get(at) or replace(_as_label(one, views[at]), truncated=False) for at, one in enumerate(answers)
        ]
        answers = [replace(one, truncated=one.truncated or bool(trust and is_cut(one.context))) for one in answers]
    else:
        answers = [replace(one, top=_as_set(one, view).top) for one, view in zip(answers, views, strict=True)]
    return [replace(one, familiarity=view.familiarity) for one, view in zip(answers, views, strict=True)]


def _as_label(found: Answer, view: Judgement) -> Answer:
    return ranked(found, view.log_probabilities)


def _as_set(found: Answer, view: Judgement) -> Answer:
    """The chosen labels, with the probability of that very set. `top` has each label's own."""
    top = tuple(Choice(label, math.exp(own)) for label, own in view.log_probabilities.items() if label != EMPTY_SET)
    return replace(found, answer=set_text(view.labels), confidence=view.confidence, top=top)


def _memory_gives_sets(memory: Memory, tasks: Sequence[TaskRecord]) -> bool:
    """Two sets cannot be averaged, so one judge gives the answer: the one that knows every label, or the stronger."""
    return any(task.untaught for task in tasks) or all(map(memory.answers_for, tasks))


def combine(
    weights: LanguageModel, tasks: Sequence[TaskRecord], answers: list[Answer], views: list[Judgement], trust: float
) -> list[Answer]:
    """Rank all the labels of one question by a weighted sum of the two judges' log-probabilities."""
    of_weights = trust * _SHARE_OF_WEIGHTS + (1 - trust) * _SHARE_OF_WEIGHTS_ALONE
    taught = {label for task in tasks for label in task.labels if label not in task.untaught}
    names = {old: current_label(old, task) for task in tasks for old in task.renamed} | {one: one for one in taught}
    said = [names.get(answer.answer or "") for answer in answers]
    wanted = [_to_score(*one, taught, trust) for one in zip(answers, said, views, strict=True)]
    scored = label_log_probabilities(weights, [Example(one.question, one.context, ("",)) for one in answers], wanted)

    combined = []
    for answer, label, view, theirs in zip(answers, said, views, scored, strict=True):
        # Neither judge can speak to a label that it was never taught. If each has such a one, familiarity decides.
        unknown_to_memory = label is not None and label not in view.log_probabilities
        if view.best not in taught and (not unknown_to_memory or view.familiarity >= _FAMILIAR):
            combined.append(ranked(answer, view.log_probabilities))
        elif unknown_to_memory:
            combined.append(replace(answer, answer=label))
        else:
            theirs |= {label: math.log(max(answer.confidence, 1e-30))} if label else {}
            left = max(1 - sum(map(math.exp, theirs.values())), 1e-6)
            rest = min(math.log(left / _CANDIDATES), *theirs.values())
            both = {
                one: trust * own + of_weights * theirs.get(one, rest) for one, own in view.log_probabilities.items()
            }
            combined.append(ranked(answer, both))
    return combined


def _to_score(answer: Answer, said: str | None, view: Judgement, taught: set[str], trust: float) -> list[str]:
    """The labels that the weights must be asked about: the memory's best few, unless both are sure of one."""
    if view.best not in taught or (said == view.best and answer.confidence >= _SURE):
        return []
    most, best_few = view.log_probabilities[view.best], islice(view.log_probabilities.items(), _CANDIDATES)
    return [label for label, own in best_few if trust * (most - own) < _WIDEST_GAP and label != said]
