"""Parts: that a stage runs each of them, what happens to their state, and recipes as lists of them."""

import subprocess
import sys
from dataclasses import dataclass, replace

import pytest
import torch
from safetensors.torch import load_file

from askfirst import InputError, Learner
from askfirst.extend import RECIPES, Anchor, OnlineEWC, Part, Recipe, Rehearsal, real, register_recipe
from askfirst.methods import recipes
from askfirst.store.folder import ModelFolder
from askfirst.store.weights import save_weights
from askfirst.training.part import with_state
from tests import tiny

PLUS = RECIPES["aqf-rq-plus"]
STREAM = tiny.signals(), tiny.animals(), tiny.colours(16)
QUICK = {"epochs": 2, "lr": 5e-3, "gamma": 0.5, "top_k": 8, "probes": False, "precision": "fp32"}


@pytest.fixture(scope="module")
def writer(tmp_path_factory):
    """A base that writes well-formed samples."""
    folder = tmp_path_factory.mktemp("writer")
    base = tiny.save_base(folder / "random", spread=0.1)
    save_weights(tiny.trained([tiny.signals(96, seed=5)], base=base, method=PLUS.name, epochs=12, lr=5e-3), folder)
    return str(folder)


@pytest.fixture
def register(monkeypatch):
    def add(recipe):
        monkeypatch.setitem(recipes.RECIPES, recipe.name, recipe)
        return recipe.name

    return add


def saved(path, name="model"):
    file = ModelFolder(path).files() / f"{name}.safetensors"
    return load_file(file) if file.exists() else {}


@pytest.fixture(scope="module")
def whole(writer, tmp_path_factory):
    path = tmp_path_factory.mktemp("whole")
    stages = Learner.create(path, base=writer, method=PLUS.name, **QUICK).learn(*STREAM).stages
    assert stages[1].replay["signals"].kept == 48
    return saved(path)


@pytest.mark.parametrize("left_out", PLUS.parts, ids=lambda part: part.state_name)
def test_every_part_of_a_recipe_moves_the_weights(writer, whole, tmp_path, register, left_out):
    name = register(PLUS.without("less", type(left_out)))
    Learner.create(tmp_path, base=writer, method=name, **QUICK).learn(*STREAM)
    assert max((weight - whole[key]).abs().max() for key, weight in saved(tmp_path).items()) > 1e-4


@pytest.mark.parametrize(
    ("recipe", "losses"),
    [
        (replace(PLUS.replacing("real", Rehearsal(real, epochs=3)), keeps_data=True), [5.50946, 5.94133]),
        (RECIPES["lamol-real"], [5.46336, 4.28749]),
        (RECIPES["ewc"], [4.31881, 4.13518]),
    ],
    ids=["aqf-rq-plus", "lamol-real", "ewc"],
)
def test_the_learned_loss_is_that_of_the_first_release(base, tmp_path, register, recipe, losses):
    """Replay is of real examples, since another CPU's rounding can change which token a sample draws."""
    method = register(replace(recipe, name="pinned"))
    learner = Learner.create(tmp_path, base=base, method=method, **QUICK | {"epochs": 4, "lr": 1e-3})
    assert [stage.loss for stage in learner.learn(tiny.signals(), tiny.animals()).stages] == pytest.approx(losses, 1e-4)


@dataclass
class Diary(Part):
    """Acts at every moment, and counts its stages."""

    hear: object

    def before_stage(self, stage):
        self.hear(("before", [task.name for task in stage.model.tasks]))

    def before_training(self, stage, training):
        self.hear(("training", len(training.new)))

    def loss(self, parameters):
        return 100 + 0 * next(iter(parameters.values())).sum()

    def after_step(self, done, steps):
        self.hear((done, steps))

    def after_stage(self, stage, training):
        self.state["stages"] = self.state.get("stages", torch.zeros(())) + 1

    def answer(self, model, answers):
        return [replace(one, answer="red" if self.state["stages"] == 2 else "none") for one in answers]


