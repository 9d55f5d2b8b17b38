"""The label memory's guard, through the Python API."""

from dataclasses import replace

import pytest

from askfirst import Learner, RetentionError
from tests import tiny
from tests.tiny import files_of

SHIFTED = {"red": "go", "green": "wait", "blue": "stop"}


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return tiny.save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture
def learner(tmp_path, encoder):
    learner = Learner.create(tmp_path / "m", base="no/such base", method="memory", encoder=encoder)
    learner.learn(tiny.signals(96))
    return learner


@pytest.mark.parametrize("name", ["signals", "another task"])
def test_shifted_labels_are_refused_and_change_nothing(learner, tmp_path, name):
    before = files_of(tmp_path / "m")
    with pytest.raises(RetentionError, match=r"'go' where it expects 'stop'.*--min-retention 0"):
        learner.learn(replace(tiny.signals(96, seed=1, labels=SHIFTED), name=name))
    assert files_of(tmp_path / "m") == before
    assert learner.ask("big old wet new red") == "stop"


def test_the_override_holds_for_one_call(learner):
    learner.learn(tiny.signals(48, seed=1), min_retention=0)
    with pytest.raises(RetentionError):
        learner.learn(tiny.signals(96, seed=2, labels=SHIFTED))
    assert learner.learn(tiny.signals(96, seed=2, labels=SHIFTED), min_retention=0).stages


def test_an_honest_month_passes_with_some_wrong_labels(learner):
    right, wrong = tiny.signals(96, seed=1), tiny.signals(12, seed=2, labels=SHIFTED)
    assert learner.learn(replace(right, train=right.train + wrong.train)).scores["signals"] == 100


def test_new_labels_and_unfamiliar_texts_are_not_judged(learner):
    pets = tiny.signals(96, seed=1, labels={"cat": "purr", "dog": "stop", "hen": "go"})
    assert learner.learn(replace(pets, name="pets")).scores == {"signals": 100, "pets": 100}


def test_a_renamed_label_is_judged_under_its_new_name(learner):
    learner.rename("stop", "halt", label=True)
    with pytest.raises(RetentionError, match="'go' where it expects 'halt'"):
        learner.learn(tiny.signals(96, seed=1, labels=SHIFTED))
