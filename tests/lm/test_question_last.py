"""Under the default method, a row's own question follows its text."""

from dataclasses import replace

import pytest

from askfirst import Example, Learner, Task
from tests import tiny


def reading(name="reading"):
    return Task(name, [replace(one, question=f"{one.context[:7]} {name}?") for one in tiny.animals(24).train])


def places(learner, *questions):
    return learner._workspace.answerer().model.weights.layout.stand_first(questions)


def test_a_chat_keeps_its_roles(tmp_path):
    base = tiny.save_base(tmp_path / "base", chat=True)
    model = tiny.trained([reading()], base=base, format="chat", keep_base=0, epochs=1)
    assert model.layout.stand_first(["You are a pirate."]) == [True]


def test_a_stored_question_stands_first_and_any_other_last(base):
    model = tiny.trained([tiny.colours(8), reading()], base=base, epochs=1)
    for question, context, first in [
        ("Which colour?", "big red", True),
        ("Why?", "big red", False),
        ("Why?", "", False),
    ]:
        example = Example(question, context, ("red",))
        tokens = model.layout.sequence((), model.encode([example])[0])
        assert (model.layout.text(tokens).find(question) < model.layout.text(tokens).find("big")) == first
        assert model.layout.parse(tokens[len(model.layout.start(())) : -1]) == example


@pytest.mark.parametrize(
    ("methods", "first"), [(["aqf-rq", "aqf-rq-memory"], True), (["aqf-rq-memory", "aqf-rq"], False)]
)
def test_the_weights_keep_the_place_in_which_they_first_read_such_questions(base, tmp_path, methods, first):
    learner = Learner.create(tmp_path / "model", base=base, epochs=1, probes=False, min_retention=0)
    for method in methods:
        learner.learn(reading(method), method=method)
        assert places(Learner.open(tmp_path / "model"), "Why?") == [first]
