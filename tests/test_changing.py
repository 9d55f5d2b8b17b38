"""Changing a model without data: forget, rename and rebase."""

import json
import shutil
import sys
from dataclasses import replace

import pytest

from askfirst import InputError, Learner, RetentionError, Task, load_task
from askfirst.cli import main
from askfirst.events import Progress
from askfirst.records.relabel import change_labels, reused_names
from askfirst.research.experiments.from_model import run_of_model
from askfirst.research.report.writing import write_report
from askfirst.store.folder import ModelFolder
from tests import tiny
from tests.tiny import files_of, spelt_in

LEARNS = {"epochs": 20, "lr": 5e-3, "batch_size": 16, "gamma": 0.5, "top_k": 8, "precision": "fp32"}
LEARNS |= tiny.FROM_NOTHING
LABELS = {"red": "stop", "green": "go", "blue": "zq"}
BLUE = [example.context for example in tiny.signals().test if example.context.endswith("blue")]


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """A model that knows `lights`, whose test file remains, and then `animals`."""
    folder, task = tmp_path_factory.mktemp("taught"), tiny.signals(96, labels=LABELS)
    parts = {"base": tiny.save_base(folder / "base", spread=0.1), "encoder": tiny.save_encoder(folder / "encoder")}
    train, test = (tiny.write_csv(folder / name, rows) for name, rows in (("a.csv", task.train), ("b.csv", task.test)))
    result = Learner.create(folder / "model", **parts, **LEARNS).learn(
        load_task(train, test=test, name="lights"), tiny.animals(96)
    )
    assert result.stages[-1].scores_of_weights == {"lights": 100, "animals": 100}
    return folder / "model"


@pytest.fixture
def path(taught, tmp_path):
    return shutil.copytree(taught, tmp_path / "model")


@pytest.fixture
def learner(path):
    return Learner.open(path, precision="fp32")


def test_a_forgotten_label_leaves_answers_and_replay_until_undo(learner):
    assert {found.answer for found in learner.ask_many(BLUE, question="Which signal?")} == {"zq"}
    learner.forget(label="zq")
    for asked in ({"task": "lights"}, {"question": "Which signal?"}):
        for found in learner.ask_many(BLUE, top=3, **asked):
            assert {choice.answer for choice in found.top} == {"stop", "go"}
    assert {sample.example.answer for sample in learner.replay(30, task="lights")} == {"stop", "go"}
    assert learner.history.stages[-1].coverage["lights"].rows == 8
    learner.undo()
    assert learner.ask(BLUE[0], task="lights") == "zq"


def test_without_a_label_memory_a_forgotten_label_is_not_given_either(taught, tmp_path):
    learner = Learner.create(tmp_path, base=taught.with_name("base"), method="aqf-rq-plus", **LEARNS)
    learner.learn(tiny.signals(96, labels=LABELS), probes=False)
    assert learner.ask(BLUE[0], question="Which signal?") == "zq"
    learner.forget(label="zq")
    assert learner.ask(BLUE[0], question="Which signal?") in {"stop", "go"}


def test_a_purged_label_is_spelt_nowhere_not_even_after_more_learning(learner, path):
    assert len(spelt_in(path, "zq")) > 3
    learner.forget(label="zq", purge=True)
    assert spelt_in(path, "zq") == []
    with pytest.raises(InputError, match="cannot go back"):
        learner.undo()
    learner.learn(replace(tiny.signals(24, seed=1, labels=LABELS), name="lights"), epochs=1)
    assert spelt_in(path, "zq") == []


@pytest.mark.parametrize(("question", "spelled"), [("Is it go, stop or zq?", True), ("Is it a zqueak?", False)])
def test_a_question_that_spells_a_forgotten_label_is_pointed_out(taught, tmp_path, question, spelled):
    rows = tuple(replace(one, question=question) for one in tiny.signals(24, labels=LABELS).train)
    events, encoder = [], taught.with_name("encoder")
    learner = Learner.create(tmp_path, method="memory", encoder=encoder, listener=events.append)
    learner.learn(Task("listed", rows))
    learner.forget(label="zq", purge=True)
    assert ("stays in the question of listed" in str(events)) == spelled


