"""The lifelong loop through the Python API, on a tiny model that really learns."""

import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import version
from itertools import count
from types import SimpleNamespace
from unittest.mock import patch

import pandas
import pytest
import torch
from safetensors.torch import load_file
from transformers import pipeline

import askfirst
from askfirst import Example, InputError, Learner, RetentionError, Task, load_task
from askfirst.events import Note
from askfirst.extend import OnlineEWC
from askfirst.lm.language_model import LanguageModel
from askfirst.lm.layout import Layout
from askfirst.methods.recipes import RECIPES
from askfirst.records.known_tasks import load_for
from askfirst.store.folder import ModelFolder
from askfirst.store.weights import load_weights
from tests import tiny

LEARNS = {"epochs": 20, "lr": 5e-3, "batch_size": 16, "gamma": 0.5, "top_k": 8, "precision": "fp32"}
QUICK = {"epochs": 1, "precision": "fp32", "probes": False}


def notes_of(events):
    return " ".join(event.text for event in events if isinstance(event, Note))


def weights_of(path):
    return load_file(ModelFolder(path).files() / "model.safetensors")


def logits_of(path):
    history = ModelFolder(path).history()
    model = load_weights(ModelFolder(path).files(), history.settings, tiny.runtime(), history.tasks)
    tokens = model.layout.sequence(model.begin("task0"), model.encode(tiny.colours().test)[0])
    return model.backbone.release()(torch.tensor([tokens])).logits.detach()


