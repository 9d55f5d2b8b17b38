"""The default method's shortcuts, and the work around training, as a user meets them."""

from itertools import count
from types import SimpleNamespace

import pytest
import torch

from askfirst import Example, Learner, Task
from askfirst.events import Note, Progress
from askfirst.learning.forecast import Forecast
from askfirst.lm.engine import training
from askfirst.methods import frozen_layers, recipes
from askfirst.methods.anchor import Anchor
from askfirst.records.settings import Settings
from askfirst.training import sampler
from tests import tiny

LEARNS = {"lr": 4e-3, "precision": "fp32"}


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    # The words' embeddings are frozen, so they must be as far apart as a trained model's for an answer to be sure.
    base = tiny.save_base(tmp_path_factory.mktemp("base"), spread=0.15)
    return {"base": base, "encoder": tiny.save_encoder(tmp_path_factory.mktemp("encoder"))}


@pytest.fixture
def drafts(monkeypatch):
    """The size of each round of samples that is written for the probes."""
    sizes, write = [], sampler.write
    monkeypatch.setattr(
        sampler, "write", lambda model, some, *more: sizes.append(len(some)) or write(model, some, *more)
    )
    return sizes


@pytest.mark.parametrize(("settings", "stops"), [({}, True), ({"epochs": 13}, False), ({"shortcuts": False}, False)])
def test_a_stage_stops_when_it_is_learned_unless_told_otherwise(parts, tmp_path, settings, stops):
    [stage] = Learner.create(tmp_path, probes=False, **parts, **LEARNS, **settings).learn(tiny.signals(96)).stages
    assert stage.scores_of_weights["signals"] > 90
    assert stage.epochs < 13 if stops else stage.epochs == 13
    assert stage.passes == 96 * stage.epochs


@pytest.mark.parametrize(("labels", "stops"), [(8, True), (9, False)])
def test_a_task_of_many_labels_runs_all_its_epochs(labels, stops):
    task = tiny.signals(96, labels={word: f"label {word[::-1]}" for word in tiny.FILLER[:labels]})
    plan = recipes.recipe_for(Settings()).stage([task], Settings())
    assert len(task.labels) == labels and any(part.state_name == "EarlyStopping" for part in plan.acting) == stops


def test_a_lopsided_task_is_not_left_at_its_commonest_label(parts, tmp_path):
    task = tiny.signals(600)
    rare = [one for one in task.train if one.answer == "go"]
    lopsided = Task("signals", (*rare[:12], *[one for one in task.train if one.answer == "stop"][:108]), rare[12:24])
    [stage] = Learner.create(tmp_path, probes=False, **parts, **LEARNS).learn(lopsided).stages
    assert stage.scores_of_weights["signals"] > 80


def test_the_test_rows_have_no_say_in_when_it_stops(parts, tmp_path):
    task = tiny.signals(96)
    wrong = Task(task.name, task.train, tuple(Example(one.question, one.context, ("go",)) for one in task.test))
    first, second = (
        Learner.create(tmp_path / str(number), probes=False, **parts, **LEARNS).learn(one).stages[0]
        for number, one in enumerate((task, wrong))
    )
    assert (first.epochs, first.loss) == (second.epochs, second.loss) and first.scores != second.scores


@pytest.mark.parametrize(("settings", "frozen"), [({}, True), ({"shortcuts": False}, False)])
def test_the_lower_layers_stay_the_base_s(base, settings, frozen):
    lower, upper = tiny.trained([tiny.colours(8)], base=base, epochs=1, **settings).backbone.layers
    before = tiny.model().transformer.h
    assert torch.equal(lower.mlp.c_fc.weight, before[0].mlp.c_fc.weight) == frozen
    assert not torch.equal(upper.mlp.c_fc.weight, before[1].mlp.c_fc.weight)


@pytest.mark.parametrize(("times_as_wide", "multiplier"), [(0.5, 3), (1, 3), (2, 1.5), (8, 1)])
def test_a_wider_model_s_upper_layers_get_less_of_the_higher_rate(base, monkeypatch, times_as_wide, multiplier):
    rates, train = [], training.train
    monkeypatch.setattr(frozen_layers, "_TUNED_WIDTH", tiny.model().config.hidden_size / times_as_wide)
    monkeypatch.setattr(training, "train", lambda *given, **named: rates.append(given[2].lr) or train(*given, **named))
    tiny.trained([tiny.colours(8)], base=base, epochs=1, lr=1e-3)
    assert rates == [pytest.approx(multiplier * 1e-3)]


