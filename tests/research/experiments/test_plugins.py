import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from askfirst.data import load_task
from askfirst.errors import InputError
from askfirst.extend import RECIPES
from askfirst.methods.plugins import load_plugin
from askfirst.research.experiments.definition import read_experiment
from askfirst.research.experiments.estimate import estimate
from askfirst.research.experiments.grid import expand
from askfirst.research.experiments.results import Predictions, find_runs, load
from tests.research.experiments.lab import ORDER, command

EXAMPLES = Path(__file__).parents[3] / "examples"
BROKEN = """
from askfirst.extend import RECIPES, Rehearsal, register_recipe
register_recipe(RECIPES["aqf-rq"].replacing("broken", Rehearsal(lambda replay: 1 / 0)))
"""
LOSS = """
import torch
from askfirst.extend import Part, Recipe, register_recipe
class Surcharge(Part):
    def loss(self, parameters):
        return self.state["fee"] + 0 * next(iter(parameters.values())).sum() if self.state else 0.0
    def after_stage(self, stage, training):
        self.state["fee"] = torch.tensor(100.0)
register_recipe(Recipe("surcharged", "bcqa", [Surcharge()]))
"""
RED = """
from dataclasses import dataclass, replace
import torch
from askfirst.extend import Part, Recipe, register_recipe
@dataclass
class Say(Part):
    word: str
    def after_stage(self, stage, training):
        self.state["ready"] = torch.ones(1)
    def answer(self, model, answers):
        return [replace(one, answer=self.word if self.state else "too early") for one in answers]
register_recipe(Recipe("red", parts=[Say("red")]))
"""
NEEDY = """
from askfirst.extend import Part, Recipe, register_recipe
class Needy(Part):
    def before_stage(self, stage):
        self.noted = 1
    def before_training(self, stage, training):
        self.noted += 1
register_recipe(Recipe("needy", parts=[Needy()]))
"""
METRIC = "from askfirst.extend import register_metric\nregister_metric('fixed', lambda said, examples: 7)"


def test_the_example_runs_beside_the_built_in_methods_and_is_retrained_when_edited(lab):
    plugin = Path(shutil.copy(EXAMPLES / "agreeing_replay.py", lab.path))
    grid = {"method": ["aqf-rq", "aqf-rq-agreeing"], "gamma": 0.5}
    plain, agreeing = lab.run(grid, plugins=[plugin.name])
    assert lab.trained == ["colours", "animals", "animals"]
    ours, theirs = (run.stages[1].replay["colours"] for run in (agreeing, plain))
    assert ours.kept > 0 and ours.generated > theirs.generated

    plugin.write_text(plugin.read_text().replace("agreed[:count]", "agreed[:1]"))
    _, edited = lab.run(grid, plugins=[plugin.name])
    assert lab.trained == ["animals"] and edited.stages[1].replay["colours"].kept == 1
    assert len(expand(read_experiment(EXAMPLES / "agreeing_replay.toml"), "small")) == 3


def test_a_part_that_needs_a_real_stage_does_not_stop_a_dry_run(lab):
    (lab.path / "needy.py").write_text(NEEDY)
    found = estimate(lab.runner({"method": "needy"}, plugins=["needy.py"]))
    assert [stage.seconds > 0 for stage in found.pending] == [True, True]


def test_the_example_part_draws_the_weights_back_and_shares_its_first_stage(lab):
    plain, drawn = lab.run({"method": ["aqf-rq", "aqf-rq-averaged"]}, plugins=[str(EXAMPLES / "weight_average.py")])
    assert lab.trained == ["colours", "animals", "animals"]
    assert drawn.stages[1].loss == plain.stages[1].loss
    keys = [
        lab.keys({"method": name}, plugins=[str(EXAMPLES / "weight_average.py")])
        for name in ("aqf-rq", "aqf-rq-averaged")
    ]
    before, moved, halfway = (
        load_file(lab.cache / "stages" / key / "weights" / "model.safetensors")["transformer.ln_f.bias"]
        for key in (*keys[0], keys[1][1])
    )
    torch.testing.assert_close(halfway, (before + moved) / 2)


def test_the_last_epoch_is_scored_after_the_parts_and_their_fields_enter_the_key(lab):
    (lab.path / "red.py").write_text(RED)
    (run,) = lab.run({"method": "red"}, plugins=["red.py"], orders=[ORDER[:1]], score_each_epoch=True)
    [stage] = load(lab.out, run.name, Predictions).stages
    assert [set(epoch["colours"]) for epoch in stage.epochs] == [{"too early"}, {"red"}]
    before = lab.keys({"method": "red"}, plugins=["red.py"])
    RECIPES["red"].parts[0].word = "blue"
    assert lab.keys({"method": "red"}, plugins=["red.py"])[0] != before[0]


def test_ewc_acts_from_the_second_task(lab):
    plain, held = lab.run({"method": ["finetune", "ewc"]})
    assert held.stages[0].loss == plain.stages[0].loss and held.stages[1].loss > plain.stages[1].loss