def snapshot(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """Wider random weights than usual, from which a tiny model learns in few steps."""
    return tiny.save_base(tmp_path_factory.mktemp("base"), spread=0.1)


@pytest.fixture(scope="module")
def march(base, tmp_path_factory):
    """A model that knows `signals`, and the test file that it is scored on."""
    folder, task = tmp_path_factory.mktemp("march"), tiny.signals(96)
    train, test = tiny.write_csv(folder / "signals.csv", task.train), tiny.write_csv(folder / "test.csv", task.test)
    result = Learner.create(folder / "model", base=base, method="aqf-rq-plus", **LEARNS).learn(
        load_task(train, test=test)
    )
    assert result.scores == {"signals": 100}
    (folder / "signals.csv").unlink()
    return folder / "model"


@pytest.fixture
def events():
    return []


@pytest.fixture
def path(march, tmp_path):
    return shutil.copytree(march, tmp_path / "model")


@pytest.fixture
def learner(path, events):
    return Learner.open(path, precision="fp32", listener=events.append)


def test_replay_remembers_without_the_old_data(learner):
    result = learner.learn(tiny.animals(96), method="aqf-rq")
    [stage] = result.stages
    assert min(result.scores.values()) > 90
    assert (stage.replay["signals"].asked, stage.replay["signals"].kept) == (48, 48)
    assert stage.replay["signals"].corresponding >= 0.9 * stage.replay["signals"].first_round > 0
    assert stage.retention["signals"].estimate > 80
    assert {sample.example.question for sample in learner.replay(8, task="animals")} == {"Which animal?"}


def test_plain_fine_tuning_forgets_and_the_guard_sees_it(learner, events):
    [stage] = learner.learn(tiny.animals(96), method="finetune").stages
    assert stage.scores_of_weights["signals"] < 20
    assert stage.retention["signals"].estimate < 20
    assert sorted(stage.retention["signals"].dead_labels) == ["go", "stop", "wait"]
    assert "is given these labels any more" in notes_of(events)


def test_the_guard_refuses_a_version_and_nothing_changes(learner, path):
    before = snapshot(path)
    with pytest.raises(RetentionError, match="signals at"):
        learner.learn(tiny.animals(96), method="finetune", min_retention=80)
    assert {file: held for file, held in snapshot(path).items() if "unfinished" not in file.parts} == before
    assert learner.ask("big old wet new red", question="Which signal?") == "stop"


def test_a_dead_label_is_named_while_the_average_holds(learner):
    lopsided = tiny.signals(96, seed=1, labels={"red": "stop", "green": "go", "blue": "go"})
    [stage] = learner.learn(lopsided, gamma=0, min_retention=40, epochs=10).stages
    assert stage.retention["signals"].dead_labels == ["wait"]


def test_a_model_taught_only_to_answer_gets_probes_and_keeps_its_weights(base, tmp_path):
    for name, probes in (("with", True), ("without", False)):
        Learner.create(tmp_path / name, base=base, method="finetune", probes=probes, **LEARNS).learn(tiny.signals(96))
    torch.testing.assert_close(weights_of(tmp_path / "with"), weights_of(tmp_path / "without"), atol=0, rtol=0)
    assert ModelFolder(tmp_path / "with").probes()["signals"]


def test_probes_cover_each_label_and_copy_no_training_input(path):
    probes = ModelFolder(path).probes()["signals"]
    assert {probe.answer for probe in probes} == {"stop", "go", "wait"}
    assert not {probe.context for probe in probes} & {example.context for example in tiny.signals(96).train}


def test_more_data_extends_a_task_under_new_label_names(learner, events):
    june = tiny.signals(48, seed=1, labels={"red": "halt", "green": "go", "cat": "goes"})
    [stage] = learner.learn(june, rename={"stop": "halt"}, retire=["wait"]).stages
    [task] = learner.history.tasks
    assert (task.examples, set(task.labels)) == (144, {"halt", "go", "goes"})
    assert stage.replay["signals"].kept > 0
    assert "new labels: goes" in notes_of(events)
    assert stage.scores["signals"] > 90
    assert stage.retention["signals"].estimate > 80
    assert learner.ask("big old wet new red", task="signals") == "halt"
    assert learner.ask("big old wet new blue") == learner.ask("big old wet new blue", task="signals") != "wait"
    answers = [sample.example.answer for sample in learner.replay(30)]
    assert len(answers) == 30 and {"go", "goes"} <= set(answers) <= {"halt", "go", "goes"}


def test_notes_on_look_alike_labels_and_on_a_shared_question(learner, events):
    learner.learn(tiny.signals(24, seed=1, labels={"red": "stops", "green": "go"}), epochs=1)
    assert "'stops' looks like the old label 'stop'" in notes_of(events)
    learner.learn(replace(tiny.signals(24, seed=2), name="lights"), epochs=1)
    assert "lights asks the same question as signals" in notes_of(events)


def test_the_same_data_is_learned_again_only_on_request(learner, events):
    assert learner.learn(tiny.signals(96)).stages == []
    assert "--again" in notes_of(events)
    before = learner.history.task("signals")
    assert len(learner.learn(tiny.signals(96), again=True, epochs=1).stages) == 1
    assert (learner.history.task("signals").examples, learner.history.task("signals").labels) == (96, before.labels)


def test_data_that_is_repeated_in_one_call_is_counted_and_kept_once(base, tmp_path):
    learner = Learner.create(tmp_path, base=base, method="lamol-real", **QUICK)
    learner.learn(tiny.signals(12), tiny.signals(12), tiny.signals(6, seed=1), again=True)
    assert learner.history.task("signals").examples == len(ModelFolder(tmp_path).real_data()["signals"]) == 18


def test_undo_forgets_the_test_examples_of_its_own_stage_alone(base, tmp_path):
    learner = Learner.create(tmp_path, base=base, method="aqf-rq-plus", **QUICK)
    learner.learn(tiny.colours(8), tiny.colours(8, seed=1))
    assert len(learner.evaluate().predictions["colours"]) == 24
    learner.undo()
    assert len(learner.evaluate().predictions["colours"]) == 12


def test_a_task_with_labels_always_answers_with_one(learner):
    learner.learn(tiny.animals(96), method="finetune", probes=False)
    for how in ({"question": "Which signal?"}, {"task": "signals"}):
        [held] = learner.ask_many(["big cat"], **how)
        assert held.weights_alone not in tiny.SIGNALS.values()
        assert held.answer in tiny.SIGNALS.values() and 0 < held.confidence < 0.5


def test_a_model_s_only_task_keeps_to_its_labels_however_it_is_asked(base, tmp_path):
    learner = Learner.create(tmp_path, base=base, method="finetune", lr=1e-9, **QUICK)
    learner.learn(tiny.signals())
    texts = [example.context for example in tiny.signals().test]
    assert learner.evaluate().weights_alone == {"signals": 0}
    for inputs in (texts, [("Which signal?", text) for text in texts]):
        assert {found.answer for found in learner.ask_many(inputs)} <= set(tiny.SIGNALS.values())


def test_a_task_whose_test_file_is_gone_scores_none(base, tmp_path):
    learner = Learner.create(tmp_path / "model", base=base, method="aqf-rq-plus", **QUICK)
    learner.learn(tiny.write_csv(tmp_path / "colours.csv", tiny.colours().train))
    (tmp_path / "colours.csv").unlink()
    result = learner.learn(tiny.animals(), watch=[tiny.signals()])
    assert result.scores["colours"] is None
    assert result.mean == result.scores["animals"]
    assert list(result.stages[0].watched) == ["signals"]


def test_one_call_equals_two_and_the_seed_decides(base, tmp_path):
    settings = {"base": base, "encoder": tiny.save_encoder(tmp_path / "encoder"), **LEARNS, "epochs": 8, "dropout": 0.1}
    first = Learner.create(tmp_path / "one", **settings).learn(tiny.signals(), tiny.animals())
    assert first.stages[1].replay["signals"].kept
    Learner.create(tmp_path / "two", **settings).learn(tiny.signals())
    Learner.open(tmp_path / "two", precision="fp32").learn(tiny.animals())
    torch.testing.assert_close(weights_of(tmp_path / "one"), weights_of(tmp_path / "two"), atol=0, rtol=0)
    texts = [example.context for example in tiny.signals().test]
    one, two = (list(Learner.open(tmp_path / name).ask_many(texts, task="signals", top=3)) for name in ("one", "two"))
    assert one == two and one[0].familiarity is not None
    other = Learner.create(tmp_path / "other", **settings, seed=1).learn(tiny.signals())
    assert other.stages[0].loss != first.stages[0].loss


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "lamol", "begin": "gen"},
        {"method": "lamol", "format": "bqca", "objective": "paper"},
        {"method": "lamol-real"},
        {"method": "l2kd"},
        {"method": "l2kd", "format": "bqca", "begin": "gen"},
        {"method": "aqf-rq", "format": "chat"},
        {"method": "multitask"},
    ],
    ids=lambda settings: "-".join(settings.values()),
)
def test_every_method_with_replay_keeps_the_first_task(tmp_path, settings):
    base = tiny.save_base(tmp_path / "base", chat=True, spread=0.1)
    # So small a model needs more weight on writing than a pretrained one.
    writing = {} if settings["method"] == "multitask" else {"lm_weight": 1.0}
    learner = Learner.create(tmp_path / "model", base=base, probes=False, **LEARNS, **settings, **writing)
    assert min(learner.learn(tiny.signals(64), tiny.animals(64)).scores.values()) > 60
    assert bool(ModelFolder(tmp_path / "model").real_data()) == (settings["method"] == "lamol-real")


