"""The label memory through the Python API."""

import math
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest

from askfirst import Example, InputError, Learner, Task
from askfirst.answering import combining
from askfirst.events import Progress
from askfirst.extend import RECIPES, Answer, Part, Rehearsal, generated
from askfirst.memory.encoder import load_encoder
from askfirst.memory.judge import Judgement
from askfirst.memory.memory import Memory
from askfirst.methods import recipes
from askfirst.store.folder import ModelFolder
from tests import tiny
from tests.memory.conftest import notes_of

LEARNS = {"epochs": 20, "lr": 5e-3, "batch_size": 16, "top_k": 8, "precision": "fp32"}
PETS = {"cat": "purr", "dog": "bark", "hen": "cluck"}
RED, CAT = "big old wet new red", "big old wet new cat"


def pets(size=48, name="pets"):
    return replace(tiny.signals(size, seed=1, labels=PETS), name=name)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return tiny.save_base(tmp_path_factory.mktemp("base"), spread=0.1)


@pytest.fixture
def learner(tmp_path, encoder, events):
    """Its base does not exist, so anything that loads the base fails."""
    learner = Learner.create(
        tmp_path / "m", base="no/such base", method="memory", encoder=encoder, listener=events.append
    )
    learner.learn(tiny.signals())
    return learner


def test_the_memory_alone_learns_month_after_month_and_goes_back(learner, tmp_path):
    result = learner.learn(pets())
    assert result.scores == {"signals": 100, "pets": 100} and result.stages[0].epochs == 0
    assert [Learner.open(tmp_path / "m").ask(text) for text in (RED, CAT)] == ["stop", "purr"]
    [held] = learner.ask_many([CAT], task="signals")
    assert held.answer in tiny.SIGNALS.values() and held.confidence < 0.1
    assert {file.name for file in ModelFolder(tmp_path / "m").files().iterdir()} == {
        "history.json",
        "memory.json",
    }
    learner.undo()
    assert learner.ask(CAT) in tiny.SIGNALS.values()


def test_it_follows_renamed_and_retired_labels(learner, tmp_path):
    learner.learn(pets(name="signals"), rename={"stop": "halt"}, retire=["wait"])
    [answer] = learner.ask_many([RED], top=9)
    assert answer.answer == "halt" and {label for label, _ in answer.top} == {"halt", "go", *PETS.values()}
    assert "wait" not in (ModelFolder(tmp_path / "m").files() / "memory.json").read_text()
    learner.learn(tiny.signals(12, seed=2, labels={"green": "go", "cat": "purr"}), rename={"bark": "stop"})
    assert [learner.ask(text) for text in (RED, "big old wet new dog")] == ["halt", "stop"]


def test_repeated_data_is_summed_once(learner):
    before = list(learner.ask_many([CAT], top=3))
    learner.learn(tiny.signals(), again=True)
    assert list(learner.ask_many([CAT], top=3)) == before


def test_top_and_abstain(learner):
    usual, odd = learner.ask_many([tiny.signals().train[0].context, "fox"], top=2, abstain=0.01)
    assert usual.top[0] == ("stop", usual.confidence) and len(usual.top) == 2 and usual.familiarity > 0.01
    assert (odd.answer, odd.familiarity) == (None, 0)
    with pytest.raises(InputError, match="from 0 to 1"):
        next(learner.ask_many([RED], abstain=5))


def test_an_answer_says_when_the_encoder_read_only_a_part_of_its_text(learner):
    assert [found.truncated for found in learner.ask_many(["red " * 4000, "red " * 4001])] == [False, True]


def test_a_label_counts_from_its_first_row(learner):
    learner.learn(Task("signals", (*tiny.signals(24, seed=1).train, Example("Which signal?", "fox", ("yelp",)))))
    assert learner.ask("fox") == "yelp" and learner.ask(RED) == "stop"


def test_a_script_that_the_encoder_lacks_is_pointed_out(learner, events):
    assert "cannot read" not in notes_of(events)
    learner.learn(Task("lights", [Example("Light?", f"свет {n}", ("ab"[n % 2],)) for n in range(12)]))
    assert "cannot read much of lights" in notes_of(events)


def test_what_a_memory_alone_cannot_do_is_refused(learner, tmp_path):
    with pytest.raises(InputError, match="parts of the text, and animals does not"):
        learner.learn(tiny.animals())
    with pytest.raises(InputError, match="No task asks 'Why"):
        learner.ask(RED, question="Why?")
    for call in (learner.replay, lambda: learner.rebase(tmp_path / "out")):
        with pytest.raises(InputError, match="only a label memory"):
            call()


