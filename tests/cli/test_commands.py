import csv
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from unittest.mock import Mock

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from typer.main import get_command

from askfirst import Learner, load_task
from askfirst.cli import app, demo
from askfirst.data import demo_tasks
from tests import tiny


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    folder, task = tmp_path_factory.mktemp("learned"), tiny.signals(96)
    base = tiny.save_base(folder / "base", spread=0.1)
    data = load_task(tiny.write_csv(folder / "signals.csv", task.train))
    Learner.create(
        folder / "model", base=base, method="aqf-rq-plus", epochs=20, lr=5e-3, batch_size=16, top_k=8, precision="fp32"
    ).learn(data)
    return folder / "model"


@pytest.fixture
def model(learned, tmp_path):
    return shutil.copytree(learned, tmp_path / "model")


@pytest.fixture
def animals(tmp_path):
    return tiny.write_csv(tmp_path / "animals.csv", tiny.animals().train)


@pytest.mark.skipif(not os.environ.get("ASKFIRST_DATA"), reason="set ASKFIRST_DATA to the benchmarks' folder")
def test_a_benchmark_is_scored_by_the_name_that_it_was_learned_under(askfirst, base, tmp_path):
    few = ["--limit", 4, "--test-limit", 2, "--epochs", 1, "--no-probes"]
    askfirst("learn", tmp_path, "sst", "--name", "reviews", "--base", base, "--method", "aqf-rq-plus", *few)
    for split in ("test", "dev"):
        run = askfirst("eval", tmp_path, "reviews", "--split", split, "--test-limit", 3, "--json")
        assert list(json.loads(run.out)["label_reports"]) == ["reviews"]


def test_a_task_of_one_s_own_with_a_benchmark_s_name_is_scored_on_its_own_rows(askfirst, model):
    askfirst("rename", model, "signals", "sst")
    assert json.loads(askfirst("eval", model, "sst", "--json").out)["scores"] == {"sst": 100}


def test_a_model_that_has_learned_nothing_says_so(askfirst, base, tmp_path):
    Learner.create(tmp_path, base=base)
    assert "has learned nothing yet" in askfirst("ask", tmp_path, "hello", code=2).err
    assert "None" not in askfirst("info", tmp_path).out


def test_forget_offers_no_undo_where_no_older_version_is_kept(askfirst, model, animals):
    askfirst("learn", model, animals, "--epochs", 1, "--no-probes", "--keep-versions", 1)
    assert "older versions are deleted" in askfirst("forget", model, "--label", "go").err


def test_a_label_memory_from_the_command_line(askfirst, tmp_path, monkeypatch):
    (tmp_path / "in.csv").write_text("text,top\nbig old wet new red,1\nfox,2\n")
    data, model = tiny.write_csv(tmp_path / "signals.csv", tiny.signals().train), tmp_path / "m"
    options = ["--method", "memory", "--encoder", tiny.save_encoder(tmp_path / "encoder"), "--no-hold-out"]
    assert "no training" in askfirst("learn", model, data, *options).err
    assert Learner.open(model).history.task("signals").examples == 48
    monkeypatch.setattr(sys, "stdin", io.StringIO("big old wet new blue\n"))
    found = json.loads(askfirst("ask", model, "-", "--top", 2, "--json").out)
    assert found["top"][0] == {"answer": "wait", "confidence": found["confidence"]} and found["familiarity"] > 0
    more = tiny.write_csv(tmp_path / "more.csv", tiny.signals(30, seed=1).train)
    assert "only on the part" not in askfirst("learn", model, more, "--name", "signals").err
    assert re.search(r"\d rows, \d of 3 labels", askfirst("info", model).out)
    assert askfirst("ask", model, "fox", "--abstain", 0.01).out == "null\n"
    run = askfirst("ask", model, "--input", tmp_path / "in.csv", "--top", 1, "--abstain", 0.001)
    usual, odd = csv.DictReader(run.out.splitlines())
    assert list(usual) == ["text", "input_top", "answer", "confidence", "familiarity", "top", "truncated"]
    assert (usual["answer"], json.loads(usual["top"])[0]["answer"], odd["answer"]) == ("stop", "stop", "")