def test_ewc_holds_the_weights_nearer_than_fine_tuning(base, tmp_path, monkeypatch):
    monkeypatch.setitem(RECIPES, "ewc", RECIPES["ewc"].replacing("ewc", OnlineEWC(strength=1e5)))
    moved = {}
    for method in ("finetune", "ewc"):
        Learner.create(tmp_path / method, base=base, method=method, lr=1e-3, **QUICK).learn(tiny.colours())
        before = weights_of(tmp_path / method)
        Learner.open(tmp_path / method, precision="fp32").learn(tiny.animals(), epochs=5)
        moved[method] = sum(
            (weight - before[name]).square().sum() for name, weight in weights_of(tmp_path / method).items()
        )
    assert moved["ewc"] < 0.7 * moved["finetune"]


@pytest.mark.parametrize("lora", [0, 2])
def test_a_seventeenth_task_gets_a_new_block_of_tokens(base, tmp_path, lora):
    tasks = [replace(tiny.colours(2, seed), name=f"task{seed}", test=()) for seed in range(17)]
    learner = Learner.create(
        tmp_path / "model", base=base, method="finetune", lora=lora, keep_versions=1, lr=0.01, **QUICK
    )
    learner.learn(*tasks[:16])
    before = logits_of(tmp_path / "model")
    learner.learn(tasks[16], lr=1e-12)
    after = logits_of(tmp_path / "model")
    assert after.shape[-1] == before.shape[-1] + 16
    torch.testing.assert_close(after[..., : before.shape[-1]], before, atol=1e-5, rtol=0)
    assert learner.history.tasks[16].slot == 16


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        # The shortcuts triple the rate.
        ("gpt2", {"lr": 0.005}),
        ("gpt2", {"method": "lamol", "objective": "paper"}),
        ("gpt2", {"lora": 4}),
        ("llama", {"lora": 4, "gradient_checkpointing": True}),
        ("llama", {"format": "chat", "keep_base": 0}),
        ("bloom", {}),
    ],
    ids=str,
)
def test_an_export_gives_the_same_answers_without_askfirst(tmp_path, architecture, settings, events):
    base, task = tiny.save_base(tmp_path / "base", architecture, "format" in settings, spread=0.1), tiny.colours()
    options = LEARNS | {"epochs": 12, "lr": 0.01, "probes": False} | settings
    learner = Learner.create(tmp_path / "model", base=base, listener=events.append, **options)
    learner.learn(task)
    assert ("padded batches" in notes_of(events)) == (architecture in tiny.PADDED)
    answers = [found.weights_alone for found in learner.ask_many((one.context for one in task.test), task="colours")]
    assert len(set(answers) & set(tiny.COLOURS)) > 1

    Learner.open(tmp_path / "model", precision="fp32").export(tmp_path / "plain")
    served = pipeline("text-generation", str(tmp_path / "plain"), device="cpu")
    chats = [[{"role": "system", "content": e.question}, {"role": "user", "content": e.context}] for e in task.test]
    assert [served(chat)[0]["generated_text"][-1]["content"].strip() for chat in chats] == answers
    card = (tmp_path / "plain" / "README.md").read_text()
    assert "Which colour?" in card and '"score_covers": "12 rows"' in card