def test_a_missing_or_changed_encoder_is_refused_and_a_moved_one_is_not(encoder, tmp_path):
    own = shutil.copytree(encoder, tmp_path / "encoder")
    Learner.create(tmp_path / "m", method="memory", encoder=own).learn(tiny.signals())
    load_encoder.cache_clear()
    tiny.save_encoder(own, seed=1)
    with pytest.raises(InputError, match="is not the encoder"):
        Learner.open(tmp_path / "m").ask(RED)
    load_encoder.cache_clear()
    shutil.rmtree(own)
    with pytest.raises(InputError, match="Cannot load the label memory's encoder"):
        Learner.open(tmp_path / "m").ask(RED)
    assert Learner.open(tmp_path / "m").learn(pets(), encoder=encoder).scores["pets"] == 100


@pytest.mark.parametrize("method", ["aqf-rq-memory", "finetune"])
def test_a_memory_goes_on_with_any_method_and_keeps_its_labels(learner, base, method):
    result = learner.learn(pets(), base=base, method=method, epochs=12, lr=5e-3, probes=False)
    assert result.scores == {"signals": 100, "pets": 100}
    assert result.stages[0].weights_alone["signals"] == 0 and not result.stages[0].replay
    assert learner.learn(tiny.animals(8), epochs=1).scores["signals"] == 100


def test_the_saved_model_answers_as_its_last_stage_was_scored(learner, base):
    result = learner.learn(tiny.signals(), base=base, method="finetune", again=True, epochs=1, probes=False)
    assert result.scores == learner.evaluate().scores == {"signals": 100}


@pytest.mark.parametrize(
    "task",
    [
        Task("signals", (*tiny.signals(12, seed=1).train, Example("Which signal ?", "red", ("stop",)))),
        Task("essay", [Example("Which signal?", f"text {n}", (f"essay {n}",)) for n in range(9)]),
    ],
    ids=["a stray question", "free answers"],
)
def test_data_that_would_silence_a_memory_alone_is_refused(learner, base, task):
    with pytest.raises(InputError, match="Only the label memory knows signals"):
        learner.learn(task, base=base, method="aqf-rq-memory")


def test_a_memory_of_one_label_is_refused(encoder, tmp_path):
    with pytest.raises(InputError, match="needs two labels"):
        Learner.create(tmp_path, method="memory", encoder=encoder).learn(
            replace(tiny.signals(labels={"red": "stop"}), answers="labels")
        )


def test_a_model_that_cannot_write_gains_labels_and_can_be_given_its_old_rows_again(base, encoder, tmp_path):
    learner = Learner.create(tmp_path, base=base, method="finetune", encoder=encoder, probes=False, **LEARNS)
    learner.learn(tiny.signals(), more := tiny.signals(48, 2, tiny.SIGNALS | {"fox": "yelp"}))
    assert learner.learn(pets(), method="memory").scores["pets"] > 90
    learner.learn(tiny.signals(), more, again=True)
    assert {"yelp", "stop", "purr"} < {label for label, _ in next(learner.ask_many([RED], top=9)).top}


def test_a_task_without_labels_never_loads_the_encoder(base, tmp_path):
    learner = Learner.create(tmp_path, base=base, method="aqf-rq-memory", encoder="no/such encoder", epochs=1)
    learner.learn(tiny.colours(8), tiny.animals(8))
    assert next(learner.ask_many([CAT], task="animals")).familiarity is None
    with pytest.raises(InputError, match="needs a label memory"):
        next(learner.ask_many([CAT], task="animals", abstain=0.1))


@pytest.fixture(scope="module")
def taught(base, encoder, tmp_path_factory):
    path = tmp_path_factory.mktemp("taught")
    Learner.create(path, base=base, method="aqf-rq-memory", encoder=encoder, **LEARNS).learn(tiny.signals(96))
    return path


def test_the_memory_answers_where_the_weights_have_forgotten(taught, tmp_path):
    learner = Learner.open(shutil.copytree(taught, tmp_path / "m"), precision="fp32")
    learner.learn(pets(), gamma=0, epochs=6)
    found = learner.evaluate(tiny.signals())
    assert found.scores["signals"] > found.weights_alone["signals"] + 30


