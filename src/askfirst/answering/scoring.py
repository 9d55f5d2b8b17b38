"""Scores of the answers that a user gets by asking the question. Naming the task would hide forgetting."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean
from typing import NamedTuple

from askfirst.answering.answerer import Answerer, Query
from askfirst.answering.model import Model
from askfirst.basics.hashing import hash_of
from askfirst.data import Example, LabelReport, Task, digest, label_report, labels_in, score
from askfirst.data.dialogue import state_change
from askfirst.data.kinds.records import FieldReport, field_reports, record_in
from askfirst.data.metrics import BUILT_IN_METRICS
from askfirst.events import Listener, Note, ticker
from askfirst.lm.engine.resuming import Checkpointer, Ticker
from askfirst.lm.layout import LENGTH_SLACK
from askfirst.records import Coverage, TaskRecord, mean_score, taught_spelling

_ROWS_TO_HAND_OVER, _SHARES = 20, (95, 90, 80, 70, 50)


@dataclass(frozen=True)
class EvalSet:
    """The examples that a task is scored on: empty if its test data is gone, and `partial` if some of it is."""

    name: str
    examples: Sequence[Example]
    metric: str
    benchmark: bool
    labels: Sequence[str] = ()
    partial: bool = False
    left_out: int = 0
    """The rows that are not scored, since their label was retired or forgotten."""

    @classmethod
    def of(cls, task: Task, split: str = "test") -> "EvalSet":
        examples = task.test if split == "test" else task.split(split)
        return cls(task.name, examples, task.metric, task.is_benchmark, list(task.labels))


class Handover(NamedTuple):
    """The `score` on the share of texts that are `answered`, in percent, if those below `min_confidence` are not."""

    answered: float
    score: float
    min_confidence: float


@dataclass(frozen=True)
class Evaluation:
    """Scores and answers by task. A task that mixes questions also has `question_scores`, for its common ones."""

    scores: dict[str, float | None] = field(default_factory=dict)
    label_reports: dict[str, LabelReport] = field(default_factory=dict)
    predictions: dict[str, list[str]] = field(default_factory=dict, repr=False)
    question_scores: dict[str, dict[str, float]] = field(default_factory=dict)
    coverage: dict[str, Coverage] = field(default_factory=dict)
    weights_alone: dict[str, float] = field(default_factory=dict)
    """The scores of what the weights write, for the tasks where users may get something else."""
    field_reports: dict[str, dict[str, FieldReport]] = field(default_factory=dict)
    handover: dict[str, list[Handover]] = field(default_factory=dict, repr=False)

    @property
    def mean(self) -> float | None:
        return mean_score(self.scores)


def evaluate(
    answerer: Answerer,
    eval_sets: Sequence[EvalSet],
    listener: Listener,
    checkpointer: Checkpointer | None = None,
    when: str = "end",
    *,
    weights_alone: bool = False,
    renaming: Callable[[str, str], str] = lambda question, answer: answer,
) -> Evaluation:
    """Answer and score each set, if need be by the `weights_alone`, and after `renaming` the answers.

    The checkpointer keeps the answers under `when`.
    """
    model, result = answerer.model, Evaluation(dict.fromkeys(one.name for one in eval_sets))
    for one in eval_sets:
        if one.left_out:
            listener(
                Note(f"Rows of {one.name} left out, since their label was retired or forgotten: {one.left_out:,}.")
            )
        if one.examples:
            work = partial(_predict, answerer, _room(model, one), weights_alone)
            name, progress = f"answers {when} {digest(one.examples)}", ticker(listener, f"scoring {one.name}")
            given, alone, cut, confidences = zip(
                *(checkpointer or Checkpointer()).in_pieces(name, one.examples, work, progress), strict=True
            )
            if one.partial:
                listener(Note(f"{one.name} is scored only on the part of its test data that can still be read."))
            if any(cut):
                listener(
                    Note(f"Test examples of {one.name} so long that they lose a part of their context: {sum(cut)}.")
                )
            answers = result.predictions[one.name] = list(map(renaming, (row.question for row in one.examples), given))
            result.handover[one.name] = _handover(one, answers, confidences)
            result.scores[one.name] = score(one.metric, answers, one.examples, benchmark=one.benchmark)
            remembered = model.memory and any(row.question in model.memory.sums for row in one.examples)
            if model.weights and (remembered or alone != given):
                result.weights_alone[one.name] = score(one.metric, alone, one.examples, benchmark=one.benchmark)
            result.coverage[one.name] = _coverage(one, model.tasks)
            fields = {name for task in model.tasks for name in task.fields}
            if fields and record_in(one.examples[0].answer) is not None:
                result.field_reports[one.name] = field_reports(answers, one.examples, fields)
            if one.labels:
                others = [label for task in model.tasks for label in task.labels]
                result.label_reports[one.name] = label_report(answers, one.examples, one.labels, others)
    return result


def question_scores(eval_set: EvalSet, answers: Sequence[str], known: Sequence[TaskRecord]) -> dict[str, float]:
    """The score of each stored question; empty unless the set mixes questions."""
    rows = defaultdict(list)
    for row, example in enumerate(eval_set.examples):
        rows[example.question].append(row)
    stored = {question for task in known for question in task.stored_questions}
    scores = {}
    for question, own in rows.items():
        if len(rows) > 1 and question in stored:
            examples = [eval_set.examples[row] for row in own]
            stateless = eval_set.metric == "dsem" and not any(state_change(example.answer) for example in examples)
            metric = "em" if stateless else eval_set.metric
            scores[question] = score(metric, [answers[row] for row in own], examples, benchmark=eval_set.benchmark)
    return scores


def _handover(eval_set: EvalSet, answers: Sequence[str], confidences: Sequence[float]) -> list[Handover]:
    """A dialogue's turns cannot be scored apart, and a plug-in's metric may be slow or need every row."""
    if len(answers) < _ROWS_TO_HAND_OVER or eval_set.metric not in BUILT_IN_METRICS - {"dsem"}:
        return []
    rows = zip(answers, eval_set.examples, strict=True)
    scores = [score(eval_set.metric, [answer], [row], benchmark=eval_set.benchmark) for answer, row in rows]
    ranked, found = sorted(confidences, reverse=True), []
    # Rounded down, so that what a user types withholds no more than this says.
    for least in dict.fromkeys(
        [0.0, *(math.floor(1000 * ranked[len(ranked) * one // 100 - 1]) / 1000 for one in _SHARES)]
    ):
        kept = [own for own, confidence in zip(scores, confidences, strict=True) if confidence >= least]
        found.append(Handover(100 * len(kept) / len(scores), fmean(kept), least))
    return found


def _coverage(eval_set: EvalSet, known: Sequence[TaskRecord]) -> Coverage:
    in_sets = next((task.set_labels for task in known if task.name == eval_set.name), {})
    answers = {example.answer for example in eval_set.examples}
    found, labels = (
        {one for text in answers for one in labels_in(text)} if in_sets else answers,
        in_sets or eval_set.labels,
    )
    texts = hash_of(sorted(example.context for example in eval_set.examples))[:6]
    return Coverage(
        rows=len(eval_set.examples), labels=len(found.intersection(labels)), of_labels=len(labels), texts=texts
    )


def _room(model: Model, eval_set: EvalSet) -> int | None:
    """Nothing is known of an unlearned task's answers, so the longest that is wanted is allowed for."""
    if model.weights and all(task.name != eval_set.name for task in model.tasks):
        return max(len(example.answer) for example in model.weights.encode(eval_set.examples)) + LENGTH_SLACK
    return None


def _predict(
    answerer: Answerer, room: int | None, alone: bool, examples: Sequence[Example], progress: Ticker
) -> list[tuple[str, str, bool, float]]:
    """Each answer, with that of the weights alone, whether its text was cut, and its confidence."""
    if alone:
        found = answerer.weights_alone(examples, progress, room)
    else:
        taught = {one: taught_spelling(one, answerer.model.tasks) or one for one in {row.question for row in examples}}
        queries = [
            Query(replace(example, question=taught[example.question]), with_weights=True) for example in examples
        ]
        found = answerer.answers(queries, progress=progress, room=room)
    return [
        (one.answer or "", (one.answer if alone else one.weights_alone) or "", one.truncated, one.confidence)
        for one in found
    ]