def test_lora_versions_are_small_can_be_undone_and_notice_a_changed_base(tmp_path):
    base = tiny.save_base(tmp_path / "base")
    learner = Learner.create(tmp_path / "model", base=base, method="aqf-rq-plus", lora=2, lr=0.01, **QUICK)
    learner.learn(tiny.colours())
    before = list(learner.ask_many(["big red"], task="colours"))
    stored = sum(file.stat().st_size for file in ModelFolder(tmp_path / "model").files().glob("*.safetensors"))
    assert stored < (tmp_path / "base" / "model.safetensors").stat().st_size / 5
    learner.learn(tiny.animals())
    assert list(learner.ask_many(["big red"], task="colours")) != before
    learner.undo()
    assert list(learner.ask_many(["big red"], task="colours")) == before
    tiny.save_base(tmp_path / "base", seed=1)
    with pytest.raises(InputError, match="has changed"):
        Learner.open(tmp_path / "model").ask("red", task="colours")
    shutil.rmtree(base)
    with pytest.raises(InputError, match="is gone"):
        Learner.open(tmp_path / "model").ask("red", task="colours")


def test_no_account_number_reaches_the_folder_without_probes(base, tmp_path):
    numbers = [f"GB{7919 * (number + 100) ** 2}" for number in range(4)]
    examples = tuple(Example("Which account?", f"pay {number}", (number,)) for number in numbers * 16)

    def search(event=None):
        return [n for content in snapshot(tmp_path / "model").values() for n in numbers if n.encode() in content]

    found = []
    learner = Learner.create(
        tmp_path / "model",
        base=base,
        probes=False,
        **LEARNS | tiny.FROM_NOTHING,
        listener=lambda e: getattr(e, "done", 1) % 20 == 1 and found.extend(search()),
    )
    result = learner.learn(Task("accounts", examples, examples[:4]), tiny.animals())
    assert result.stages[0].copied["accounts"] > 20, "the model must recite for this test to mean anything"
    assert found + search() == []
    assert not (tmp_path / "model" / "generated").exists()


def test_turning_probes_off_deletes_those_of_every_version(learner, path):
    learner.learn(tiny.animals(), epochs=1)
    assert sorted(file.name[:11] for file in (path / "generated").iterdir()) == ["probes-0001", "probes-0002"]
    learner.learn(tiny.colours(), probes=False)
    assert not (path / "generated").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": 1.5}, "gamma cannot be 1.5"),
        ({"gamma": float("nan")}, "gamma cannot be"),
        ({"epoch": 2}, "Did you mean 'epochs'"),
        ({"method": "lamool"}, "Did you mean 'lamol'"),
        ({"method": "multitask"}, "into a new model"),
        ({"objective": "paper"}, "cannot become 'paper'"),
        ({"base": "openai-community/gpt2"}, "cannot become"),
        ({"lora": True}, "cannot become 16"),
        ({"rename": {"stpo": "halt"}}, "Did you mean 'stop'"),
        ({"min_retention": 50, "probes": False}, "needs probes"),
        ({"min_retention": 0.8}, "give 80"),
        ({"lr": 1e30}, "lower --lr"),
    ],
    ids=str,
)
def test_bad_input_leaves_the_folder_as_it_was(learner, path, options, message):
    before = snapshot(path)
    with pytest.raises(InputError, match=message):
        learner.learn(tiny.animals(), **options)
    assert snapshot(path) == before
    assert learner.ask("big old wet new red", question="Which signal?") == "stop"