def test_learn_reports_in_the_documented_shape_and_keeps_earlier_settings(askfirst, model, animals):
    run = askfirst("learn", model, animals, "--epochs", 2, "--json")
    result = json.loads(run.out)
    [stage] = result["stages"]
    assert list(result["scores"]) == ["signals", "animals"]
    assert result["mean"] == pytest.approx(sum(result["scores"].values()) / 2)
    assert {"task", "scores", "loss", "seconds", "replay"} <= set(stage)
    assert {"asked", "generated", "kept", "corresponding"} <= set(stage["replay"]["signals"])
    assert (stage["settings"]["lr"], stage["epochs"]) == (5e-3, 2)
    assert "After animals" in run.err
    assert "\\" not in run.err
    assert "Estimated retention" in askfirst("info", model).out
    shown = json.loads(askfirst("info", model, "--json").out)
    assert (shown["tasks"], shown["stages"][-1]) == (["signals", "animals"], stage)
    assert json.loads(askfirst("undo", model, "--json").out)["tasks"] == ["signals"]


def test_a_stream_of_mixed_files_is_shown_by_question_and_by_file(askfirst, model, tmp_path):
    for seed, month in enumerate(["may", "june"], 1):
        chunk = tiny.write_csv(tmp_path / f"{month}.csv", tiny.signals(24, seed).train + tiny.animals(12, seed).train)
        shown = askfirst("learn", model, chunk, "--name", "signals", "--epochs", 1, "--no-probes").out
    assert "signals (may.csv)" in shown and "signals (june.csv)" in shown
    assert "Skipping signals (june.csv)" in askfirst("learn", model, chunk, "--name", "signals").err
    assert re.search(r"Which animal\? +\d+ +3\d\.\d%", askfirst("inspect", chunk).out)
    scored = json.loads(askfirst("eval", model, chunk, "--name", "signals", "--json").out)
    signal, animal = (scored["question_scores"]["signals"][f"Which {one}?"] for one in ("signal", "animal"))
    assert scored["scores"]["signals"] == pytest.approx((2 * signal + animal) / 3)
    assert "such as 'Which signal?' or 'Which animal?'" in askfirst("ask", model, "big red", code=2).err
    assert "after learning signals (may.csv)" in askfirst("undo", model).err


def test_a_setting_that_was_kept_can_be_lifted(askfirst, model, animals, tmp_path):
    askfirst("learn", model, animals, "--epochs", 1, "--gamma", 0.1, "--limit", 8, "--test-limit", 2)
    (config := tmp_path / "all.toml").write_text("limit = 0")
    lifting = ["--epochs", "auto", "--gamma", "auto", "--test-limit", 0, "--config", config]
    askfirst("learn", model, tiny.write_csv(tmp_path / "colours.csv", tiny.colours(4).train), *lifting)
    before, after = (stage.settings for stage in Learner.open(model).history.stages[-2:])
    assert (before.epochs, before.gamma, before.limit, before.test_limit) == (1, 0.1, 8, 2)
    assert after.epochs is after.gamma is after.limit is after.test_limit is None


def test_running_out_of_memory_names_the_remedy(askfirst, model, animals, monkeypatch):
    monkeypatch.setattr("askfirst.lm.engine.training.backpropagate", lambda *args, **kwargs: torch.empty(2**58))
    assert "--token-budget" in askfirst("learn", model, animals, code=2).err


def test_an_interrupt_exits_with_130_and_says_what_to_do(askfirst, model, animals, monkeypatch):
    monkeypatch.setattr("askfirst.lm.engine.training.backpropagate", Mock(side_effect=KeyboardInterrupt))
    assert "the same command goes on" in askfirst("learn", model, animals, code=130).err
    assert "interrupted" in askfirst("info", model).out


def test_a_file_with_no_question_is_offered_the_known_tasks(askfirst, model, tmp_path):
    (tmp_path / "july.csv").write_text("text,label\nbig red,stop\n")
    assert "give that --name: signals" in askfirst("learn", model, tmp_path / "july.csv", code=2).err


def test_an_empty_text_gets_no_confidence_and_semicolons_can_stay(askfirst, learned, tmp_path):
    (tmp_path / "in.csv").write_text("id;text\n1;\n")
    shown = askfirst("ask", learned, "--task", "signals", "--input", tmp_path / "in.csv", "--separator", ";").out
    assert shown.startswith("id;text;answer;confidence;truncated\n1;;")
    assert shown.endswith(";0.0;False\n")
    assert "use --input" in askfirst("ask", learned, tmp_path / "in.csv", "--task", "signals").err