def test_a_forgotten_task_leaves_the_others_as_they_were(learner, path):
    samples = learner.replay(8, task="animals")
    learner.forget(task="lights", purge=True)
    assert [spelt_in(path, name) for name in ("lights", "Which signal", "zq")] == [[]] * 3
    assert learner.replay(8, task="animals") == samples
    with pytest.raises(InputError, match="was forgotten"):
        learner.ask("big red", question="Which signal?")
    assert learner.learn(tiny.signals(96)).scores["signals"] == 100
    assert learner.ask(BLUE[0], question="Which signal?") == "wait"


def test_a_renamed_task_keeps_its_answers_scores_probes_and_memory(learner, path):
    before = list(learner.ask_many(BLUE, task="lights"))
    learner.rename("lights", "lamps")
    assert list(learner.ask_many(BLUE, task="lamps")) == before
    assert [stage.scores["lamps"] for stage in learner.history.stages] == [100] * 3
    assert list(ModelFolder(path).probes()) == ["lamps", "animals"]


@pytest.mark.parametrize("with_memory", [True, False])
def test_a_renamed_label_keeps_its_answers_and_their_probabilities(learner, with_memory, monkeypatch):
    if not with_memory:
        monkeypatch.setattr("askfirst.answering.answerer.with_memory", lambda _, answers, depth: answers)
        monkeypatch.setattr("askfirst.answering.answerer.settled_by_memory", lambda _, inputs: [False] * len(inputs))
    before = list(learner.ask_many(BLUE, task="lights", top=3))
    name = "wait for a very long time before anything else is done"
    learner.rename("zq", name, label=True)
    assert learner.history.stages[-1].scores["lights"] == 100
    for then, now in zip(before, learner.ask_many(BLUE, task="lights", top=3), strict=True):
        assert (now.answer, now.top[0].answer) == (name, name)
        assert now.top[0].confidence == pytest.approx(then.top[0].confidence, abs=0.01)
    learner.undo()
    assert learner.ask(BLUE[0], task="lights") == "zq"