@pytest.mark.parametrize(
    ("settings", "multipliers", "strengths"),
    [({}, [2], [15]), ({"shortcuts": False}, [1], [5]), ({"keep_base": 0.1}, [1, 1], [25, 25])],
)
def test_the_anchor_pulls_harder_on_faster_layers_and_for_the_base(
    parts, tmp_path, monkeypatch, settings, multipliers, strengths
):
    seen = []
    monkeypatch.setattr(Anchor, "after_stage", lambda self, stage, training: seen.append((self, training)))
    learner = Learner.create(tmp_path, epochs=8, probes=False, **parts, **LEARNS, **settings)
    learner.learn(tiny.signals(96), tiny.colours(24))
    assert [training.optimisation.lr / LEARNS["lr"] for _, training in seen] == pytest.approx(multipliers)
    assert [anchor._strength for anchor, _ in seen] == pytest.approx(strengths)


@pytest.mark.parametrize(("settings", "samples", "read"), [({}, 0, 1), ({}, 100, 24), ({"shortcuts": False}, 0, 24)])
def test_the_anchor_reads_only_as_many_tokens_as_it_may(parts, tmp_path, monkeypatch, settings, samples, read):
    reading = recipes.RECIPES["aqf-rq-memory"].parts[-1]
    monkeypatch.setattr(reading, "tokens", 1)
    monkeypatch.setattr(reading, "samples", samples)
    events = []
    learner = Learner.create(tmp_path, epochs=8, probes=False, listener=events.append, **parts, **LEARNS, **settings)
    learner.learn(tiny.signals(96), tiny.colours(24))
    assert {one.total for one in events if isinstance(one, Progress) and one.activity == "reading the new data"} == {
        read
    }


@pytest.mark.parametrize("epochs", ["auto", 6])
def test_an_early_end_is_announced_once(parts, tmp_path, epochs):
    events = []
    learner = Learner.create(tmp_path, epochs=epochs, probes=False, listener=events.append, **parts, **LEARNS)
    [stage] = learner.learn(tiny.signals(96)).stages
    said = [event.text for event in events if isinstance(event, Note) and "is the last" in event.text]
    assert [f"epoch {stage.epochs} of at most 13 " in text for text in said] == [True] * (epochs == "auto")


def test_reciting_gets_a_note_with_the_remedy(parts, tmp_path):
    def notes(name, rows, epochs):
        events = []
        Learner.create(tmp_path / name, epochs=epochs, listener=events.append, **parts, **LEARNS).learn(
            tiny.signals(rows)
        )
        return " ".join(event.text for event in events if isinstance(event, Note))

    assert "with --epochs below 150, or with more rows" in notes("few", 8, 150)
    assert "repeat a training text" not in notes("many", 96, 4)


def test_without_probes_only_a_few_samples_are_written_to_measure_reciting(parts, tmp_path, drafts):
    [stage] = Learner.create(tmp_path, probes=False, epochs=8, **parts, **LEARNS).learn(tiny.signals(96)).stages
    assert drafts == [32] and "signals" in stage.copied


def test_the_probes_of_many_labels_are_bounded(base, tmp_path, drafts):
    rows = [Example("Which?", f"{word} {n}", (f"l{n}x",)) for n in range(180) for word in tiny.FILLER]
    events, quick = [], {"method": "aqf-rq", "epochs": 1, "batch_size": 500}
    Learner.create(tmp_path, base=base, listener=events.append, **quick).learn(Task("many", tuple(rows)))
    assert drafts[0] == 512 and sum(drafts) < 2000
    assert "the guard cannot watch it" in str(events)


def test_the_time_left_covers_replay_and_what_follows_training(parts, tmp_path, monkeypatch):
    events = []
    learner = Learner.create(tmp_path, epochs=4, listener=events.append, **parts, **LEARNS)
    learner.learn(tiny.signals(96))
    events.clear()
    monkeypatch.setattr("askfirst.learning.forecast.time", SimpleNamespace(monotonic=count(step=1e-6).__next__))
    learner.learn(tiny.colours(48))
    steps = [event for event in events if isinstance(event, Progress)]
    replaying = next(event for event in steps if event.activity.startswith("replaying"))
    last_step = [event for event in steps if event.loss is not None][-1]
    assert replaying.stage_seconds_left > 0 and last_step.stage_seconds_left > 0


@pytest.mark.parametrize(("seconds_a_step", "corrections"), [(8, []), (40, ["1:04:00"]), (1, ["0:01:36"])])
def test_a_time_that_the_first_steps_belie_is_corrected_once(monkeypatch, seconds_a_step, corrections):
    events, clock = [], SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("askfirst.learning.forecast.time", clock)
    settings = Settings(method="finetune", epochs=10)
    plan = recipes.recipe_for(settings).stage([tiny.signals(80)], settings)
    forecast = Forecast(events.append, plan, [], pass_seconds=1.0, write=0, answer=0)
    for done in range(1, 101):
        clock.monotonic = lambda now=done * seconds_a_step: now
        forecast(Progress(plan.activity, done, 100))
    first, *later = [event.text for event in events if isinstance(event, Note)]
    assert "about 0:13:20" in first
    assert later == [f"Going by its first steps, the stage has about {left} left." for left in corrections]