def test_a_plugged_in_loss_keeps_its_tensors_in_the_cache_and_is_retrained_when_edited(lab):
    grid = {"method": ["finetune", "surcharged"]}
    for fee in (100, 200):
        (lab.path / "fee.py").write_text(LOSS.replace("100", str(fee)))
        lab.run(grid, plugins=["fee.py"], orders=[ORDER[:1]])
        plain, charged = lab.run(grid, plugins=["fee.py"])
        assert "colours" not in lab.trained
        assert charged.stages[1].loss == pytest.approx(plain.stages[1].loss + fee)


def test_editing_a_plugged_in_metric_scores_again_without_training(lab):
    file = lab.write({"method": "finetune"}, plugins=["fixed.py"])
    file.write_text(file.read_text() + '[tasks."colours.csv"]\nmetric = "fixed"\n')
    for value in (7, 8):
        (lab.path / "fixed.py").write_text(METRIC.replace("7", str(value)))
        assert lab.run()[0].stages[1].scores["colours"] == value
    assert not lab.trained


def test_kept_predictions_are_scored_by_a_new_metric_without_the_cache(lab):
    run = {"method": "finetune"}
    (before,) = lab.run(run)
    (lab.path / "letters.py").write_text(
        "from askfirst.extend import register_metric\n"
        "register_metric('letters', lambda said, examples: sum(map(len, said)) + len(examples[0].context))"
    )
    rescoring = ("experiment", lab.write(run), "--out", lab.out, "--rescore", "letters", "--cache", lab.path / "none")
    assert command(*rescoring, "--plugin", lab.path / "letters.py").exit_code == 0

    ((after, _),) = find_runs(lab.out)
    said = load(lab.out, before.name, Predictions).stages[1].final["colours"]
    assert after.rescored["letters"][1]["colours"] == len("".join(said)) + len(
        load_task(lab.path / "colours.csv").test[0].context
    )
    assert after.stages == before.stages and not (lab.path / "none").exists()
    assert lab.run(run)[0].rescored == after.rescored

    (lab.path / "colours.csv").write_text((lab.path / "colours.csv").read_text().replace("red", "pink"))
    with pytest.raises(InputError, match="test data has changed"):
        command(*rescoring)
    assert not lab.run(run)[0].rescored


def test_a_failed_run_is_named_and_does_not_stop_the_others(lab):
    (lab.path / "broken.py").write_text(BROKEN)
    file = lab.write({"method": ["broken", "aqf-rq"]}, plugins=["broken.py"])
    result = command("experiment", file, "--out", lab.out, "--cache", lab.cache, "--no-untrained")
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1].startswith("Failed: broken") and "broken.py, line 3" in result.stderr
    assert [run.settings.method for run, _ in find_runs(lab.out)] == ["aqf-rq"]


@pytest.mark.parametrize(
    ("source", "message"),
    [("x = 1\nimport absent", "line 2: ModuleNotFoundError"), ("def", "SyntaxError"), ("raise SystemExit", "line 1")],
)
def test_a_plug_in_that_fails_is_refused_with_the_cause(tmp_path, source, message):
    (tmp_path / "idea.py").write_text(source)
    with pytest.raises(InputError, match=message):
        load_plugin(tmp_path / "idea.py")


def test_a_plug_in_that_returns_the_wrong_thing_is_told_what_to_return(lab):
    (lab.path / "broken.py").write_text(BROKEN.replace("1 / 0", "None") + METRIC.replace("7", "[7]"))
    ((_, cause),) = lab.runner({"method": "broken"}, plugins=["broken.py"]).run(lab.out).failures
    assert "must return a list of Sample" in cause
    (lab.path / "said.txt").write_text("red\n" * len(load_task(lab.path / "colours.csv", hold_out=False).test))
    with pytest.raises(InputError, match="returned a list"):
        command(
            "score",
            *(lab.path / n for n in ("colours.csv", "said.txt")),
            "--metric",
            "fixed",
            "--plugin",
            lab.path / "broken.py",
        )


def test_a_model_of_a_plugged_in_method_can_be_replayed(lab):
    (plugin := lab.path / "broken.py").write_text(BROKEN)
    learning = ["--base", lab.base, "--epochs", 1, "--no-probes", "--method", "broken", "--plugin", plugin]
    command("learn", lab.path / "m", lab.path / "colours.csv", *learning)
    replaying = [sys.executable, "-m", "askfirst", "replay", lab.path / "m", "-n", "1", "--plugin", plugin]
    assert subprocess.run(replaying, check=False, capture_output=True).returncode == 0


def test_a_plug_in_runs_once(tmp_path, capsys):
    (tmp_path / "idea.py").write_text("print('ran')")
    assert load_plugin(tmp_path / "idea.py") == load_plugin(tmp_path / "idea.py")
    assert capsys.readouterr().out == "ran\n"


def test_inspect_takes_a_plug_in_s_metric(lab):
    plugin = lab.path / "metric.py"
    plugin.write_text("from askfirst.extend import register_metric\nregister_metric('mine', lambda said, rows: 0)")
    assert "mine" in command("inspect", lab.path / "colours.csv", "--metric", "mine", "--plugin", plugin).stdout