def test_the_guard_exits_with_3(askfirst, model, animals):
    assert (
        "stays as it was"
        in askfirst("learn", model, animals, "--method", "finetune", "--min-retention", 90, code=3).err
    )


def test_ask_eval_replay_and_info(askfirst, learned, tmp_path):
    assert askfirst("ask", learned, "big old wet new red", "--task", "signals").out == "stop\n"
    answer = json.loads(askfirst("ask", learned, "big old wet new blue", "--question", "Which signal?", "--json").out)
    assert (answer["question"], answer["answer"]) == ("Which signal?", "wait")
    assert 0.5 < answer["confidence"] <= 1
    assert json.loads(askfirst("eval", learned, "--json").out)["scores"] == {"signals": 100}
    fresh = tiny.write_csv(tmp_path / "fresh.csv", tiny.signals(seed=1).train)
    assert "macro-F1" in askfirst("eval", learned, fresh).out
    samples = [json.loads(line) for line in askfirst("replay", learned, "-n", 3, "--json").out.splitlines()]
    assert [list(sample) for sample in samples] == [["task", "question", "context", "answer"]] * 3
    assert "signals.csv" in askfirst("info", learned).out


def test_a_file_of_inputs_keeps_its_columns_and_is_safe_in_a_spreadsheet(askfirst, learned, tmp_path):
    source, target = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_text("id;text;answer;note\n007;big old wet new red;go;=1+1\n008;big old wet new green;;é\n", "utf-8")
    askfirst("ask", learned, "--task", "signals", "--input", source, "--output", target)
    rows = list(csv.reader(target.read_text("utf-8-sig").splitlines()))
    assert [row[:-2] for row in rows] == [
        ["id", "text", "input_answer", "note", "answer"],
        ["007", "big old wet new red", "go", "'=1+1", "stop"],
        ["008", "big old wet new green", "", "é", "go"],
    ]
    first = json.loads(askfirst("ask", learned, "--task", "signals", "--input", source, "--json").out.splitlines()[0])
    assert (first["id"], first["note"], first["context"], first["answer"]) == (
        "007",
        "=1+1",
        "big old wet new red",
        "stop",
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sts"], "Did you mean sst"),
        (["nowhere.csv"], "no such file"),
        (["empty.csv"], "empty"),
        (["animals.csv", "--gamma", "2"], "gamma cannot be 2"),
        (["animals.csv", "--gamma", "20%"], "It should be a number, or 'auto'"),
        (["animals.csv", "--epochs", "0"], "epochs cannot be 0"),
        (["animals.csv", "--epochs", "2.5"], "It should be a whole number, or 'auto'"),
        (["animals.csv", "--format", "bcqa"], "needs the question first"),
        (["animals.csv", "--base", "."], "Cannot load a model"),
        (["animals.csv", "--base", "./no/such/folder"], "neither a folder nor"),
        (["animals.csv", "--device", "tpu"], "no device"),
        (["animals.csv", "--config", "bad.toml"], "bad.toml: There is no setting 'epoch'"),
        (["animals.csv", "--rename", "cat"], "OLD=NEW"),
        (["animals.csv", "--track", "tensorbored"], "Did you mean 'tensorboard'"),
        (["animals.csv", "--lr", "1e30"], "lower --lr"),
    ],
    ids=str,
)
def test_bad_input_gets_one_message_and_leaves_no_folder(
    askfirst, base, animals, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.csv").touch()
    (tmp_path / "bad.toml").write_text("epoch = 2")
    run = askfirst("learn", "new", "--base", base, *arguments, code=2)
    assert message in run.err.splitlines()[-1]
    assert (run.err.count("Error:"), run.out) == (1, "")
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ask", "x", "--abstain", "0.1"], "needs a label memory"),
        (["ask", "x", "--task", "signal"], "Did you mean 'signals'"),
        (["ask", "caf\udce9", "--task", "signals"], "not valid text"),
        (["ask", "--task", "signals"], "either a CONTEXT"),
        (["replay", "--task", "colours"], "has not learned"),
        (["eval", "--split", "train"], "dev or test"),
        (["export", "."], "already exists"),
    ],
    ids=str,
)
def test_a_wrong_use_of_a_model_is_explained(askfirst, learned, arguments, message):
    assert message in askfirst(arguments[0], learned, *arguments[1:], code=2).err