def test_a_fault_in_a_later_task_is_found_before_the_first_is_learned(learner):
    with pytest.raises(InputError, match="does not fit"):
        learner.learn(tiny.animals(), Task("essay", (Example("Why?", "x", ("word " * 200,)),)))
    assert len(learner.history.stages) == 1


def test_a_long_context_is_cut_and_counted(learner, events):
    [stage] = learner.learn(Task("long", (Example("Why?", "red " * 300, ("go",)),)), epochs=1, probes=False).stages
    assert stage.truncated == 1
    assert "context is cut to fit 128 tokens: 1." in notes_of(events)
    assert learner.ask("red " * 300, task="signals") in tiny.SIGNALS.values()
    assert "read only a part of them" in notes_of(events)


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        (Task("signals", [Example("Which signal?", "red", "GB12345678")] * 2), {}, "do not look like labels"),
        (Task("signals", (Example("Which sign?", "red", ("stop",)),) * 2), {}, "Use the same --question"),
        (tiny.signals(96), {"rename": {"stop": "halt"}}, "already learned"),
        (tiny.animals(), {"watch": [Task("blind", tiny.colours().train)]}, "no test examples"),
    ],
    ids=["identifiers as labels", "a reworded question", "a rename with nothing to learn", "nothing to watch"],
)
def test_what_would_spoil_the_model_in_silence_is_refused(learner, path, task, options, message):
    before = snapshot(path)
    with pytest.raises(InputError, match=message):
        learner.learn(task, **options)
    assert snapshot(path) == before


def test_no_probes_acts_even_when_there_is_nothing_to_learn(learner, path, events):
    learner.learn(tiny.signals(96), probes=False)
    assert not (path / "generated").exists()
    assert "give these again" in events[-1].text


