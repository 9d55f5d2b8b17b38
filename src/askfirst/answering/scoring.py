"""Scores. The weights decode without constraints or the task's name, and a part may then revise their answers."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from askfirst.data import Example, LabelReport, Task, digest, label_report, labels_in, score
from askfirst.data.dialogue import state_change
from askfirst.events import Listener, Note, ticker
from askfirst.lm.answering import Answer, answer, count_cut
from askfirst.lm.engine.resuming import Checkpointer, Ticker
from askfirst.lm.language_model import LanguageModel
from askfirst.lm.layout import LENGTH_SLACK
from askfirst.records import Coverage, TaskRecord, mean_score

AnswerReviser = Callable[[list[Answer]], list[Answer]]
"""What a method does to the answers that the weights gave."""


@dataclass(frozen=True)
class EvalSet:
    """The examples that a task is scored on: empty if its test data is gone, and `partial` if some of it is."""

    name: str
    examples: Sequence[Example]
    metric: str
    benchmark: bool
    labels: Sequence[str] = ()
    partial: bool = False

    @classmethod
    def of(cls, task: Task, split: str = "test") -> "EvalSet":
        examples = task.test if split == "test" else task.split(split)
        return cls(task.name, examples, task.metric, task.is_benchmark, list(task.labels))


@dataclass(frozen=True)
class Evaluation:
    """Scores and answers by task. A task that mixes questions also has `question_scores`, for its common ones."""

    scores: dict[str, float | None] = field(default_factory=dict)
    label_reports: dict[str, LabelReport] = field(default_factory=dict)
    predictions: dict[str, list[str]] = field(default_factory=dict, repr=False)
    question_scores: dict[str, dict[str, float]] = field(default_factory=dict)
    coverage: dict[str, Coverage] = field(default_factory=dict)
    weights_alone: dict[str, float] = field(default_factory=dict)
    """The scores without the label memory, of the tasks that it helps to answer."""

    @property
    def mean(self) -> float | None:
        return mean_score(self.scores)


def evaluate(
    model: LanguageModel,
    eval_sets: Sequence[EvalSet],
    listener: Listener,
    revise: AnswerReviser = list,
    checkpointer: Checkpointer | None = None,
    when: str = "end",
) -> Evaluation:
    """Answer and score each set. The checkpointer remembers the answers under `when`."""
    result, checkpointer = Evaluation(dict.fromkeys(one.name for one in eval_sets)), checkpointer or Checkpointer()
    for one in eval_sets:
        if one.examples:
            pairs = _predict(model, one, listener, revise, checkpointer, when)
            answers = result.predictions[one.name] = [final for final, _ in pairs]
            result.scores[one.name] = score(one.metric, answers, one.examples, benchmark=one.benchmark)
            if model.has_weights and any(alone is not None for _, alone in pairs):
                alone = [final if alone is None else alone for final, alone in pairs]
                result.weights_alone[one.name] = score(one.metric, alone, one.examples, benchmark=one.benchmark)
            result.coverage[one.name] = _coverage(one, model.tasks)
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


def _coverage(eval_set: EvalSet, known: Sequence[TaskRecord]) -> Coverage:
    in_sets = next((task.set_labels for task in known if task.name == eval_set.name), {})
    answers = {example.answer for example in eval_set.examples}
    found, labels = (
        {one for text in answers for one in labels_in(text)} if in_sets else answers,
        in_sets or eval_set.labels,
    )
    return Coverage(rows=len(eval_set.examples), labels=len(found.intersection(labels)), of_labels=len(labels))


def _predict(
    model: LanguageModel,
    eval_set: EvalSet,
    listener: Listener,
    revise: AnswerReviser,
    checkpointer: Checkpointer,
    when: str,
) -> list[tuple[str, str | None]]:
    """Each final answer, and beside it that of the weights alone if a part had a say."""
    name, examples, room = eval_set.name, eval_set.examples, None
    if eval_set.partial:
        listener(Note(f"{name} is scored only on the part of its test data that can still be read."))
    if cut := count_cut(model, examples):
        listener(Note(f"Test examples of {name} so long that they lose a part of their context: {cut}."))
    if model.has_weights and all(task.name != name for task in model.tasks):
        # Nothing is known of this task's answers, so allow for the longest that is wanted.
        room = max(len(example.answer) for example in model.encode(examples)) + LENGTH_SLACK

    def work(some: Sequence[Example], progress: Ticker) -> list[tuple[str, str | None]]:
        own = answer(model, some, room=room, progress=progress)
        pairs = zip(revise(list(own)), own, strict=True)
        return [(final.answer or "", None if final is alone else alone.answer) for final, alone in pairs]

    progress = ticker(listener, f"scoring {name}")
    return checkpointer.in_pieces(f"answers {when} {digest(examples)}", examples, work, progress)