def test_labels_merge_from_the_command_line_and_the_old_name_is_not_reused(path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["askfirst", "rename", str(path), "zq", "stop", "--label"])
    with pytest.raises(SystemExit, match=r"^0$"):
        main()
    learner = Learner.open(path, precision="fp32")
    assert set(learner.history.task("lights").labels) == {"stop", "go"}
    assert {found.answer for found in learner.ask_many(BLUE, task="lights")} == {"stop"}
    assert {sample.example.answer for sample in learner.replay(30, task="lights")} == {"stop", "go"}
    for new, message in (("zq", "once another label's name"), ("stop", "one label")):
        with pytest.raises(InputError, match=message):
            learner.rename("go", new, label=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda one: one.forget(), "Give --label or --task"),
        (lambda one: one.forget(label="stpo"), "Did you mean 'stop'"),
        (lambda one: one.forget(label="stop", task="animals"), "animals has no label"),
        (lambda one: one.rename("lights", "animals"), "that name is taken"),
        (lambda one: one.rename("stop", "halt"), "is a label, not a task"),
        (lambda one: one.rename("stpo", "halt", label=True), "Did you mean 'stop'"),
        (lambda one: one.rename("stop", "halt", label=True, task="animals"), "animals has no label"),
        (lambda one: one.rename("stop", " ", label=True), "stray spaces"),
        (lambda one: one.rename("lights", "lamps", task="lights"), "Add --label"),
        (lambda one: one.rebase(one._folder.path / "inner"), "inside it"),
        (lambda one: one.rebase(one._folder.path.parent), "is not an askfirst model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_change_that_cannot_be_made_leaves_the_folder_alone(learner, path, change, message):
    before = files_of(path)
    with pytest.raises(InputError, match=message):
        change(learner)
    assert files_of(path) == before


def test_rebase_moves_every_task_to_another_tokenizer_and_format(path, tmp_path, monkeypatch, capsys):
    base, before = tiny.save_sentencepiece_base(tmp_path / "other"), files_of(path)
    options = ["--base", base, "--format", "chat", "--keep-base", 0, "--epochs", 14, "--precision", "fp32", "--json"]
    monkeypatch.setattr(sys, "argv", ["askfirst", "rebase", *map(str, [path, tmp_path / "new", *options])])
    with pytest.raises(SystemExit, match=r"^0$"):
        main()
    printed = capsys.readouterr()
    assert "Agreement" in printed.err and "retention" not in printed.err
    found = json.loads(printed.out)
    assert min(found["agreement"].values()) > 80 and found["scores"] == {"lights": 100, "animals": None}
    assert files_of(path) == before and not list((tmp_path / "new").rglob("unfinished"))

    old, new = Learner.open(path).history, (moved := Learner.open(tmp_path / "new", precision="fp32")).history
    assert new.stages[:-1] == old.stages and new.settings.base == base
    assert [(task.labels, task.examples) for task in new.tasks] == [(task.labels, task.examples) for task in old.tasks]
    assert moved.evaluate(tiny.animals(96)).scores["animals"] > 80
    assert next(moved.ask_many(BLUE, task="lights")).familiarity is not None
    assert set(moved.learn(tiny.colours(8), epochs=1).stages[0].retention) == {"lights", "animals"}


def test_rebase_resumes_to_the_same_weights_and_leaves_nothing_if_it_is_refused(learner, path, tmp_path):
    def interrupt(event):
        if isinstance(event, Progress) and event.activity.startswith("learning") and event.done == 3:
            raise KeyboardInterrupt

    quick = {"epochs": 1, "limit": 40, "min_retention": 0}
    with pytest.raises(RetentionError, match="below --min-retention 90, so none is made"):
        learner.rebase(tmp_path / "refused", **quick | {"min_retention": 90})
    assert not (tmp_path / "refused").exists()
    with pytest.raises(KeyboardInterrupt):
        Learner.open(path, precision="fp32", listener=interrupt).rebase(tmp_path / "cut", **quick)
    assert list((tmp_path / "cut").rglob("generated/unfinished/*/*.json"))
    Learner.open(path, precision="fp32").rebase(tmp_path / "cut", **quick)
    learner.rebase(tmp_path / "whole", **quick)
    cut, whole = (ModelFolder(tmp_path / name).versions[-1].checksums for name in ("cut", "whole"))
    assert cut["model.safetensors"] == whole["model.safetensors"]
    with pytest.raises(InputError, match="already holds a model"):
        learner.rebase(tmp_path / "whole")


def test_a_poor_move_is_refused_by_default_and_can_be_accepted_without_training_again(path, tmp_path):
    events = []
    learner = Learner.open(path, precision="fp32", listener=events.append)
    with pytest.raises(RetentionError, match=r"would keep animals at [\d.]+, below --min-retention 50"):
        learner.rebase(tmp_path / "new", epochs=1, lr=1e-6)
    events.clear()
    assert learner.rebase(tmp_path / "new", epochs=1, lr=1e-6, min_retention=0).history.stages
    assert not [event for event in events if isinstance(event, Progress) and event.activity.startswith("learning")]


def test_a_rebases_limit_and_epochs_do_not_bind_later_learning(learner, tmp_path):
    learner.learn(tiny.colours(8), limit=50, epochs=1, lr=1e-6)
    capped, free = (
        learner.rebase(tmp_path / str(n), epochs=1, min_retention=0, **given)
        for n, given in enumerate([{"limit": 20}, {}])
    )
    assert capped.history.stages[-1].examples <= 3 * 20 and free.history.stages[-1].examples > 3 * 50
    assert (capped.history.settings.limit, capped.history.settings.epochs) == (50, None)


def test_a_task_that_the_model_cannot_write_stops_a_rebase_at_once(learner, tmp_path):
    learner.learn(tiny.colours(8), method="finetune", epochs=1, lr=1e-6, probes=False)
    with pytest.raises(InputError, match="cannot write examples of colours"):
        learner.rebase(tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_a_changed_model_can_be_shown_and_reported(learner, path, tmp_path, monkeypatch, capsys):
    learner.forget(task="lights")
    learner.learn(tiny.colours(8), epochs=1, min_retention=0)
    commands = [["rename", path, "colours", "hues"], ["info", path], ["report", path, "--out", tmp_path / "r.html"]]
    for command in [*commands, ["forget", path, "--task", "hues"], ["undo", path], ["export", path, tmp_path / "out"]]:
        monkeypatch.setattr(sys, "argv", ["askfirst", *map(str, command)])
        with pytest.raises(SystemExit, match=r"^0$"):
            main()
    printed = capsys.readouterr()
    assert printed.out.count("Estimated retention") == 2
    assert "(forgotten)" in printed.out and "Undid (forget). The model is as it was after (rename)." in printed.err


def test_forget_says_which_task_lost_the_label(path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["askfirst", "forget", str(path), "--label", "zq"])
    with pytest.raises(SystemExit, match=r"^0$"):
        main()
    assert "Labels left in lights: 2." in (said := capsys.readouterr().err) and "left in animals" not in said


def test_a_rebased_model_is_reported_with_its_own_scores(learner, tmp_path):
    moved = learner.rebase(tmp_path / "moved", epochs=1, limit=20, lr=1e-6, min_retention=0)
    run, _ = run_of_model(tmp_path / "moved")
    assert run.stages[-1].weights_alone == moved.history.stages[-1].weights_alone != run.stages[-2].weights_alone
    assert "(rebase)" in write_report(tmp_path / "moved", None).page.read_text(encoding="utf-8")


def test_a_learner_in_int8_cannot_rebase(path, tmp_path):
    with pytest.raises(InputError, match="int8 is only for answering"):
        Learner.open(path, precision="int8").rebase(tmp_path / "moved")


def test_a_label_can_take_the_name_of_a_forgotten_one(learner):
    learner.forget(label="zq")
    learner.learn(tiny.colours(8), rename={"go": "zq"}, epochs=1, lr=1e-6)
    assert learner.ask("big old wet new green", task="lights") == "zq"


def test_test_examples_from_memory_outlast_a_rename_and_its_undoing(learner):
    score = learner.learn(tiny.colours(8), epochs=1, lr=1e-6).scores["colours"]
    learner.rename("colours", "hues")
    assert learner.evaluate().scores["hues"] == score is not None
    learner.undo()
    assert learner.evaluate().scores["colours"] == score


def test_a_purged_task_is_not_spelt_where_it_was_watched(learner, path):
    learner.learn(tiny.colours(8), watch=[tiny.animals()], epochs=1, lr=1e-6)
    learner.forget(task="animals", purge=True)
    assert "history.json" not in {file.name for file in spelt_in(path, "animals")}


def test_a_label_is_forgotten_in_a_task_that_mixes_questions_and_in_no_unrelated_one(taught, tmp_path):
    signals = tiny.signals(96, labels=LABELS).train
    mixed = Task("mixed", (*signals, *(replace(one, question="Which colour?") for one in signals)))
    free = Task("free", [replace(one, question=one.context, context="") for one in tiny.animals(8).train])
    learner = Learner.create(tmp_path, base=taught.with_name("base"), method="aqf-rq-plus", **LEARNS)
    learner.learn(mixed, epochs=10)
    learner.learn(free, epochs=1, lr=1e-6)
    assert learner.ask(BLUE[0], question="Which signal?") == "zq"
    learner.forget(label="zq")
    for named in ({}, {"task": "mixed"}):
        assert learner.ask(BLUE[0], question="Which signal?", **named) in {"stop", "go"}
    assert not learner.history.task("free").has_forgotten("zq")


def test_a_model_with_a_share_of_replay_and_no_epochs_writes_samples(learner):
    learner.learn(tiny.colours(8), epochs="auto", shortcuts=True, lr=1e-6)
    assert learner.replay(4, task="animals")


@pytest.mark.parametrize("spelling", ["Which signal?", "which signal"])
def test_a_file_s_columns_do_not_depend_on_its_first_question(path, tmp_path, monkeypatch, capsys, spelling):
    (tmp_path / "in.csv").write_text(f"question,context\nWhich animal?,big cat\n{spelling},big red\n")
    monkeypatch.setattr(sys, "argv", ["askfirst", "ask", str(path), "--input", str(tmp_path / "in.csv"), "--json"])
    with pytest.raises(SystemExit, match=r"^0$"):
        main()
    free, labelled = map(json.loads, capsys.readouterr().out.splitlines())
    assert free["familiarity"] is None and 0 <= labelled["familiarity"] <= 1


def test_a_report_ends_with_today_s_scores_after_the_harmful_task_is_forgotten(learner, path):
    learner.learn(tiny.colours(), method="finetune")
    learner.forget(task="colours")
    run, _ = run_of_model(path)
    assert run.stages[-1].scores == learner.evaluate().scores != run.stages[1].scores
    assert "(forgotten)" in write_report(path, None).page.read_text(encoding="utf-8")


def test_a_row_that_cannot_be_asked_is_named_before_the_model_loads(path, tmp_path, monkeypatch, capsys):
    (tmp_path / "in.csv").write_text("question,context\nWhich animal?,big cat\n,big red\n")
    monkeypatch.setattr(sys, "argv", ["askfirst", "ask", str(path), "--input", str(tmp_path / "in.csv")])
    monkeypatch.delattr(Learner, "open")
    with pytest.raises(SystemExit, match=r"^2$"):
        main()
    assert "Input 2 of" in capsys.readouterr().err


def test_forgetting_a_task_changes_no_label_of_an_unrelated_one(learner):
    learner.forget(task="animals")
    [task] = learner.history.tasks
    assert task.has_forgotten_question("Which animal?") and not task.changed_labels


def test_a_label_s_much_longer_new_name_is_given_whole(learner):
    name = "jbcdfhklmqvxyz"
    [stage] = learner.learn(tiny.colours(96), rename={"zq": name}).stages
    assert stage.scores_of_weights["lights"] == 100


def test_a_name_that_another_label_once_had_is_pointed_out(learner):
    renamed = change_labels(learner.history.tasks, [], {"stop": "hot"}, [])
    [warning] = reused_names(renamed, {"go": "stop"})
    assert "'stop' once meant 'hot'" in warning and not list(reused_names(renamed, {"hot": "stop"}))


def test_a_question_that_lacks_its_mark_is_asked_as_it_was_taught(learner):
    exact, loose = (list(learner.ask_many(BLUE, question=one)) for one in ("Which signal?", "which  signal"))
    assert loose == exact and exact[0].familiarity is not None


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"question": "Which signals?"}, r"No task asks .* Ask 'Which signal\?' or 'Which animal\?'"),
        ({"question": "Which animal?", "task": "lights"}, r"lights asks 'Which signal\?'"),
    ],
)
def test_a_question_that_was_not_taught_is_refused_but_can_be_scored(learner, asked, message):
    with pytest.raises(InputError, match=message):
        learner.ask(BLUE[0], **asked)
    assert learner.evaluate(tiny.colours()).scores["colours"] is not None


def test_a_model_that_was_taught_open_questions_takes_any_but_a_forgotten_one(learner):
    free = Task("free", [replace(one, question=one.context, context="") for one in tiny.animals(8).train])
    learner.learn(free, epochs=1, lr=1e-6, probes=False)
    assert learner.ask(BLUE[0], question="Which hen?")
    learner.forget(task="lights")
    for spelling in ("Which signal?", "which  signal", "WHICH SIGNAL!"):
        with pytest.raises(InputError, match="was forgotten"):
            learner.ask(BLUE[0], question=spelling)


@pytest.mark.parametrize(
    ("options", "remedy"), [({"rename": "zq=wait"}, "Give a dictionary"), ({"question": "Why?"}, "load_task")]
)
def test_the_command_line_s_forms_are_refused_with_python_s(learner, options, remedy):
    with pytest.raises(InputError, match=remedy):
        learner.learn("rows.csv", **options)