def test_a_tilde_means_the_home_folder(base, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    shutil.copytree(base, tmp_path / "base")
    Learner.create("~/model", base="~/base")
    assert ModelFolder.is_at(tmp_path / "model")
    assert Learner.open("~/model").history.settings.base == str(tmp_path / "base")


def test_extending_a_task_adds_probes_only_for_unwatched_labels(learner, path):
    before = ModelFolder(path).probes()["signals"]
    learner.learn(tiny.signals(48, 1, tiny.SIGNALS | {"cat": "hen"}))
    after = ModelFolder(path).probes()["signals"]
    assert after[: len(before)] == before
    assert {probe.answer for probe in after[len(before) :]} == {"hen"}


def test_a_limit_is_announced_and_does_not_block_the_full_run(base, tmp_path, events):
    learner = Learner.create(tmp_path / "model", base=base, method="aqf-rq-plus", listener=events.append, **QUICK)
    learner.learn(tiny.colours(), limit=8)
    assert "training on 8 of 48" in notes_of(events)
    assert learner.learn(tiny.colours(), limit=None).stages[0].examples == 48


def test_a_task_gains_labels_once_it_has_enough_rows_and_says_when_scored_in_part(base, tmp_path, events):
    learner = Learner.create(tmp_path / "model", base=base, method="aqf-rq-plus", listener=events.append, **QUICK)
    learner.learn(tiny.write_csv(tmp_path / "signals.csv", tiny.signals(3).train))
    assert not learner.history.tasks[0].labels
    rows = [f"{example.context},{example.answer}" for example in tiny.signals(seed=1).train]
    (tmp_path / "signals.csv").write_text("\n".join(["text,label", *rows]))
    learner.learn(tmp_path / "signals.csv")
    assert set(learner.history.tasks[0].labels) == {"stop", "go", "wait"}
    assert "only on the part" in notes_of(events)


def test_a_spot_check_is_scored_by_the_learned_tasks_metric(learner):
    rows = [{"text": "big old wet new red", "label": "stop now"}, {"text": "big old wet new green", "label": "go"}]
    check = load_task(rows, name="check", question="Which signal?", hold_out=False)
    assert check.metric == "nf1"
    result = learner.evaluate(check)
    assert (result.scores, list(result.label_reports["check"].recall)) == ({"check": 50}, ["(unknown)", "go"])


def test_a_task_with_long_answers_does_not_cut_anothers_contexts(learner, events):
    learner.learn(Task("essay", (Example("Why?", "x", ("big " * 100,)),) * 2), epochs=1, probes=False)
    learner.ask("big " * 90, task="signals")
    assert "so long" not in notes_of(events)


@pytest.mark.parametrize("given", [{"id": "1", "text": "red"}, 7, (None, "red"), ("a", "b", "c")])
def test_an_input_that_is_no_text_is_refused(learner, given):
    with pytest.raises(InputError, match="Cannot ask about"):
        list(learner.ask_many([given], task="signals"))
    with pytest.raises(InputError, match="takes one text"):
        learner.ask(given, task="signals")


def test_a_data_frame_is_asked_row_by_row_and_one_question_needs_no_naming(learner):
    frame = pandas.DataFrame({"text": ["big old wet new red", "big old wet new green"], "id": [1, 2]})
    assert [found.answer for found in learner.ask_many(frame)] == ["stop", "go"]
    with pytest.raises(InputError, match="No task asks 'Why"):
        next(learner.ask_many(frame.assign(question="Why?")))
    with pytest.raises(InputError, match="a dictionary"):
        next(learner.ask_many({"text": ["red"]}))


def test_a_path_means_what_it_did_when_it_was_given(learner, path, tmp_path, monkeypatch):
    learner.learn(tiny.animals(8), epochs=1)
    other = shutil.copytree(path, tmp_path / "elsewhere" / "model")
    monkeypatch.chdir(tmp_path)
    here = Learner.open("model")
    monkeypatch.chdir(other.parent)
    here.undo()
    assert [len(ModelFolder(one).history().stages) for one in (path, other)] == [1, 2]


def test_a_confusion_names_another_task_s_label(learner):
    pets = replace(tiny.signals(48, 1, {"red": "purr", "green": "bark", "blue": "cluck"}), name="pets")
    [stage] = learner.learn(pets, method="finetune", probes=False).stages
    assert ("stop", "purr", 4) in stage.label_reports["signals"].confusions


def test_threads_that_share_a_learner_get_the_answers_of_one(learner):
    texts = [
        [example.context for example in tiny.signals(40, seed).train[:size]] for seed, size in enumerate(range(5, 37))
    ]
    expected = [list(learner.ask_many(some)) for some in texts]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda some: list(learner.ask_many(some)), texts)) == expected


def test_an_overlong_question_costs_its_own_row_alone(learner, events):
    free = [replace(one, question=one.context, context="") for one in tiny.animals(8).train]
    learner.learn(Task("free", free), epochs=1, lr=1e-9)
    usual, overlong = ("Which signal?", "big old wet new red"), ("big " * 200, "red")
    assert [found.answer for found in learner.ask_many([usual, overlong, usual])] == ["stop", None, "stop"]
    assert "Input 2 has no answer" in notes_of(events)
    with pytest.raises(InputError, match="does not fit"):
        learner.ask("red", question=overlong[0])


def test_a_score_says_what_it_covers(learner):
    more = tiny.signals(24, 1, {"red": "stop", "cat": "hen"})
    [stage] = learner.learn(replace(more, test=more.test[:1]), epochs=1, probes=False).stages
    assert str(stage.coverage["signals"]) == "13 rows, 3 of 4 labels"


def test_with_two_questions_one_must_be_named(learner):
    learner.learn(tiny.animals(8), epochs=1, probes=False)
    with pytest.raises(InputError, match="--task with one of: signals, animals"):
        learner.ask("red")


def test_a_model_folder_is_no_base(path, tmp_path):
    with pytest.raises(InputError, match="is an askfirst model"):
        Learner.create(tmp_path / "new", base=path)


