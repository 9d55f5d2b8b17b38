"""What has been written once must open in every later release. A stored path is relative to its format's folder."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from safetensors.torch import load_file

from askfirst import Example, Learner, load_task
from askfirst.data import digest
from askfirst.records.known_tasks import load_for
from askfirst.research.experiments import results
from askfirst.store.folder import ModelFolder
from tests import tiny

HERE = Path(__file__).parent


@pytest.fixture
def format1(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE / "format1", tmp_path / "format1"))


@pytest.fixture
def format2(tmp_path, monkeypatch):
    shutil.copytree(HERE / "format1" / "base", tmp_path / "format1" / "base")
    monkeypatch.chdir(shutil.copytree(HERE / "format2", tmp_path / "format2"))


def test_a_model_answers_learns_and_goes_back(format1):
    """It learned `tiny.signals(96)`, and then more of it with the label stop renamed."""
    learner = Learner.open("extended")
    assert (learner.history.task("signals").renamed, len(learner.history.stages)) == ({"stop": "halt"}, 2)
    answers = list(learner.ask_many(["big old wet new red", "big old wet new blue"], task="signals"))
    assert [answer.answer for answer in answers] == ["halt", "wait"]
    assert min(answer.confidence for answer in answers) > 0.5
    [stage] = learner.learn(tiny.animals(8), epochs=1, gamma=1, keep_versions=2).stages
    assert stage.replay["signals"].kept and stage.retention["signals"].probes
    learner.undo()
    assert learner.ask("big old wet new green", task="signals") == "go"


@pytest.mark.parametrize(("name", "confidence"), [("lora", 0.003367), ("real", 0.99078)])
def test_a_model_answers_as_it_did_and_knows_its_file(format1, name, confidence):
    """One is LoRA, chat and ewc; the other is bcqa, the paper's objective and lamol-real."""
    learner = Learner.open(name, precision="fp32")
    [answer] = learner.ask_many(["big old wet new red"], task="signals")
    assert (answer.answer, answer.confidence) == ("stop", pytest.approx(confidence, rel=1e-3))
    assert learner.evaluate().scores == {"signals": 100}
    assert not learner.learn("signals.csv").stages


def test_what_a_method_kept_serves_its_next_stage(format1):
    [stage] = Learner.open("real").learn(tiny.animals(8), epochs=1, gamma=1).stages
    assert stage.replay["signals"].kept == 8
    free = Learner.open(shutil.copytree("lora", "free"), precision="fp32").learn(tiny.animals(16), method="finetune")
    held = Learner.open("lora", precision="fp32").learn(tiny.animals(16))
    assert held.stages[0].loss > free.stages[0].loss


def test_the_tensors_of_format_1_s_loss_move_to_their_part(format1):
    before = load_file(ModelFolder(Path("lora")).files() / "kept.safetensors")
    Learner.open("lora", precision="fp32").learn(tiny.animals(8), epochs=1)
    after = load_file(ModelFolder(Path("lora")).files() / "parts.safetensors")
    assert {f"OnlineEWC/{name}" for name in before} == set(after)
    assert all((after[f"OnlineEWC/{name}"] >= 0.9499 * old).all() for name, old in before.items() if "fisher" in name)


@pytest.mark.parametrize("given", [lambda rows: "more.jsonl", list, iter], ids=["file", "list", "iterator"])
def test_more_data_for_a_task_of_format_1_is_read_without_sets_or_records(format1, given):
    rows = [{"text": one.context, "labels": [one.answer, "go"]} for one in tiny.signals(12, seed=1).train]
    Path("more.jsonl").write_text("\n".join(map(json.dumps, rows)))
    more = load_task(given(rows), name="signals", question="Which signal?")
    assert more.answer_kind == "set"
    Learner.open("real").learn(more, epochs=1)
    assert set(Learner.open("real").history.task("signals").labels) == {"stop", "go", "wait"}


