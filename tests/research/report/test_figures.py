from statistics import fmean

import pytest

from askfirst.records import ReplayCount, Retention
from askfirst.records.settings import Settings
from askfirst.research.experiments import published
from askfirst.research.experiments.results import Stream
from askfirst.research.experiments.scales import scale_of
from askfirst.research.report import retention, run_tables
from askfirst.research.report.comparison import beside_default
from askfirst.research.report.paper_tables import paper_tables
from askfirst.research.report.study import studies
from askfirst.research.report.table import text
from askfirst.research.report.transfer import backward_transfer, forgetting, forward_transfer
from tests.research.report.made_up import ending_at, run

MATRIX = [[60], [70, 80], [50, 74, 90]]


def _study(*runs):
    (study,) = studies((one, []) for one in runs)
    return study


def _rows(table, key=0):
    return {text(row[key]): dict(zip(table.columns, map(text, row), strict=True)) for row in table.rows}


def test_forgetting_and_transfer_by_hand():
    stages = run(MATRIX).stages
    assert forgetting(stages) == (20 + 6) / 2
    assert backward_transfer(stages) == (-10 - 6) / 2
    assert forward_transfer(stages, {"woz": 75, "sst": 91}) == (5 - 1) / 2
    assert forward_transfer(stages, {"woz": 75}) is None
    assert forgetting(stages[:1]) is None
    assert forgetting(run([[60], [70, 80], [None, 74, 90]]).stages) == 6


def test_the_published_rows_agree_with_their_printed_means():
    for row in (published.TABLE3 | published.TABLE5).values():
        assert not row.orders or fmean(row.orders) == pytest.approx(row.mean, abs=0.06)


def test_a_run_s_scale_is_told_from_its_settings():
    assert scale_of(run(MATRIX, base="distilgpt2", keep_versions=1, seed=4).stages) == "small"
    assert scale_of(run(MATRIX, scale="paper").stages) == "paper"
    for change in ({"lr": 0.5}, {"lora": 4}, {"base": "gpt2"}, {"limit": None}):
        assert scale_of(run(MATRIX, **change).stages) == "custom"


def test_table3_has_spread_gaps_and_the_published_figure():
    other = ("sst", "srl", "woz")
    runs = [ending_at(60), ending_at(64, seed=1), ending_at(70, order=other), ending_at(50, method="ewc")]
    table = paper_tables(_study(*runs, ending_at(75, method="multitask", format="bqca")))[0]
    rows = _rows(table)
    assert list(rows["aqf-rq bqca T γ=0.2"].values())[1:] == [
        *("70.0 (82.2)", "not run (83.0)", "not run (81.4)", "62.0 ± 2.8 (81.6)", "not run (82.2)", "not run (82.9)"),
        *("66.0 (82.2)", "4.0 (0.5)"),
    ]
    assert (rows["multitask bqca"]["Avg."], rows["ewc bcqa"]["Avg."]) == ("75.0 (82.5)", "50.0")
    assert "not comparable" in table.note
    assert "not comparable" not in paper_tables(_study(ending_at(60, scale="paper")))[0].note


def test_table4_has_the_paper_s_form():
    counts = {
        "srl": ReplayCount(first_round=50, corresponding=47),
        "woz": ReplayCount(first_round=40, corresponding=39),
    }
    study = _study(*(run(MATRIX, begin=begin, last={"replay": counts}) for begin in ("task", "gen")))
    rows = _rows(next(table for table in paper_tables(study) if table.name == "table4"))
    assert rows["aqf-rq bqca T γ=0.2"]["SRL WOZ SST"] == "47:3/1:39 (692:0/0:692)"
    assert rows["aqf-rq bqca G γ=0.2"]["SRL WOZ SST"] == "50:40 (603:781)"


def test_the_summary_takes_forward_transfer_from_single_task_runs_and_counts_a_repeat_once():
    alone = [run([[score]], (task,), method="finetune", format="bqca") for task, score in (("woz", 75), ("sst", 91))]
    study = _study(run(MATRIX), run(MATRIX, gamma=0.2), run(MATRIX, method="lamol"), *alone)
    rows = _rows(run_tables.summary(study), key=1)
    assert [rows["aqf-rq bqca T γ=0.2"][name] for name in ("Runs", "Forward transfer")] == ["1", "2.0"]
    assert rows["lamol bcqa T γ=0.2"]["Forward transfer"] == "n/a"


def test_runs_with_different_settings_are_never_averaged():
    rows = _rows(run_tables.summary(_study(ending_at(60, lr=0.1), ending_at(70, lr=0.3))), key=1)
    assert {name: row["Final average"] for name, row in rows.items()} == {
        "aqf-rq bqca T γ=0.2 lr=0.1": "60.0",
        "aqf-rq bqca T γ=0.2 lr=0.3": "70.0",
    }


def test_the_guard_is_compared_with_true_retention_and_a_shared_stage_counts_once():
    def guarded(matrix, estimates, **changes):
        retention = {task: Retention(estimate=estimate, probes=9) for task, estimate in estimates.items()}
        return run(matrix, last={"retention": retention}, **changes)

    study = _study(
        guarded([[50], [40, 80]], {"srl": 70}),
        guarded([[50], [40, 80]], {"srl": 70}, gamma=0.05),
        guarded([[50], [45, 80], [10, 80, 90]], {"srl": 30, "woz": 70}, method="lamol"),
    )
    pairs = retention.pairs(study)
    assert sorted((pair.true, pair.estimate) for pair in pairs) == [(20, 30), (80, 70), (100, 70)]
    assert [text(cell) for cell in retention.agreement(pairs).rows[0]] == ["3", "0.97", "0.87", "16.7"]


