import json
import os
import shutil
from dataclasses import replace
from unittest.mock import Mock

import pytest

from askfirst import InputError, Learner
from askfirst.events import Note, Progress
from askfirst.lm.engine.training import train
from askfirst.lm.language_model import LanguageModel
from askfirst.records.settings import Settings
from askfirst.research.experiments.cache import StageCache
from askfirst.research.experiments.estimate import estimate
from askfirst.research.experiments.rescore import rescore_runs
from askfirst.research.experiments.results import Predictions, find_runs, load
from askfirst.research.report.study import studies
from tests import tiny
from tests.research.experiments.lab import ORDER, SETTINGS, figures

AQF = {"method": "aqf-rq", "gamma": 0.2}


@pytest.mark.parametrize(
    "run",
    [
        AQF,
        {"method": "lamol-real", "objective": "paper", "dropout": "base"},
        {"method": "l2kd"},
        {"method": "multitask"},
        {"method": "ewc"},
        {"method": "lamol", "lora": 2},
    ],
    ids=lambda run: run["method"],
)
def test_a_run_that_goes_on_from_cached_weights_equals_learn(lab, run):
    guard = run is AQF
    lab.run(run, orders=[ORDER[:1]])
    (result,) = lab.run(run, guard=guard)
    assert lab.trained == ["colours+animals" if run["method"] == "multitask" else "animals"]

    learner = Learner.create(lab.path / "model", base=lab.base, precision="fp32", probes=guard, **SETTINGS | run)
    learned = learner.learn(*(lab.path / file for file in ORDER)).stages
    # An experiment scores a method without a memory by its weights alone.
    assert figures(result.stages) == figures(
        one.model_copy(update={"scores": one.scores_of_weights}) for one in learned
    )
    if guard:
        assert result.stages[1].replay["colours"].kept > 0
        assert result.stages[1].retention["colours"].probes > 0


def test_a_shared_first_stage_is_trained_once_and_gives_a_fresh_run_s_figures(lab):
    lamol = {"method": "lamol", "format": "bqca", "gamma": 0.5, "top_k": 2}
    runs = lab.run(AQF, lamol, {"method": "lamol-real", "format": "bqca"})
    assert lab.trained == ["colours", "animals", "animals", "animals"]
    assert [run.stages[0].settings.method for run in runs] == ["aqf-rq", "lamol", "lamol-real"]
    assert len({run.stages[1].loss for run in runs}) == 3

    (fresh,) = lab.run(lamol, cache=lab.path / "empty")
    assert lab.trained == ["colours", "animals"]
    assert figures(fresh.stages) == figures(runs[1].stages)


def test_a_key_changes_with_what_acts_and_only_from_the_stage_where_it_does(lab, monkeypatch):
    plain = lab.keys(AQF)

    def changed(change, **more):
        return [new != old for new, old in zip(lab.keys(AQF | change, **more), plain, strict=True)]

    for change in ({"gamma": 0.5}, {"rq_weight": 0.1}, {"top_k": 3}, {"top_up_rounds": 0}):
        assert changed(change) == [False, True], change
    for change in ({"lr": 0.1}, {"seed": 1}, {"begin": "gen"}, {"lm_weight": 1}, {"limit": 30}):
        assert changed(change) == [True, True], change
    assert changed({}, precision="bf16") == [True, True]
    assert changed({"keep_versions": 9, "rq_weight": 0.2, "test_limit": 3}, guard=True) == [False, False]
    assert lab.keys(AQF | {"rq_weight": 0}) == lab.keys(AQF | {"method": "lamol", "format": "bqca"})
    assert lab.keys({"method": "finetune", "begin": "gen", "gamma": 0.5}) == lab.keys({"method": "finetune"})

    assert changed({"base": str(shutil.copytree(lab.base, lab.path / "moved"))}) == [False, False]
    assert changed({"base": tiny.save_base(lab.path / "moved", seed=1)}) == [True, True]
    tiny.write_csv(lab.path / "animals.csv", tiny.animals(seed=1).train)
    assert changed({}) == [False, True]
    monkeypatch.setattr("askfirst.research.experiments.keys.NUMERICS", -1)
    assert changed({}) == [True, True]


class WithANewSetting(Settings):
    novelty: int = 0


def test_a_new_setting_changes_keys_only_once_it_leaves_its_default(lab):
    runner = lab.runner(AQF)
    plan = runner.runs[0].plan

    def keys(**given):
        stages = [replace(one, settings=WithANewSetting(**dict(one.settings), **given)) for one in plan.stages]
        return runner.shared.keys.of_stages(replace(plan, stages=stages))

    assert keys() == lab.keys(AQF)
    assert not set(keys(novelty=1)) & set(keys())