def test_replay_grows_with_the_labels_and_leaves_out_what_the_memory_disputes(taught, tmp_path, monkeypatch):
    learner = Learner.open(shutil.copytree(taught, tmp_path / "m"), precision="fp32")
    more = RECIPES["aqf-rq-memory"].replacing("more", Rehearsal(generated, per_label=10))
    monkeypatch.setitem(recipes.RECIPES, "more", more)
    assert learner.learn(tiny.animals(8), epochs=1, method="more").stages[0].replay["signals"].asked == 30
    learner.undo()
    assert {sample.example.answer for sample in learner.replay(30)} == {"stop", "go", "wait"}
    monkeypatch.setattr(Memory, "judge", lambda self, question, texts: [Judgement({"go": 0.0}, 1.0) for _ in texts])
    assert {sample.example.answer for sample in learner.replay(30)} == {"go"}


def test_an_interrupted_stage_ends_with_the_same_memory(taught, tmp_path, monkeypatch):
    def interrupt(event):
        if isinstance(event, Progress) and (event.activity, event.done) == ("learning pets", 3):
            raise KeyboardInterrupt

    monkeypatch.setattr("askfirst.lm.engine.training.CHECKPOINT_SECONDS", 0)
    whole, cut = (shutil.copytree(taught, tmp_path / name) for name in ("whole", "cut"))
    with pytest.raises(KeyboardInterrupt):
        Learner.open(cut, listener=interrupt).learn(pets(), epochs=1, probes=False)
    for path in (whole, cut):
        Learner.open(path).learn(pets(), epochs=1, probes=False)
    ours, theirs = (ModelFolder(path).versions[-1].checksums for path in (whole, cut))
    assert all(ours[name] == theirs[name] for name in ("memory.json", "model.safetensors"))


def test_an_older_model_fills_the_memory_from_its_own_samples(base, encoder, tmp_path, events):
    learner = Learner.create(tmp_path, base=base, method="aqf-rq", listener=events.append, **LEARNS)
    learner.learn(tiny.signals(96))
    assert [label for label, _ in next(learner.ask_many([RED], task="signals", top=2)).top][:1] == ["stop"]
    assert learner.learn(pets(), method="memory", encoder=encoder).scores == {"signals": 100, "pets": 100}
    assert "signals was learned without the label memory" in notes_of(events)
    assert {label for label, _ in next(learner.ask_many([RED], top=9)).top} == {*tiny.SIGNALS.values(), *PETS.values()}


@pytest.mark.parametrize(("trust", "expected"), [(1, "a"), (0, "b")])
def test_the_weights_decide_where_the_memory_is_weak(monkeypatch, trust, expected):
    monkeypatch.setattr(combining, "label_log_probabilities", lambda model, inputs, labels: [{"a": math.log(0.1)}])
    task = SimpleNamespace(labels={"a": 9, "b": 9}, untaught=[], renamed={})
    view = Judgement({"a": math.log(0.8), "b": math.log(0.2)}, 0.5)
    [found] = combining.combine(None, [task], [Answer("?", "text", "b", 0.9)], [view], trust)
    assert found.answer == expected and sum(chance for _, chance in found.top) == pytest.approx(1)


@pytest.mark.parametrize("named", [{}, {"method": "aqf-rq-memory"}])
def test_an_encoder_that_is_out_of_reach_stops_learning_before_any_stage(base, tmp_path, monkeypatch, named):
    def out_of_reach(name, revision, runtime):
        return load_encoder(str(tmp_path / "gone"), revision, runtime)

    Learner.create(tmp_path / "m", base=base, epochs=1, probes=False, **named)
    learner = Learner.open(tmp_path / "m")
    with monkeypatch.context() as patch, pytest.raises(InputError, match="Cannot load the label memory's encoder"):
        patch.setattr("askfirst.memory.encoder.load_encoder", out_of_reach)
        learner.learn(tiny.colours(8), tiny.signals())
    assert not learner.history.stages
    assert learner.learn(tiny.signals()).stages[0].settings.method == "aqf-rq-memory"


@pytest.mark.parametrize("method", ["finetune", "aqf-rq-plus"])
def test_a_method_without_the_memory_keeps_it_and_teaches_it(taught, tmp_path, method):
    learner = Learner.open(shutil.copytree(taught, tmp_path / "m"), precision="fp32")
    learner.learn(pets(), method=method, gamma=0, epochs=1, probes=False)
    [found] = learner.ask_many([CAT], top=9)
    assert {label for label, _ in found.top} == {*tiny.SIGNALS.values(), *PETS.values()}