def test_tensorboard_gets_losses_and_scores(askfirst, model, animals, tmp_path):
    askfirst("learn", model, animals, "--epochs", 1, "--track", "tensorboard", "--track-dir", tmp_path / "runs")
    [log] = tmp_path.glob("runs/*/model")
    assert {"loss/learning animals", "score/signals"} <= set(EventAccumulator(str(log)).Reload().Tags()["scalars"])


@pytest.mark.parametrize("command", get_command(app).commands)
def test_help_cuts_no_option_short_in_80_columns(askfirst, command, monkeypatch):
    monkeypatch.setattr("typer.rich_utils.MAX_WIDTH", 80)
    shown = askfirst(command, "--help").out
    assert "Usage" in shown and "…" not in shown


def test_light_commands_do_not_import_torch(learned, animals, tmp_path):
    (tmp_path / "answers.txt").write_text("cat\n" * 48)
    commands = [
        ["--help"],
        ["inspect", animals],
        ["score", animals, str(tmp_path / "answers.txt")],
        ["info", str(learned)],
    ]
    script = (
        f"import sys; from askfirst.cli import app\nfor words in {commands!r}: app(words, standalone_mode=False)\n"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_the_demo_leaves_a_model_to_ask_and_spares_any_other(askfirst, base, learned, tmp_path, monkeypatch):
    quick = {"epochs": 1, "test_limit": 4, "probes": False, "encoder": tiny.save_encoder(tmp_path / "encoder")}
    monkeypatch.setattr(demo, "_SETTINGS", demo._SETTINGS | quick)
    monkeypatch.setattr(demo, "_EXAMPLES", 16)
    shown = askfirst("demo", "--out", tmp_path / "demo", "--base", base).out
    assert "Plain fine-tuning" in shown and "aqf-rq-memory" in shown
    assert askfirst(*shlex.split(shown.splitlines()[-1])[1:]).out.strip() in demo_tasks()[0].labels
    assert "Skipping route" in askfirst("demo", "--out", tmp_path / "demo", "--base", base).err
    assert "another --out" in askfirst("demo", "--out", learned, "--base", base, code=2).err


def test_eval_refuses_what_it_cannot_apply_to_a_learned_task(askfirst, model):
    for tasks in ([], ["signals"]):
        assert "--metric is for a file" in askfirst("eval", model, *tasks, "--metric", "nf1", code=2).err
        assert "has no dev rows" in askfirst("eval", model, *tasks, "--split", "dev", code=2).err
    assert askfirst("eval", model, "--test-limit", 0, "--json").out == askfirst("eval", model, "--json").out


@pytest.mark.parametrize(("truth", "kept_as"), [("label", "label"), ("answer", "input_answer")])
def test_what_ask_wrote_is_scored_but_never_taken_for_the_truth(askfirst, model, tmp_path, truth, kept_as):
    given, routed = tmp_path / "given.csv", tmp_path / "routed.csv"
    given.write_text(f"text,{truth}\nbig old wet new red,stop\nbig old wet new blue,stop\n")
    said = askfirst("ask", model, "--task", "signals", "--input", given, "--output", routed).err
    assert "answering about 'text'" in said and "Rows answered: 2" in said
    assert askfirst("score", given, routed).out == "em 50.00\n"
    scoring = ("eval", model, routed, "--json", "--name")
    assert "a model's own answers" in askfirst(*scoring, "signals", code=2).err
    assert json.loads(askfirst(*scoring, "signals", "--answer-column", kept_as).out)["mean"] == 50
    assert "Did you mean 'signals'" in askfirst("eval", model, given, "--name", "signls", code=2).err


def test_undo_removes_a_version_whose_history_is_damaged(askfirst, model, animals):
    askfirst("learn", model, animals, "--epochs", 1, "--no-probes")
    max(model.glob("versions/*/history.json")).write_text("{")
    assert "Undid a damaged stage" in askfirst("undo", model).err
    assert len(Learner.open(model).history.stages) == 1