def test_a_plugged_in_part_acts_at_each_moment_and_its_state_follows_the_weights(base, tmp_path, register):
    name = register(Recipe("diary", parts=[Diary((heard := []).append)]))
    Learner.create(tmp_path, base=base, method=name, **QUICK).learn(tiny.colours(8))
    result = Learner.open(tmp_path).learn(tiny.animals(8))
    assert heard[4:] == [("before", ["colours"]), ("training", 8), (1, 2), (2, 2)]
    assert result.stages[0].loss > 100
    assert result.scores == {"colours": None, "animals": 0}
    learner = Learner.open(tmp_path)
    assert learner.ask("big cat", question="Which animal?") == "red"
    assert learner.evaluate(tiny.colours()).scores == {"colours": pytest.approx(100 / 3)}
    learner.undo()
    assert learner.ask("big cat") == "none"


class Heir(Part):
    def before_training(self, stage, training):
        assert not self.state


@pytest.mark.parametrize("parts", [[], [Heir()]])
def test_a_change_of_method_drops_the_state_of_the_parts_that_go(base, tmp_path, register, parts):
    learner = Learner.create(tmp_path, base=base, method="ewc", **QUICK)
    learner.learn(tiny.colours(8))
    assert saved(tmp_path, "parts")
    learner.learn(tiny.animals(8), method=register(Recipe("next", parts=parts)))
    assert not saved(tmp_path, "parts")


class Slip(Part):
    def __init__(self, moment):
        self.moment = moment

    def objective(self, objective, stage):
        return None if self.moment == "objective" else objective

    def after_stage(self, stage, training):
        self.state = {"count": 1} if self.moment == "state" else {}

    def answer(self, model, answers):
        return [one.answer for one in answers]


@pytest.mark.parametrize("moment", ["objective", "state", "answer"])
def test_a_part_that_gives_back_the_wrong_thing_is_named(base, tmp_path, register, moment):
    with pytest.raises(InputError, match=f"Slip.{moment} must|{moment} of Slip"):
        method = register(Recipe("slip", parts=[Slip(moment)]))
        Learner.create(tmp_path, base=base, method=method, **QUICK).learn(tiny.colours(8))


def test_what_a_part_notes_on_itself_stays_in_its_stage():
    part = Diary([])
    with_state([part], {})[0].hear.append(1)
    assert part.hear == []


def test_a_recipe_can_add_replace_or_leave_out_a_part():
    assert PLUS.replacing("weak", Anchor(1)) == PLUS.without("", Anchor).adding("weak", Anchor(1))
    assert PLUS.replacing("real", Rehearsal(real)).parts == (Rehearsal(real), *PLUS.parts[1:])
    for slip in (lambda: PLUS.without("slip", OnlineEWC), lambda: PLUS.replacing("slip", OnlineEWC())):
        with pytest.raises(InputError, match="has no part of the class"):
            slip()


def test_a_recipe_that_replays_what_it_never_learns_to_write_is_refused(base, tmp_path, register):
    with pytest.raises(InputError, match="Give its recipe an lm_weight"):
        Learner.create(tmp_path, base=base, method=register(Recipe("copy", "bqca", PLUS.parts)))


@pytest.mark.parametrize("name", sorted(recipes.BUILT_IN))
def test_no_plug_in_can_take_a_built_in_name(name):
    with pytest.raises(InputError, match="built-in method"):
        register_recipe(Recipe(name))


@pytest.mark.parametrize("name", ["befor_stage", "after_training", "on_step", "answers", "losses"])
def test_a_misspelt_moment_is_refused_and_a_helper_is_not(name):
    assert type("Mine", (Part,), {"distance": lambda self: 0})
    with pytest.raises(InputError, match=f"Mine.{name} is no moment"):
        type("Mine", (Part,), {name: lambda self: 0})


@pytest.mark.parametrize("parts", [[Diary], [Diary([]), Diary([])]], ids=["a class", "two of a kind"])
def test_parts_that_cannot_be_run_are_refused(parts):
    with pytest.raises(InputError, match="instances of Part, one of each"):
        Recipe("odd", parts=parts)


def test_the_methods_can_be_read_without_torch():
    code = "import sys, askfirst.extend; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: PLUS.without(Anchor), "Give the new name first"),
        (lambda: PLUS.replacing(Anchor(1.0)), "Give the new name first"),
        (lambda: PLUS.adding(OnlineEWC()), "Give the new name first"),
        (lambda: PLUS.replacing("x", Anchor), "must be instances"),
        (lambda: PLUS.without("x", Anchor(1.0)), "not instances"),
        (lambda: PLUS.adding("x", type("Idle", (Part,), {"value": lambda self: 0})()), "Idle acts at no moment"),
    ],
)
def test_a_slip_in_writing_a_recipe_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()
