"""Chunks that mix questions: what is stored of them, and how they are scored."""

from dataclasses import replace

import pytest

from askfirst import Example, Learner, Task, load_task
from askfirst.answering.scoring import EvalSet, question_scores
from askfirst.data import score
from askfirst.records import TaskRecord
from tests import tiny

STRAYS = (
    Example("What ails Ann?", "she coughs", ("a bad lung",)),
    Example("Who rang?", "Bo rang", ("Bo",)),
    Example("Which order?", "it is late", ("4417-203",)),
)


@pytest.fixture
def learner(base, tmp_path):
    return Learner.create(tmp_path, base=base, method="aqf-rq-plus", epochs=1, probes=False, gamma=0)


@pytest.mark.parametrize("limit", [None, 20])
@pytest.mark.parametrize("earlier", [[], [tiny.signals(24, seed=1)]], ids=["first", "extension"])
def test_the_answer_to_a_one_off_question_is_not_stored(learner, tmp_path, earlier, limit):
    learner.learn(*earlier, Task("signals", tiny.signals(48).train + STRAYS), limit=limit)
    assert set(learner.history.task("signals").labels) == {"stop", "go", "wait"}
    assert not any(b"bad lung" in file.read_bytes() for file in tmp_path.rglob("*.json"))


def test_many_one_off_rows_keep_a_file_from_having_labels():
    free = tuple(Example(f"Who did {n}?", f"text {n}", (f"person {n}",)) for n in range(12))
    assert Task("stream", tiny.signals(48).train + free).labels == {}


def test_labels_of_free_questions_count_however_few_their_rows():
    rows = tuple(Example(f"Is {n} odd?", "numbers", ("yes" if n % 2 else "no",)) for n in range(8))
    assert Task("parity", rows).labels == {"no": 4, "yes": 4}


@pytest.mark.parametrize("question", ["Who?", "Who did {}?"])
def test_a_few_rows_with_labels_do_not_bind_a_task_of_free_answers(learner, question):
    free = tuple(Example(question.format(n), f"text {n}", (f"person {n}",)) for n in range(40))
    few = tuple(Example(question.format(n), f"other {n}", ("nobody" if n % 2 else "unknown",)) for n in range(10))
    assert Task("stream", few).labels
    learner.learn(Task("stream", free), Task("stream", few))
    assert learner.history.task("stream").labels == {}


def test_a_mixed_file_is_not_taken_for_the_task_of_its_first_row(learner):
    learner.learn(tiny.signals(24))
    rows = [row_of(example) for example in tiny.signals(4).train + tiny.animals(4).train]
    alone, mixed = (load_task(part, name="check", hold_out=False) for part in (rows[:4], rows))
    assert "check" in learner.evaluate(alone).label_reports
    assert "check" not in learner.evaluate(mixed).label_reports


def test_each_stored_question_is_scored_on_its_own_rows():
    rows = [Example(question, "x", ("yes",)) for question in ("Good?", "Good?", "Late?", "Is Ann ill?")]
    known = [
        TaskRecord.model_construct(question="Good?"),
        TaskRecord.model_construct(question=None, questions={"Late?": 9}),
    ]
    answers = ["yes", "no", "yes", "no"]
    assert question_scores(EvalSet("mixed", rows, "em", False), answers, known) == {"Good?": 50, "Late?": 100}
    assert question_scores(EvalSet("plain", rows[:2], "em", False), answers[:2], known) == {}


def row_of(example):
    return {"question": example.question, "context": example.context, "answer": example.answer}


@pytest.mark.parametrize("group", [None, "d1"])
def test_rows_that_are_no_dialogue_turns_are_not_right_for_free(group):
    turns = [replace(Example("State?", "x", (answer,)), group="d1") for answer in ("food: thai;", "None")]
    moods = [replace(Example("Good?", "x", ("yes",)), group=group)] * 2
    assert score("dsem", ["food: thai;", "; phone", "Yes", "no"], turns + moods) == 75
    assert score("dsem", ["; phone"], turns[1:]) == 100
    assert score("dsem", ["no"], [replace(moods[0], group=None)]) == 0
