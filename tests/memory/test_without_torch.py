"""What the label memory does by itself: in a process without torch, in an export, and in scikit-learn."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy
import pandas
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from askfirst import InputError, Learner
from askfirst.data import labels_in
from askfirst.sklearn import TextClassifier
from tests import tiny
from tests.memory.conftest import notes_of
from tests.memory.test_desk_files import FOOTER, tagged
from tests.memory.test_fields import TEXT, rows_of, task_of

RED = "big old wet new red"
_WITHOUT = "import sys; sys.modules.update(dict.fromkeys({}))\n"


def run(script, *arguments, without=("torch", "transformers"), **more):
    command = [sys.executable, "-c", _WITHOUT.format(without) + script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **more)
    assert done.returncode == 0, done.stderr
    return done.stdout


def askfirst(*arguments):
    return run("from askfirst.cli import main; main()", *arguments)


def test_no_command_on_a_memory_imports_torch(encoder, tmp_path):
    Learner.create(model := tmp_path / "m", method="memory", encoder=encoder).learn(task_of(rows_of()))
    askfirst("learn", model, tiny.write_csv(tmp_path / "signals.csv", tiny.signals(96).train))
    assert askfirst("ask", model, RED, "--task", "signals") == "stop\n"
    assert json.loads(askfirst("eval", model, "--json"))["scores"]["signals"] == 100
    askfirst("export", model, tmp_path / "out")
    serving = """
from pathlib import Path
from askfirst.lm.engine.hardware import Processes, Runtime, choose_hardware
from askfirst.serve import ask, server, worker
(versions := server.Versions(Path(sys.argv[1]), Runtime(choose_hardware(), Processes()), id)).follow()
job = ask.ask_job({"context": sys.argv[2], "task": "signals"})
print(worker.Worker(versions.current, server.Metrics(versions)).step([job], [])[job]["answer"])"""
    assert run(serving, model, RED) == "stop\n"


def test_the_weights_are_loaded_and_run_only_where_they_can_matter(base, encoder, tmp_path, events, monkeypatch):
    learner = Learner.create(tmp_path, base=base, encoder=encoder, epochs=1, probes=False, listener=events.append)
    learner.learn(tiny.signals(96))
    assert "--method memory saves that time" in notes_of(events)
    assert askfirst("ask", tmp_path, RED) == "stop\n"
    texts = [RED, *(f"{one} {other}" for one in tiny.COLOURS for other in tiny.COLOURS), *tiny.ANIMALS, *tiny.FILLER]
    skipping = list(Learner.open(tmp_path).ask_many(texts, top=3))
    assert {one.weights_alone is None for one in skipping} == {True, False}
    monkeypatch.setattr("askfirst.answering.answerer.settled_by_memory", lambda model, inputs: [False] * len(inputs))
    for ours, plain in zip(skipping, learner.ask_many(texts, top=3), strict=True):
        assert (ours.answer, ours.confidence) == (plain.answer, pytest.approx(plain.confidence, abs=0.02))


def test_an_export_answers_as_the_memory_does_where_askfirst_is_not_installed(new, tmp_path):
    new.learn(tiny.signals(), tagged(0), task_of(rows_of(signal=lambda record: tiny.SIGNALS[record["colour"]])))
    new.export(tmp_path / "out")
    (only := tmp_path / "libraries").mkdir()
    for name in ("numpy", "onnxruntime", "tokenizers"):
        for folder in Path(numpy.__file__).parents[1].glob(f"{name}*"):
            (only / folder.name).symlink_to(folder)
    texts = [RED, TEXT, f"{FOOTER}{TEXT}", "", f"user: red\nassistant: one\nuser: {TEXT}", "red cat " * 900]
    script = f"""
import json, sys
sys.path[:0] = [{str(only)!r}, "."]
from askfirst_memory import ExportedMemory
memory = ExportedMemory(".")
print(json.dumps({{question: memory.ask({texts!r}, question) for question in memory.questions}}))"""
    done = subprocess.run([sys.executable, "-IS", "-c", script], capture_output=True, cwd=tmp_path / "out" / "memory")
    assert done.returncode == 0, done.stderr.decode()
    found = json.loads(done.stdout)
    for question, read in {"Which signal?": str, "Which tags?": labels_in, "Which details?": json.loads}.items():
        for theirs, ours in zip(found[question], new.ask_many(texts, question=question), strict=True):
            assert theirs["answer"] == read(ours.answer)
            assert [theirs["confidence"], theirs["familiarity"]] == pytest.approx(
                [ours.confidence, ours.familiarity], abs=1e-4
            )


def test_the_card_names_the_questions_that_need_the_weights(new, base, tmp_path):
    new.learn(tiny.signals(96), tiny.animals(8), method="aqf-rq-memory", base=base, epochs=1, probes=False)
    new.export(tmp_path / "out")
    listed = json.loads((tmp_path / "out" / "README.md").read_text("utf-8").split("```json")[-1].split("```")[0])
    assert listed == {"memory": ["Which signal?"], "weights": ["Which animal?"]}


def columns(task):
    return [row.context for row in task.train], [row.answer for row in task.train]


def test_the_estimator_works_in_a_pipeline_and_takes_new_labels(tmp_path):
    texts, labels = columns(tiny.signals(96))
    with pytest.raises(NotFittedError):
        TextClassifier().predict(texts)
    pipeline = make_pipeline(FunctionTransformer(lambda table: table[["text"]]), TextClassifier())
    assert cross_val_score(pipeline, pandas.DataFrame({"text": texts}), labels, cv=3).min() > 0.9
    model = pickle.loads(pickle.dumps(clone(TextClassifier(exact_sums=True)).fit(texts, labels)))
    model.partial_fit(*columns(tiny.signals(labels={"cat": "purr", "dog": "bark"})))
    assert list(model.classes_) == ["bark", "go", "purr", "stop", "wait"]
    assert list(model.predict(asked := [RED, "big old wet new cat"])) == ["stop", "purr"]
    assert (found := model.predict_proba(asked)).sum(1) == pytest.approx(1)
    saved = model.save(tmp_path, name="signals", question="Which signal?")
    assert [one.confidence for one in saved.ask_many(asked)] == pytest.approx(found.max(1))
    assert saved.learn(tiny.signals(seed=1)).scores == {"signals": 100}
    assert list(model.fit(texts, [10000 + len(label) for label in labels]).predict([RED])) == [10004]


@pytest.mark.parametrize("texts", ["red", ["red", None], [["red", "old"]] * 2])
def test_the_estimator_refuses_what_is_no_list_of_texts(texts):
    with pytest.raises(InputError, match="one text for each row"):
        TextClassifier().fit(texts, ["a", "b"])
