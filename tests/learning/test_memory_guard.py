"""The label memory's guard, through the Python API."""

from dataclasses import replace

import pytest

from askfirst import Example, InputError, Learner, RetentionError, Task
from askfirst.events import Progress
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


def test_old_topics_under_new_labels_are_refused_with_no_old_row_to_show_it(learner, tmp_path):
    renamed = tiny.signals(600, seed=1, labels={"red": "halt", "green": "drive", "blue": "pause"})
    with pytest.raises(RetentionError, match=r"estimated retention of signals at [0-4]?\d\.\d, below.* 50"):
        Learner.open(tmp_path / "m").learn(replace(renamed, name="lights"))
    [stage] = learner.learn(replace(renamed, name="lights"), min_retention=0).stages
    assert stage.memory_retention["signals"] == pytest.approx(learner.evaluate(tiny.signals(96)).mean, abs=30)


def test_a_split_keeps_the_old_name_for_one_half(tmp_path, encoder):
    learner = Learner.create(tmp_path, method="memory", encoder=encoder)
    learner.learn(tiny.signals(300, labels={"red": "stop", "green": "go", "blue": "stop"}))
    halves = tiny.signals(24, seed=1, labels={"red": "stop", "blue": "wait"})
    assert learner.learn(halves, split="stop").scores == {"signals": 100}
    assert learner.evaluate(tiny.signals(seed=2)).scores == {"signals": 100}
    assert learner.history.task("signals").labels == {"go": 100, "stop": 12, "wait": 12}
    assert not learner.learn(halves, split="stop").stages


@pytest.mark.parametrize(
    ("label", "name", "message"),
    [("stap", "signals", "Did you mean 'stop'"), ("stop", "other", "--name signals"), ("go", "signals", "--retire")],
)
def test_a_split_that_cannot_be_meant_is_refused(learner, label, name, message):
    with pytest.raises(InputError, match=message):
        learner.learn(replace(tiny.signals(24, 1, {"red": "stop", "cat": "purr"}), name=name), split=[label])


def test_test_rows_that_collapse_refuse_a_stage_and_the_override_repeats_no_training(tmp_path):
    base = tiny.save_base(tmp_path / "base", spread=0.1)
    events, old = [], tiny.colours(140)
    settings = {"epochs": 20, "lr": 5e-3, "batch_size": 16, "probes": False, "gamma": 0} | tiny.FROM_NOTHING
    learner = Learner.create(tmp_path / "m", base=base, precision="fp32", listener=events.append, **settings)
    assert learner.learn(Task("colours", old.train[:100], old.train[100:])).scores["colours"] > 90
    other = Task("other", [Example("Which colour?", row.context, (f"fox {n}",)) for n, row in enumerate(old.dev)])
    with pytest.raises(RetentionError, match="on its 40 earlier test rows"):
        learner.learn(other, epochs=60)
    events.clear()
    assert learner.learn(other, epochs=60, min_retention=0).scores["colours"] < 50
    assert not any(isinstance(event, Progress) and event.activity == "learning other" for event in events)