def test_a_model_whose_plug_in_is_missing_refuses_to_answer_and_loses_nothing(encoder, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(recipes.RECIPES, "mine", RECIPES["memory"].adding("mine"))
        Learner.create(tmp_path, method="mine", encoder=encoder).learn(tiny.signals())
    learner = Learner.open(tmp_path)
    for call in (lambda: learner.ask(RED), lambda: learner.evaluate(tiny.signals()), lambda: learner.learn(pets())):
        with pytest.raises(InputError, match="add --plugin FILE, or in Python import it"):
            call()
    learner.learn(pets(), method="memory")
    assert learner.evaluate(tiny.signals()).scores == {"signals": 100}


def test_a_task_that_comes_to_mix_questions_is_not_given_another_s_labels(taught, tmp_path):
    learner = Learner.open(shutil.copytree(taught, tmp_path / "m"), precision="fp32")
    learner.learn(pets(96))
    more = replace(tiny.signals(96, seed=2, labels=PETS), name="pets")
    stray = replace(more.train[0], question="Which signal")
    [stage] = learner.learn(replace(more, train=(stray, *more.train[1:]))).stages
    assert learner.history.task("pets").question is None
    assert stage.scores["pets"] >= stage.scores_of_weights["pets"] > 90


def test_labels_that_the_model_cannot_write_are_said_to_stay_out(base, encoder, tmp_path, events):
    settings = {"base": base, "encoder": encoder, "format": "bqca", "epochs": 1, "probes": False}
    learner = Learner.create(tmp_path, method="finetune", listener=events.append, **settings)
    learner.learn(tiny.signals(24))
    learner.learn(tiny.colours(8), method="aqf-rq-memory")
    assert "cannot write signals, so the label memory lacks its labels" in notes_of(events)


class Doubter(Part):
    def answer(self, model, answers):
        return [replace(one, answer="go", confidence=0.125) for one in answers]


def test_a_part_has_the_last_word_over_the_memory(encoder, tmp_path, monkeypatch):
    monkeypatch.setitem(recipes.RECIPES, "mine", RECIPES["memory"].adding("mine", Doubter()))
    (learner := Learner.create(tmp_path, method="mine", encoder=encoder)).learn(tiny.signals())
    assert next(learner.ask_many([RED], top=1)).top == (("go", 0.125),)


def test_a_rebase_with_another_encoder_is_refused_and_harms_nothing(taught, tmp_path):
    learner = Learner.open(taught, precision="fp32")
    with pytest.raises(InputError, match="is not the encoder"):
        learner.rebase(tmp_path / "new", encoder=tiny.save_encoder(tmp_path / "other", seed=1))
    assert learner.ask(RED) == "stop" and not (tmp_path / "new").exists()


def test_eval_names_what_it_cannot_score(learner, events):
    rows = tiny.signals().test
    with pytest.raises(InputError, match="No task asks 'Who else"):
        learner.evaluate(Task("other", (), tuple(replace(row, question="Who else?") for row in rows)))
    learner.learn(pets())
    learner.forget(label="stop")
    report = learner.evaluate(Task("signals", (), rows + pets().test)).label_reports["signals"]
    assert set(report.recall) == {"go", "wait", *PETS.values()}
    assert f"retired or forgotten: {sum(row.answer == 'stop' for row in rows)}." in notes_of(events)


def test_an_answer_of_a_part_that_is_no_label_has_no_confidence_and_a_note(learner, events, monkeypatch):
    class Human(Part):
        def answer(self, model, answers):
            return [replace(one, answer="human") for one in answers]

    monkeypatch.setitem(recipes.RECIPES, "human", RECIPES["memory"].adding("human", Human()))
    learner.learn(pets(), method="human")
    [found] = learner.ask_many([RED])
    assert (found.answer, found.confidence) == (None, 0) and "no valid label" in notes_of(events)


def test_an_export_lists_only_the_tasks_that_the_weights_learned(tmp_path, base, encoder):
    learner = Learner.create(tmp_path / "m", base=base, method="memory", encoder=encoder)
    learner.learn(tiny.signals())
    learner.learn(tiny.animals(), method="aqf-rq-memory", epochs=1, keep_base=0, format="bqca", probes=False)
    learner.export(tmp_path / "out")
    card = (tmp_path / "out" / "README.md").read_text("utf-8")
    assert '"name": "animals"' in card and '"name": "signals"' not in card