def test_a_task_that_was_extended_has_its_estimate_listed():
    extended = run([[50], [60]], order=("srl", "srl"), last={"retention": {"srl": Retention(estimate=70, probes=9)}})
    assert [(pair.task, pair.estimate, pair.true) for pair in retention.pairs(_study(extended))] == [("srl", 70, None)]


def test_a_stage_names_its_method_if_a_later_one_had_another():
    first, then = ending_at(60, method="lamol", format="bqca"), ending_at(70)
    changed = then.model_copy(update={"stages": first.stages[:1] + then.stages[1:]})
    assert list(_rows(run_tables.stages(_study(changed).results), 2)) == ["srl, by lamol bqca T γ=0.2", "woz", "sst"]


def test_methods_stand_beside_the_default_one_seed_by_seed():
    default = [ending_at(score, seed=seed, method=Settings().method) for seed, score in enumerate([70, 60])]
    others = [
        ending_at(score, seed=seed, method="lamol", last={"passes": 3600}) for seed, score in enumerate([69, 57, 0])
    ]
    (study,) = studies((one, []) for one in default + others)
    rows = {row[1].split()[0]: [text(cell) for cell in row[2:]] for row in beside_default(study).rows}
    assert rows["lamol"] == ["69.0, 57.0, 0.0", "-2.0 ± 1.4", "600", "360"]
    assert rows[Settings().method] == ["70.0, 60.0", "", "0", "360"]
    assert not beside_default(studies((one, []) for one in others)[0]).rows


def test_runs_on_different_hardware_say_which():
    study = _study(ending_at(70, method=Settings().method), ending_at(60, last={"hardware": "a GPU, bf16"}))
    assert [row["Hardware"] for row in _rows(beside_default(study), 1).values()] == ["a GPU", "a CPU"]


def _labels(*runs):
    return sorted(result.variant.other for result in _study(*runs).results)


def test_runs_that_differ_in_more_than_their_method_are_labelled():
    plain, lamol = ending_at(70), ending_at(60, method="lamol")
    assert _labels(plain, lamol, ending_at(75, method="multitask")) == ["", "", ""]
    other_data = ending_at(60, method="lamol", last={"checksums": {"sst.csv": "cd" * 32}})
    assert _labels(plain, other_data) == ["data=abababab", "data=cdcdcdcd"]
    assert _labels(plain, lamol.model_copy(update={"metrics": lamol.metrics | {"sst": "nf1"}}))[1] == "metric=nf1"
    assert _labels(plain, ending_at(60, method="lamol", revision="abc"))[1] == "revision=abc"
    assert _labels(ending_at(70, epochs=9), ending_at(75, method="multitask", epochs=1)) == ["epochs=1", "epochs=9"]
    assert scale_of(ending_at(70, base="someone/distilgpt2").stages) == "custom"
    assert scale_of(ending_at(70, base="distilgpt2").stages) == "small"


def test_in_a_sweep_a_method_stands_beside_the_default_with_the_same_settings():
    ours = [ending_at(score, lr=lr, method=Settings().method) for lr, score in ((0.1, 70), (0.2, 50))]
    rows = beside_default(_study(*ours, *(ending_at(60, lr=lr, method="lamol") for lr in (0.1, 0.2)))).rows
    assert [text(row[3]) for row in rows if row[1].startswith("lamol")] == ["-10.0", "10.0"]


def test_a_plugged_in_method_is_described_by_what_it_did():
    def plugged(sha, seed):
        made = ending_at(60, method="finetune", seed=seed)
        mine = made.settings.updated({"method": "mine"})
        stages = [stage.model_copy(update={"settings": mine}) for stage in made.stages]
        return made.model_copy(update={"settings": mine, "stages": stages, "plugins": [sha]})

    variants = [str(result.variant) for result in _study(plugged("aa", 0), plugged("bb", 1)).results]
    assert variants == ["mine bcqa plug-in=aa", "mine bcqa plug-in=bb"]


def test_dev_scores_stay_out_of_the_papers_tables():
    assert paper_tables(_study(ending_at(60)))
    assert not paper_tables(_study(ending_at(60).model_copy(update={"stream": Stream(split="dev")})))


def test_more_replay_on_other_tasks_does_not_rename_a_method():
    more = ending_at(70, method="aqf-rq-plus", order=("a", "b", "c"), last={"passes": 9000})
    names = {
        result.order[0]: str(result.variant) for result in _study(more, ending_at(60, method="aqf-rq-plus")).results
    }
    assert names == {"a": "aqf-rq-plus bqca T γ=0.2 or more", "srl": "aqf-rq-plus bqca T γ=0.2"}


def test_a_method_keeps_one_name_when_only_some_orders_replay_more():
    more = ending_at(70, method="aqf-rq-plus", last={"passes": 9000})
    usual = ending_at(60, method="aqf-rq-plus", order=("sst", "srl", "woz"))
    study = _study(more, usual, ending_at(30, method="finetune"))
    assert {str(r.variant) for r in study.results} == {"aqf-rq-plus bqca T γ=0.2 or more", "finetune bcqa"}
    assert len(beside_default(study).rows) == 2


def test_a_model_that_went_on_after_learning_several_tasks_at_once_is_not_joint():
    together, later = ending_at(70, method="multitask"), ending_at(60).stages[-1]
    went_on = together.model_copy(update={"order": [*together.order, "sst"], "stages": [*together.stages, later]})
    assert [_study(one).results[0].joint for one in (together, went_on)] == [True, False]