def test_a_subset_for_a_task_of_format_1_is_read_without_sets_and_keeps_its_size(format1):
    rows = [{"text": one.context, "labels": [one.answer, "go"]} for one in tiny.signals(30, seed=1).train]
    few = load_task(rows, name="signals", question="Which signal?").subset(8, None, seed=0)
    assert few.answer_kind == "set"
    read = load_for(Learner.open("real").history, few)
    assert (read.answer_kind, len(read.train)) == ("text", 8)


def test_a_chat_model_of_format_2_keeps_its_memory_its_edits_and_its_probes(format2):
    """It learned signals and animals, forgot the label wait, and had signals renamed. Its memory has 64 features."""
    learner = Learner.open("default", precision="fp32")
    assert [stage.task for stage in learner.history.stages] == ["lights", "animals", "(forget)", "(rename)"]
    red, blue = learner.ask_many(["big old wet new red", "big old wet new blue"], task="lights")
    assert (red.answer, red.familiarity) == ("stop", pytest.approx(0.445, abs=0.02)) and blue.answer != "wait"
    assert learner.ask("big old wet new hen", task="animals") == "hen"
    more = replace(tiny.signals(24, seed=1), name="lights")
    [stage] = learner.learn(more, epochs=1, lr=1e-5, keep_versions=2).stages
    assert stage.scores["lights"] == 100 and stage.replay["animals"].kept and stage.retention["lights"].probes
    assert set(learner.history.task("lights").labels) == {"stop", "go"}
    learner.undo()
    assert next(learner.ask_many([red.context], task="lights")) == red


def test_the_factors_that_format_2_keeps_for_o_lora_serve_its_next_stage(format2):
    learner = Learner.open("adapters", precision="fp32")
    [answer] = learner.ask_many(["big old wet new red"], task="signals")
    assert (answer.answer, answer.confidence) == ("stop", pytest.approx(0.010088, rel=1e-3))
    before = load_file(ModelFolder(Path("adapters")).files() / "parts.safetensors")
    learner.learn(tiny.animals(8), epochs=1, probes=False)
    after = load_file(ModelFolder(Path("adapters")).files() / "parts.safetensors")
    assert before and all(len(after[name]) == 16 and after[name][:8].equal(old) for name, old in before.items())


def test_data_keeps_its_digest():
    found = digest([Example("Q?", "é", ("a", "b"), group="1")])
    assert found == "a631321cb2b2dd1f5fa243f1fe6d5e6dc30b025ccc7cfc30e2b79c788fefc29b"


def test_an_experiment_opens_whole():
    [(run, samples)] = results.find_runs(folder := HERE / "format1" / "experiment")
    answers = results.load(folder, results.saved_names(folder)[run.name], results.Predictions)
    assert (samples[0].context, list(run.untrained)) == ("old shy odd odd red", ["colours", "animals"])
    assert [len(found) for found in answers.stages[-1].final.values()] == [3, 3]


@pytest.mark.parametrize(
    "name", ["format1/extended", "format1/lora", "format1/real", "format2/default", "format2/adapters"]
)
def test_every_kept_version_answers_alike_before_and_after_a_stage_is_undone(tmp_path, monkeypatch, name):
    def answers():
        learner = Learner.open(path, precision="fp32")
        return list(learner.ask_many(["big old wet new red"], task=learner.history.tasks[0].name, top=3))

    for format in ("format1", "format2"):
        shutil.copytree(HERE / format, tmp_path / format)
    monkeypatch.chdir((path := tmp_path / name).parent)
    for left in reversed(range(len(ModelFolder(path).versions))):
        before = answers()
        Learner.open(path, precision="fp32").learn(tiny.colours(8), epochs=1, lr=1e-6, probes=False, keep_versions=9)
        assert [one.answer for one in answers()] == [one.answer for one in before] != [None]
        Learner.open(path).undo()
        assert answers() == before
        if left:
            Learner.open(path).undo()


def test_every_recorded_run_opens_and_has_a_name_of_its_own():
    files = list((HERE.parents[1] / "results").glob("*/*.run.json"))
    assert 0 < len(files) == sum(len(results.saved_names(folder)) for folder in {file.parent for file in files})
