import pytest

from askfirst.errors import InputError
from askfirst.records.settings import Settings
from askfirst.research.experiments.definition import BUNDLED, read_experiment
from askfirst.research.experiments.grid import Narrowing, expand, narrow
from askfirst.research.experiments.published import TABLE3, TABLE4, TABLE5
from askfirst.research.experiments.scales import scales
from askfirst.research.experiments.variants import variant_of
from tests.research.experiments.lab import command

GOOD = 'orders = [["colours.csv"]]\n[[runs]]\nmethod = "finetune"\n'


def _cells(name, scale="small", overrides=None, **only):
    return narrow(expand(read_experiment(name), scale, overrides), Narrowing(**only))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD + "[[runs]]\ngama = 0.1", r"bad.toml, \[\[runs\]\] number 2: .*'gama'. Did you mean 'gamma'"),
        (GOOD + '[[runs]]\nmethod = ["lamol", "lamoll"]', r"number 2: There is no method 'lamoll'. Did you mean"),
        (GOOD + '[[runs]]\norder = [["sst"]]', r"number 2: .*Did you mean 'orders'"),
        (GOOD + '[[runs]]\nformat = "bcqa"', "number 2: Replaying questions needs the question first"),
        (GOOD + '[[runs]]\norders = [["colors.csv"]]', "number 2: .*Did you mean .*colours.csv"),
        (GOOD + '[[runs]]\norders = [["colours.csv", "colours.csv"]]', "number 2: .*one task twice"),
        (GOOD + "[[runs]]\nseed = []", "number 2: seed is an empty list"),
        (GOOD + "[settings]\nepochs = [1, 0]", r"\[settings\]: epochs cannot be 0"),
        (GOOD + '[tasks."colours.csv"]\nlimt = 3', r"\[tasks.colours.csv\]: .*Did you mean 'limit'"),
        (GOOD + "[tasks.sst]\nlimit = 3", "No order has a task called 'sst'"),
        ("gaurd = true\n" + GOOD, "Did you mean 'guard'"),
        ("epochs = 2\n" + GOOD, r"Put it under \[settings\]"),
        ('plugins = ["absent.py"]\n' + GOOD, "Cannot read the plug-in"),
        ('orders = ["sst", "srl"]\n[[runs]]', "Write it as orders"),
        ('orders = [["sst"]]', "no table of runs"),
        ("[[runs]]", "number 1: There are no tasks"),
        ("[[runs]", "not valid TOML"),
    ],
)
def test_a_mistake_is_refused_with_its_place_before_anything_trains(lab, text, message):
    (lab.path / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        command("experiment", lab.path / "bad.toml", "--out", lab.out, "--cache", lab.cache, "--base", lab.base)
    assert not lab.cache.exists() and not lab.out.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tabel3"], "Did you mean 'table3'"),
        (["table3", "--scale", "smal"], "Did you mean 'small'"),
        (["table3", "--method", "l2kd"], "No run of this experiment has --method l2kd"),
        (["table3", "--order", "sst,srl"], "has --order sst,srl"),
        (["table3", "--method", "finetune", "--format", "bqca"], "all of those choices together"),
        (["table3", "--set", "lr"], "KEY=VALUE"),
        (["table3", "--set", "epoch=2"], "Did you mean 'epochs'"),
    ],
)
def test_bad_options_are_refused(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        command("experiment", *arguments, "--out", tmp_path / "out", "--data-dir", tmp_path)


def test_the_small_scale_writes_out_the_defaults_of_learn():
    written = {
        k: v for k, v in scales()["small"].settings.items() if k not in {"base", "limit", "test_limit", "epochs"}
    }
    assert {"lr", "batch_size", "adam_epsilon", "warmup", "dropout"} <= written.keys()
    assert written == Settings().model_dump(include=set(written))


@pytest.mark.parametrize(
    ("name", "rows", "runs"), [("table3", TABLE3, 55), ("table4", TABLE4, 48), ("table5", TABLE5, 62)]
)
def test_a_bundled_table_has_a_run_for_every_published_cell(name, rows, runs):
    cells = _cells(name, "paper")
    assert len(cells) == runs and {variant_of(cell.settings) for cell in cells} >= set(rows)
    assert {(task.limit, cell.settings.epochs) for cell in cells for task in cell.tasks} == {(None, 9)}


def test_narrowing_keeps_the_listed_sequence_and_runs_that_a_choice_does_not_touch():
    assert [str(variant_of(cell.settings)) for cell in _cells("headline", gammas=[0.2])] == [
        "aqf-rq bqca T γ=0.2",
        "finetune bcqa",
        "multitask bqca",
        "lamol bcqa T γ=0.2",
        "lamol bqca T γ=0.2",
    ]
    cells = _cells(
        "table3", overrides={"seed": [3, 4]}, methods=["multitask", "finetune"], orders=[["woz", "sst", "srl"]]
    )
    assert [(cell.settings.method, cell.settings.seed) for cell in cells] == [
        *(("finetune", seed) for seed in (3, 4)),
        *(("multitask", seed) for seed in (3, 4)),
    ]


def test_squad_is_split_and_limited_below_the_paper_s_scale():
    def squad(*arguments):
        task = _cells("table2", *arguments, orders=[["squad"]])[0].tasks[0]
        return task.source, task.limit, task.test_limit

    assert squad("small") == ("squad.split", 400, 200)
    assert squad("small", {"limit": 50}) == ("squad.split", 50, 200)
    assert squad("paper") == ("squad", None, None)


def test_a_shown_experiment_is_the_same_grid_when_copied(tmp_path):
    for name in BUNDLED:
        (tmp_path / "copy.toml").write_text(command("experiment", name, "--show").stdout)
        assert [(c.settings, c.tasks) for c in _cells(tmp_path / "copy.toml")] == [
            (c.settings, c.tasks) for c in _cells(name)
        ]


def test_an_automatic_gamma_is_a_run_of_its_own(lab):
    runs = lab.runner({"method": ["aqf-rq", "finetune"], "gamma": ["auto", 0.2]}).runs
    assert ["γ auto" in str(run.plan) for run in runs] == [True, False, False]


def test_the_runs_of_a_sweep_are_told_apart(lab):
    plans = [str(run.plan) for run in lab.runner({"method": "finetune", "lr": [0.1, 0.2]}).runs]
    assert plans == [f"finetune bcqa on colours > animals (lr={lr}, seed 0)" for lr in (0.1, 0.2)]


def test_a_missing_question_is_asked_for_where_an_experiment_takes_it(lab):
    (lab.path / "colours.csv").write_text("text,label\nbig red,red\n")
    with pytest.raises(InputError, match=r'under \[tasks."colours.csv"\]'):
        lab.runner({"method": "finetune"})


def test_an_encoder_s_folder_is_relative_to_the_file(lab):
    (lab.path / "encoder").mkdir()
    [cell] = expand(read_experiment(lab.write({"method": "memory"}, settings={"encoder": "encoder"})), "small")
    assert cell.settings.encoder == str((lab.path / "encoder").resolve())
