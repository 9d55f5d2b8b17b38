from types import SimpleNamespace

import pytest

from askfirst.method.guard import agreement, blind_spots
from askfirst.tasks import Example

PROBES = [Example("State?", "x", (answer,)) for answer in ["None"] * 7 + ["; phone", "area: east;", "food: thai;"]]


@pytest.mark.parametrize(("metric", "labels", "expected"), [("dsem", {}, 25), ("em", {"None": 7}, 70)])
def test_giving_only_the_commonest_free_answer_does_not_pass_for_retention(metric, labels, expected):
    assert agreement(SimpleNamespace(metric=metric, labels=labels), ["None"] * 10, PROBES) == pytest.approx(expected)


def test_an_unwatched_label_is_named_even_when_probes_are_few():
    task = SimpleNamespace(name="desk", labels={"None": 7, "rare": 1}, renamed={}, retired=[])
    few, unwatched = blind_spots(task, PROBES)
    assert "few probes (10)" in few
    assert unwatched.endswith("labels of desk: rare.")