@pytest.mark.parametrize("tasks", [["a.csv", "b.csv"], (Task("essay", (Example("Why?", "x", ("big",)),)),)])
def test_a_list_of_tasks_is_not_mistaken_for_rows(learner, tasks):
    for call in (learner.learn, learner.evaluate):
        with pytest.raises(InputError, match="its own argument"):
            call(tasks)


def test_a_learner_describes_itself_and_is_pickled_as_its_path(march):
    learner = Learner.open(march, listener=lambda event: None)
    answer, stored = learner.ask("big red"), pickle.dumps(learner)
    assert len(stored) < 1000 and pickle.loads(stored).ask("big red") == answer
    assert repr(learner) == f"<Learner {march}: aqf-rq-plus on {learner.history.settings.base}, tasks ['signals']>"
    assert askfirst.__version__ == version("askfirst")


def test_a_warm_call_tokenizes_once_and_scores_all_labels_together(march):
    learner, texts = Learner.open(march), [example.context for example in tiny.signals().test]
    alone = [next(learner.ask_many([text], top=3)).top for text in texts]

    def watched(kind, name):
        return patch.object(kind, name, autospec=True, side_effect=getattr(kind, name))

    with watched(Layout, "encode") as encode, watched(ModelFolder, "history") as history:
        learner.ask(texts[0])
    assert (encode.call_count, history.call_count) == (1, 0)
    with watched(LanguageModel, "log_probabilities") as scoring:
        together = [found.top for found in learner.ask_many(texts, top=3)]
    assert scoring.call_count == 1
    assert [dict(top) for top in together] == [pytest.approx(dict(top), abs=1e-2) for top in alone]


def test_int8_answers_and_does_not_learn(march):
    learner = Learner.open(march, precision="int8")
    assert learner.evaluate(tiny.signals(96)).scores == {"signals": 100}
    with pytest.raises(InputError, match="only for answering"):
        learner.learn(tiny.colours())


def test_a_long_training_says_how_long_it_will_take(base, tmp_path, events, monkeypatch):
    monkeypatch.setattr("askfirst.learning.forecast.time", SimpleNamespace(monotonic=count(step=30).__next__))
    learner = Learner.create(tmp_path, base=base, method="aqf-rq-plus", listener=events.append, **QUICK)
    learner.learn(tiny.colours(80))
    # A step takes ten seconds. Six of the ten are left, and then scoring and probes.
    assert notes_of(events).count("will take") == 1 and "about 0:01:10" in notes_of(events)


@pytest.mark.parametrize("from_files", [True, False])
def test_a_test_row_counts_once_and_not_after_it_is_trained_on(base, tmp_path, events, from_files):
    whole = tiny.signals(24)

    def month(name, train, test):
        if not from_files:
            return Task("signals", train, test)
        files = [tiny.write_csv(tmp_path / f"{name}{n}.csv", rows) for n, rows in enumerate((train, test))]
        return load_task(files[0], test=files[1], name="signals")

    learner = Learner.create(tmp_path / "model", base=base, method="finetune", listener=events.append, **QUICK)
    learner.learn(month("march", whole.train, whole.test[:8]))
    [stage] = learner.learn(month("april", whole.train + whole.test[:3], whole.test[6:])).stages
    assert "signals that this data trains on, now not scored: 3." in notes_of(events)
    later = Learner.open(tmp_path / "model") if from_files else learner
    assert stage.coverage["signals"].rows == later.evaluate().coverage["signals"].rows == 9
    later.undo()
    assert later.evaluate().coverage["signals"].rows == 8


def test_a_description_s_name_says_whose_question_its_data_asks(learner, tmp_path):
    known = learner.history.tasks[0]
    (tmp_path / "rows.csv").write_text("text,label\nbig red,stop\nold green,go\n")
    (tmp_path / "april.toml").write_text(f'train = "rows.csv"\nname = "{known.name}"')
    (tmp_path / f"{known.name}.toml").write_text('train = "rows.csv"\nname = "other"')
    assert load_for(learner.history, tmp_path / "april.toml").question == known.question
    with pytest.raises(InputError, match="has no question column"):
        load_for(learner.history, tmp_path / f"{known.name}.toml")


def test_examples_without_a_question_are_said_to_escape_replay(learner, events):
    learner.learn(Task("bare", [Example("", "big red", "stop")]), epochs=1)
    assert "bare that cannot be replayed, as they have no question: 1." in notes_of(events)
