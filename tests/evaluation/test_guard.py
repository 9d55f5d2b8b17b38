from types import SimpleNamespace

import pytest

from askfirst.evaluation.guard import agreement, blind_spots, extended
from askfirst.tasks import Example

PROBES = [Example("State?", "x", (answer,)) for answer in ["None"] * 7 + ["; phone", "area: east;", "food: thai;"]]


@pytest.mark.parametrize(("metric", "labels", "expected"), [("dsem", {}, 25), ("em", {"None": 7}, 70)])
def test_giving_only_the_commonest_free_answer_does_not_pass_for_retention(metric, labels, expected):
    assert agreement(
        SimpleNamespace(metric=metric, labels=labels, questions={}), ["None"] * 10, PROBES
    ) == pytest.approx(expected)


def test_an_unwatched_label_is_named_even_when_probes_are_few():
    task = SimpleNamespace(
        has_forgotten=lambda label: False,
        name="desk",
        labels={"None": 7, "rare": 1},
        questions={},
        renamed={},
        retired=[],
    )
    few, unwatched = blind_spots(task, PROBES)
    assert "few probes (10)" in few
    assert unwatched.endswith("labels of desk: rare.")


def test_a_question_with_two_answers_counts_for_its_share_of_a_mixed_task():
    task = SimpleNamespace(metric="em", labels={}, questions={"Good?": 300})
    moods = [Example("Good?", "x", (answer,)) for answer in ("yes", "no") * 15]
    free = [Example(f"Who did {n}?", "x", (f"name {n}",)) for n in range(10)]
    assert agreement(task, ["lost"] * 30 + [one.answer for one in free], moods + free) == pytest.approx(25)


def test_a_question_that_joins_a_task_is_named_as_unwatched_until_it_gets_probes():
    task = SimpleNamespace(
        has_forgotten=lambda label: False,
        name="desk",
        labels={},
        questions={"State?": 40, "Good?": 20},
        renamed={},
        retired=[],
    )
    moods = [Example("Good?", text, ("yes",)) for text in ("fine", "great")]
    assert list(blind_spots(task, PROBES))[-1].endswith("questions of desk: 'Good?'.")
    assert extended(task, PROBES, [Example("State?", "y", ("None",)), *moods]) == PROBES + moods
    assert "questions" not in " ".join(blind_spots(task, PROBES + moods))
