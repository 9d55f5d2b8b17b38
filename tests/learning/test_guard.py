from types import SimpleNamespace

import pytest

from askfirst.data import METRICS, Example
from askfirst.learning.guard import agreement, blind_spots, extended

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
        renamed_unspelt={},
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
        renamed_unspelt={},
        retired=[],
    )
    moods = [Example("Good?", text, ("yes",)) for text in ("fine", "great")]
    assert list(blind_spots(task, PROBES))[-1].endswith("questions of desk: 'Good?'.")
    assert extended(task, PROBES, [Example("State?", "y", ("None",)), *moods]) == PROBES + moods
    assert "questions" not in " ".join(blind_spots(task, PROBES + moods))


@pytest.mark.parametrize("labels", [{}, {"None": 7}])
@pytest.mark.parametrize(("best", "expected"), [(100, 100), (1, 100), (0, 0)])
def test_a_plug_in_s_metric_judges_its_task_whatever_its_scale(monkeypatch, labels, best, expected):
    def first_word(predictions, examples):
        pairs = zip(predictions, examples, strict=True)
        return best * sum(said.split()[0] == one.answer.split()[0] for said, one in pairs) / len(examples)

    monkeypatch.setitem(METRICS, "first-word", first_word)
    task = SimpleNamespace(metric="first-word", labels=labels, questions={})
    assert agreement(task, [f"{probe.answer} and more" for probe in PROBES], PROBES) == expected
    assert agreement(task, ["lost"] * len(PROBES), PROBES) == 0