def test_a_run_under_an_earlier_release_s_name_is_rescored_and_saved_in_place(lab):
    [first] = lab.run({"method": "finetune"}, orders=[ORDER[:1]])
    for file in lab.out.glob("*.json"):
        file.rename(file.with_name(file.name.replace(first.name, "earlier")))
    (lab.out / "damaged.run.json").write_text("{")
    files = sorted(lab.out.iterdir())
    rescore_runs([cached.plan for cached in lab.runner().runs], lab.out, "nf1")
    [again] = lab.run()
    assert list(again.rescored) == ["nf1"] and sorted(lab.out.iterdir()) == files


def test_a_run_with_a_removed_setting_is_neither_replaced_nor_taken_for_a_plain_one(lab):
    [first] = lab.run({"method": "finetune"}, orders=[ORDER[:1]])
    file = (lab.out / f"{first.name}.run.json").rename(lab.out / "thinned.run.json")
    content = json.loads(file.read_text())
    content["stages"][0]["settings"]["softmax_floor"] = 0.003
    file.write_text(json.dumps(content))
    lab.run()
    [study] = studies(find_runs(lab.out))
    assert sorted("softmax_floor=0.003" in result.variant.other for result in study.results) == [False, True]


def test_damaged_weights_are_trained_again(lab):
    lab.run(AQF, orders=[ORDER[:1]])
    next(lab.cache.glob("stages/*/weights/model.safetensors")).write_bytes(b"half")
    (mended,) = lab.run(AQF)
    assert lab.trained == ["colours", "animals"]
    assert figures(mended.stages) == figures(lab.run(AQF, cache=lab.path / "empty")[0].stages)


def test_a_cached_run_loads_no_model_and_its_files_name_no_path_or_example(lab, monkeypatch):
    run = {"method": "lamol-real"}
    (first,) = lab.run(run, guard=True, untrained=True, score_each_epoch=True)
    assert list(first.untrained) == ["colours", "animals"]
    assert [len(stage.epochs) for stage in load(lab.out, first.name, Predictions).stages] == [2, 2]

    monkeypatch.setattr(LanguageModel, "__init__", None)
    assert lab.run(run, guard=True, untrained=True) == [first]
    cached = list(lab.cache.glob("stages/*/stage-*.json"))
    assert len(cached) == 2
    written = "".join(file.read_text() for file in [*lab.out.glob("*.json"), *cached])
    assert first.stages[1].replay["colours"].kept and not any(e.context in written for e in tiny.colours().train)
    assert str(lab.path.parent) not in (lab.out / f"{first.name}.run.json").read_text()


def test_the_guard_and_epoch_scores_can_be_added_to_a_cached_run(lab):
    (plain,) = lab.run(AQF)
    (guarded,) = lab.run(AQF, guard=True)
    assert not lab.trained and not plain.stages[1].retention and guarded.stages[1].retention
    (scored,) = lab.run(AQF, score_each_epoch=True)
    assert figures(scored.stages) == figures(guarded.stages)
    assert len(scored.stages[0].epoch_scores) == SETTINGS["epochs"]


def test_other_test_examples_are_scored_from_the_cached_weights(lab):
    (first,) = lab.run(AQF)
    fewer = AQF | {"test_limit": 3}
    assert not estimate(lab.runner(fewer)).pending
    (again,) = lab.run(fewer)
    assert not lab.trained
    assert [len(answers) for answers in load(lab.out, again.name, Predictions).stages[1].final.values()] == [3, 3]
    assert lab.run(AQF) == [first]
    assert figures(again.stages) == figures(lab.run(fewer, cache=lab.path / "empty")[0].stages)


def test_pruned_weights_are_trained_again_only_when_a_new_stage_needs_them(lab):
    run = {"method": "lamol-real", "epochs": 1}
    lab.run(run, gigabytes=0)
    assert not list(lab.cache.glob("stages/*/weights"))
    lab.run(run)
    assert not lab.trained
    found = estimate(lab.runner(run, run | {"gamma": 0.5}))
    assert ([stage.task for stage in found.pending], found.stages, found.distinct) == (["colours", "animals"], 4, 3)
    assert all(stage.seconds > 0 and stage.bytes > 0 for stage in found.pending)

    (again,) = lab.run(run | {"gamma": 0.5})
    assert lab.trained == ["colours", "animals"]
    assert figures(again.stages) == figures(lab.run(run | {"gamma": 0.5}, cache=lab.path / "empty")[0].stages)


