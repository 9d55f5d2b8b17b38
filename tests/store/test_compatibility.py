"""What has been written once must open in every later release."""

import shutil
from pathlib import Path

from askfirst import Learner
from askfirst.experiments.results import find_runs
from tests import tiny

HERE = Path(__file__).parent


def test_a_model_of_format_1_answers_learns_and_goes_back(tmp_path):
    """It learned `tiny.signals(96)`, and then more of it with the label stop renamed."""
    learner = Learner.open(shutil.copytree(HERE / "format1", tmp_path / "model"))
    assert (learner.history.task("signals").renamed, len(learner.history.stages)) == ({"stop": "halt"}, 2)
    answers = list(learner.ask_many(["big old wet new red", "big old wet new blue"], task="signals"))
    assert [answer.answer for answer in answers] == ["halt", "wait"]
    assert min(answer.confidence for answer in answers) > 0.5
    [stage] = learner.learn(tiny.animals(8), epochs=1, gamma=1, keep_versions=2).stages
    assert stage.replay["signals"].kept and stage.retention["signals"].probes
    learner.undo()
    assert learner.ask("big old wet new green", task="signals") == "go"


def test_every_recorded_run_opens_and_keeps_its_name():
    results = HERE.parents[1] / "results"
    names = [file.name.removesuffix(".run.json") for file in sorted(results.rglob("*.run.json"))]
    assert names and [run.name for run, _ in find_runs(results)] == names
