"""Scores, always from unconstrained decoding without the task's name."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from askfirst.events import Listener, Note, ticker
from askfirst.method.student import ANSWER_SLACK, Student, Ticker
from askfirst.method.workspace import Workspace, in_pieces
from askfirst.records import TaskRecord, mean_score
from askfirst.tasks import Example, LabelReport, Task, digest, label_report, score
from askfirst.tasks.dialogue import state_change


@dataclass(frozen=True)
class Exam:
    """No examples means that the task's test data is gone, and `partial` that some of it is."""

    name: str
    examples: Sequence[Example]
    metric: str
    benchmark: bool
    labels: Sequence[str] = ()
    partial: bool = False

    @classmethod
    def of(cls, task: Task, split: str = "test") -> "Exam":
        examples = task.test if split == "test" else task.split(split)
        return cls(task.name, examples, task.metric, task.is_benchmark, list(task.labels))


@dataclass(frozen=True)
class Evaluation:
    """`question_scores` has, for each task that mixes questions, the score of every one that the model stores."""

    scores: dict[str, float | None] = field(default_factory=dict)
    label_reports: dict[str, LabelReport] = field(default_factory=dict)
    predictions: dict[str, list[str]] = field(default_factory=dict, repr=False)
    question_scores: dict[str, dict[str, float]] = field(default_factory=dict)

    @property
    def mean(self) -> float | None:
        return mean_score(self.scores)


def evaluate(
    student: Student, exams: Sequence[Exam], listener: Listener, workspace: Workspace | None = None, when: str = "end"
) -> Evaluation:
    result = Evaluation(dict.fromkeys(exam.name for exam in exams))
    for exam in exams:
        if exam.examples:
            answers = result.predictions[exam.name] = _predict(student, exam, listener, workspace or Workspace(), when)
            result.scores[exam.name] = score(exam.metric, answers, exam.examples, benchmark=exam.benchmark)
            if exam.labels:
                result.label_reports[exam.name] = label_report(answers, exam.examples, exam.labels)
    return result


def question_scores(exam: Exam, answers: Sequence[str], known: Sequence[TaskRecord]) -> dict[str, float]:
    """Empty unless the exam mixes questions."""
    rows = defaultdict(list)
    for row, example in enumerate(exam.examples):
        rows[example.question].append(row)
    stored = {question for task in known for question in (task.question, *task.questions)}
    scores = {}
    for question, own in rows.items():
        if len(rows) > 1 and question in stored:
            examples = [exam.examples[row] for row in own]
            stateless = exam.metric == "dsem" and not any(state_change(example.answer) for example in examples)
            metric = "em" if stateless else exam.metric
            scores[question] = score(metric, [answers[row] for row in own], examples, benchmark=exam.benchmark)
    return scores


def _predict(student: Student, exam: Exam, listener: Listener, workspace: Workspace, when: str) -> list[str]:
    if exam.partial:
        listener(Note(f"{exam.name} is scored only on the part of its test data that can still be read."))
    if cut := student.count_cut(exam.examples):
        listener(Note(f"Test examples of {exam.name} so long that they lose the end of their context: {cut}."))
    room = None
    if all(task.name != exam.name for task in student.history.tasks):
        # Nothing is known of this task's answers, so allow for the longest that is wanted.
        room = max(len(example.answer) for example in student.encode(exam.examples)) + ANSWER_SLACK

    def work(part: Sequence[Example], progress: Ticker) -> list[str]:
        return [answer.answer for answer in student.answer(part, room=room, progress=progress)]

    progress = ticker(listener, f"scoring {exam.name}")
    return in_pieces(workspace, f"answers {when} {digest(exam.examples)}", exam.examples, work, progress)