@pytest.mark.parametrize(("method", "sequences"), [("aqf-rq", 16), ("aqf-rq-plus", 32)])
def test_an_estimate_times_the_label_cues_too(lab, monkeypatch, method, sequences):
    tiny.write_csv(lab.path / "signals.csv", tiny.signals(96).train)
    monkeypatch.setattr("askfirst.research.experiments.estimate.train", timed := Mock(wraps=train))
    estimate(lab.runner({"method": method}, orders=[["signals.csv"]]))
    assert len(timed.call_args.args[1][0]) == sequences


def test_an_estimate_times_steps_as_the_parts_prepare_them_and_trains_no_teacher(lab, monkeypatch):
    monkeypatch.setattr("askfirst.research.experiments.estimate.train", timed := Mock(wraps=train))
    monkeypatch.setattr("askfirst.lm.engine.training.train", teacher := Mock())
    found = estimate(lab.runner({"method": ["o-lora", "l2kd"]}, orders=[ORDER[:1]]))
    assert [bool(call.args[2].words) for call in timed.call_args_list] == [True, False] and not teacher.called
    assert found.pending[0].bytes == found.pending[1].bytes


def test_pruning_takes_the_least_recently_used_and_spares_what_is_in_use(tmp_path):
    cache, other = StageCache(tmp_path, gigabytes=4500e-9), StageCache(tmp_path)
    names = ["locked", "parent", "revived", "old", "new"]
    for age, name in enumerate(names):
        cache[name].weights.mkdir(parents=True)
        (cache[name].weights / "model").write_bytes(bytes(1000))
        os.utime(cache[name].weights, (age, age))
    cache["revived"].touch()
    with other["locked"].locked(), other["child"].locked():
        other["child"].builds_on(other["parent"])
        cache.prune()
    assert [name for name in names if not cache[name].weights.exists()] == ["old"]


def test_epochs_are_never_scored_with_later_weights(lab, monkeypatch):
    monkeypatch.setattr("askfirst.lm.engine.training.CHECKPOINT_SECONDS", 0)

    def stop_in_the_second_epoch(event):
        if isinstance(event, Progress) and (event.activity, event.done) == ("learning colours", 5):
            raise KeyboardInterrupt

    events = []
    with pytest.raises(KeyboardInterrupt):
        lab.run(AQF, listener=stop_in_the_second_epoch)
    lab.run(AQF, score_each_epoch=True, listener=events.append)
    assert not any(isinstance(event, Note) and event.text.startswith("Resuming") for event in events)


def test_runs_that_would_share_a_file_are_refused(lab):
    bases = [str(shutil.copytree(lab.base, lab.path / folder / "final")) for folder in "ab"]
    with pytest.raises(InputError, match="saved under one name"):
        lab.runner(AQF | {"base": bases})


def test_a_run_on_other_examples_says_what_it_replaces_and_is_reported_apart(lab):
    run, events = {"method": "finetune", "orders": [["colours.csv"]]}, []
    [first] = lab.run(run)
    lab.run(listener=events.append)
    assert "will replace" not in str(events)
    file = lab.path / "experiment.toml"
    file.write_text(file.read_text() + '[tasks."colours.csv"]\nquestion = "Which signal?"')
    [second] = lab.run(listener=events.append)
    assert "will replace a run" in str(events)
    [study] = studies([(first, ()), (second, ())])
    assert len({result.variant for result in study.results}) == 2 and not study.repeats


def test_whole_weights_are_kept_when_they_cannot_be_loaded(lab, monkeypatch):
    def out_of_reach(*arguments, **options):
        raise InputError("The base cannot be fetched.")

    adapters = AQF | {"lora": 2}
    lab.run(adapters, orders=[ORDER[:1]])
    with monkeypatch.context() as patch:
        patch.setattr("askfirst.lm.language_model.load_pretrained", out_of_reach)
        assert "cannot be fetched" in str(lab.runner(adapters).run(lab.out, untrained=False).failures)
    lab.run(adapters)
    assert lab.trained == ["animals"]


def test_a_key_changes_with_the_encoder_from_the_stage_that_reads_with_it(lab, monkeypatch):
    tiny.write_csv(lab.path / "signals.csv", tiny.signals().train)
    order, folder = {"orders": [["colours.csv", "signals.csv"]]}, lab.path / "encoder"
    found = []
    for seed in (0, 1):
        found.append(lab.keys({"encoder": tiny.save_encoder(folder, seed)}, **order))
    for commit in "ab":
        monkeypatch.setattr(
            "askfirst.research.experiments.keys.encoder_revision", lambda name, commit=commit: commit * 40
        )
        found.append(lab.keys({"encoder": "some/encoder"}, **order))
    for (first, second), (other_first, other_second) in (found[:2], found[2:]):
        assert first == other_first and second != other_second
