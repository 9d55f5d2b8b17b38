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
        if model.memory and question.strip() in places and (tasks := model.askers(question)):
            yield model.memory, question, tasks, places[question.strip()]


def with_memory(model: Model, answers: list[Answer], depth: int | None = None) -> list[Answer]:
    """The weights' answers, once the memory has had its say in those to the questions that it knows.

    Listing every label would take longer than the answer, so `top` may stop at this `depth`.
    """
    revised = dict(enumerate(answers))
    for memory, question, tasks, places in _known_questions(model, [one.question for one in answers]):
        own = _judged(memory, model.weights, question, tasks, [answers[at] for at in places], depth)
        revised.update(zip(places, own, strict=True))
    return list(revised.values())


def _judged(
    memory: Memory,
    weights: LanguageModel | None,
    question: str,
    tasks: Sequence[TaskRecord],
    answers: list[Answer],
    depth: int | None,
) -> list[Answer]:
    if tasks[0].field_forms:
        return with_fields(memory, question, tasks, answers, bool(weights)) if question in memory.sums else answers
    if question not in memory.sums:
        # Earlier releases summed no label with fewer than three rows, and forgetting can leave only such ones.
        counts = sum((Counter(task.all_labels) for task in tasks), Counter[str]())
        prior = {label: math.log(count) for label, count in counts.items()}
        return answers if weights else [replace(ranked(one, prior), familiarity=0.0) for one in answers]
    views, trust = list(memory.judge(question, [one.context for one in answers])), memory.trust(question)
    own = [_as_answer(one, view, depth) for one, view in zip(answers, views, strict=True)]
    if not weights or (memory.sums[question].sets and _memory_gives_sets(memory, tasks)):
        return own
    if memory.sums[question].sets:
        return [
            replace(one, top=ours.top, familiarity=ours.familiarity) for one, ours in zip(answers, own, strict=True)
        ]
    settles = all(map(memory.answers_for, tasks))
    unsure = [at for at, view in enumerate(views) if not (settles and _is_sure(view, trust))]
    combined = combine(weights, tasks, [answers[at] for at in unsure], [views[at] for at in unsure], trust)
    for at, one in zip(unsure, combined, strict=True):
        truncated = one.truncated or bool(trust and own[at].truncated)
        own[at] = replace(one, truncated=truncated, familiarity=own[at].familiarity)
    return own


def _as_answer(asked: Answer, view: Judgement, depth: int | None) -> Answer:
    """The memory's own answer. For a set, `top` has each label's probability, and `confidence` is that of the whole."""
    ranking = (one for one in view.log_probabilities.items() if not (view.is_set and one[0] == EMPTY_SET))
    top = tuple(Choice(label, math.exp(own)) for label, own in islice(ranking, depth))
    given = set_text(view.labels) if view.is_set else view.best
    return Answer(asked.question, asked.context, given, view.confidence, top, view.familiarity, is_cut(asked.context))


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
