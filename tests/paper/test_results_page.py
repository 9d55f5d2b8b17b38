import re
import shlex
from pathlib import Path

import pytest

from askfirst.research.experiments.definition import read_experiment
from askfirst.research.experiments.grid import Narrowing, expand, narrow
from askfirst.research.experiments.variants import variant_of
from askfirst.research.report.study import studies
from askfirst.research.report.writing import read_results
from paper.claims import CLAIMS
from paper.full_data import widest_leads
from paper.results_page import headline_plot, results_page
from paper.verdicts import best_for, command, judge
from tests.research.report.made_up import ending_at, run, write


def _judge(words, *runs):
    claim = next(claim for claim in CLAIMS if words in claim.statement)
    return judge(claim, studies((one, []) for one in runs)[0])


@pytest.mark.parametrize(
    ("scores", "word"),
    [
        ([65], "confirmed"),
        ([55], "not confirmed"),
        ([61], "not confirmed: too close to call with one seed"),
        ([61, 61.1, 60.9], "confirmed"),
        ([70, 55, 66], "not confirmed: 3 seeds are too few to tell"),
    ],
)
def test_a_verdict_follows_the_difference_and_its_noise(scores, word):
    ours = [ending_at(score, seed=seed) for seed, score in enumerate(scores)]
    theirs = [ending_at(60, method="lamol", seed=seed) for seed in range(3)]
    verdict = _judge("beats LAMOL at γ = 0.2", *ours, *theirs)
    assert (verdict.word, verdict.seeds, verdict.published) == (word, len(scores), pytest.approx(81.6 - 78.7))


def test_only_like_runs_are_compared():
    assert _judge("beats LAMOL at γ = 0.2", ending_at(70), ending_at(60, method="lamol", seed=1)).word == "not run here"
    for scale, word in (("small", "not run here with the paper objective"), ("paper", "confirmed")):
        runs = ending_at(70, scale=scale), ending_at(60, scale=scale, method="lamol", format="bqca")
        assert _judge("Replaying questions", *runs).word == word


def test_the_paper_objective_tests_its_claims_at_small_scale_too():
    pairs = [({}, 70), ({"method": "lamol", "format": "bqca"}, 60)]
    runs = [ending_at(score, objective=objective, **own) for objective in ("fused", "paper") for own, score in pairs]
    (claim,) = (claim for claim in CLAIMS if "Replaying questions" in claim.statement)
    found = best_for(claim, studies((one, []) for one in runs))
    assert (found.word, found.study.scale, found.study.objective) == ("confirmed", "small", "paper")


def test_a_claim_is_judged_at_the_largest_scale_that_tests_it():
    small = [ending_at(70, seed=seed) for seed in (0, 1)] + [ending_at(60, method="lamol", seed=s) for s in (0, 1)]
    runs = [*small, ending_at(50, scale="paper")]
    assert best_for(CLAIMS[1], studies((one, []) for one in runs)).study.scale == "small"
    runs.append(ending_at(60, method="lamol", scale="paper"))
    assert best_for(CLAIMS[1], studies((one, []) for one in runs)).study.scale == "paper"


def test_a_claim_not_run_anywhere_is_left_to_the_fullest_study():
    runs = [ending_at(70, seed=seed) for seed in (0, 1)] + [ending_at(50, scale="paper")]
    assert best_for(CLAIMS[1], studies((one, []) for one in runs)).study.scale == "small"


def test_each_command_makes_the_runs_that_its_claim_needs():
    (study,) = studies([(ending_at(60), [])])
    for claim in CLAIMS:
        _, _, name, *words = shlex.split(command(claim, study, "results"))
        given = {key: [v for k, v in zip(words[::2], words[1::2], strict=True) if k == key] for key in words[::2]}
        only = Narrowing(
            *(given.get(f"--{key}", []) for key in ("method", "format", "begin")),
            list(map(float, given.get("--gamma", []))),
        )
        changes = dict(change.split("=") for change in given.get("--set", []))
        cells = narrow(expand(read_experiment(name), given["--scale"][0], changes), only)
        assert {variant_of(cell.settings) for cell in cells} >= set(claim.terms), claim.statement
        assert not claim.needs_paper_objective or cells[0].settings.objective == "paper"


def test_the_page_is_computed_from_files_at_any_depth(tmp_path):
    write(tmp_path / "a" / "b", ending_at(70))
    page = results_page(studies(read_results(write(tmp_path, ending_at(60, method="lamol")))), tmp_path)
    assert "| AQF-RQ beats LAMOL at γ = 0.2 | confirmed | 10.0 (2.9) |" in page
    assert "| AQF-RQ beats LAMOL at γ = 0.05 | not run here |" in page
    assert "70.0 (81.6)" in page and "not comparable" in page and str(tmp_path) not in page


def test_the_plot_shows_the_main_methods_of_the_fullest_stream():
    runs = ending_at(70, method="aqf-rq"), ending_at(30, method="finetune"), ending_at(60, method="l2kd")
    plot = headline_plot(studies((one, []) for one in (*runs, ending_at(60, method="lamol", scale="paper")))).decode()
    assert [method for method in ("aqf-rq", "finetune", "l2kd", "lamol") if method in plot] == ["aqf-rq", "finetune"]


def test_the_objectives_are_compared_over_the_seeds_that_both_have(tmp_path):
    fused = [ending_at(score, seed=seed) for seed, score in enumerate([70, 66, 10])]
    paper = [ending_at(score, seed=seed, objective="paper") for seed, score in enumerate([68, 66])]
    alone = ending_at(50, method="lamol", objective="paper")
    page = results_page(studies((one, []) for one in [*fused, *paper, alone]), tmp_path)
    assert "| aqf-rq bqca T γ=0.2 | 2 | 68.0 ± 2.8 | 67.0 ± 1.4 | 1.0 ± 1.4 |\n\n" in page
    assert "against the paper's" not in results_page(studies((one, []) for one in fused), tmp_path)


def test_the_page_opens_with_full_size_runs_beside_the_paper_and_folds_the_rest(tmp_path):
    whole = ending_at(83, scale="paper", method="aqf-rq-plus")
    cut = ending_at(40, scale="paper", method="aqf-rq-plus", limit=10)
    small = ending_at(60), ending_at(55, method="lamol")
    page = results_page(studies((one, []) for one in (*small, whole, cut)), tmp_path)
    first = page.split("\n## ")[1]
    assert "| aqf-rq-plus bqca T γ=0.2 | askfirst, paper objective | 3 | 1 | 83.0 |" in first
    assert "| aqf-rq bqca T γ=0.2 | the paper | 9 |  | 81.6 |" in first
    assert "40.0" not in first and "60.0" not in first
    unfolded = re.sub("<details>.*?</details>", "", page, flags=re.DOTALL)
    assert "60.0 (81.6)" in unfolded and "40.0" in page and "40.0" not in unfolded


def test_a_full_size_run_of_a_published_method_stands_beside_its_own_published_figure(tmp_path):
    runs = [ending_at(70, scale="paper", method=method, gamma=0.05) for method in ("lamol", "aqf-rq")]
    first = results_page(studies((one, []) for one in runs), tmp_path).split("\n## ")[1]
    assert [line.split(" | ", 1)[1] for line in first.splitlines() if "| the paper |" in line] == [
        "lamol bcqa T γ=0.05 | the paper | 9 |  | 74.7 |",
        "aqf-rq bqca T γ=0.05 | the paper | 9 |  | 80.0 |",
    ]


def test_a_task_learned_alone_at_a_custom_scale_stands_beside_table2_with_its_size(tmp_path):
    def alone(score, format, examples, **changes):
        last = {"examples": examples, "epochs": changes.get("epochs", 3)}
        return run([[score]], ("squad.split",), method="finetune", format=format, last=last, **changes)

    whole = [alone(score, format, 8582, limit=0, epochs=1) for score, format in ((50, "bcqa"), (45, "bqca"))]
    runs = *whole, alone(38, "bcqa", 400, limit=400, test_limit=200), ending_at(30, method="finetune", lr=0.1)
    page = results_page(studies((one, []) for one in runs), tmp_path)
    assert [line for line in page.splitlines() if line.startswith(("| squad", "| srl |"))] == [
        "| squad.split | distilgpt2 | small | 400 | 3 | 38.0 (72.3) | not run (81.1) |",
        "| squad.split | distilgpt2 | custom | 8582 | 1 | 50.0 (72.3) | 45.0 (81.1) |",
    ]


def test_the_standard_benchmark_has_a_column_for_each_order_and_the_published_figures(tmp_path):
    first, second, _ = read_experiment("standard-4").blocks[0].orders
    alone = {"weights_alone": dict.fromkeys(first, 60.0)}
    runs = [run([[score] * 4] * 4, first, seed=score, last=alone) for score in (70, 72)]
    runs += [run([[30] * 4] * 4, second, method="finetune"), run([[80] * 4], first, method="multitask")]
    runs += [run([[50] * 4] * 4, first, method="o-lora", base="gpt2")]
    runs += [run([[40] * 4] * 4, first, method="ewc", limit=12)]
    page = results_page(studies((one, []) for one in runs), tmp_path)
    assert "| gpt2 | o-lora bqca | 3 | 1, 0, 0 | 50.0 |" in page and "| distilgpt2 | ewc" not in page
    assert "| aqf-rq bqca T γ=0.2 | 3 | 2, 0, 0 | 71.0 ± 1.4 | not run | not run |" in page
    assert "weights alone | 3 | 2, 0, 0 | 60.0 ± 0.0 | not run | not run |" in page
    assert "| finetune bcqa | 3 | 0, 1, 0 | not run | 30.0 | not run |" in page
    assert "| multitask bcqa | 3 | 1, 1, 1 | 80.0 | 80.0 | 80.0 |" in page and "T5-large" in page
    assert "T5-large" not in results_page(studies([(ending_at(60), [])]), tmp_path)


def test_the_committed_page_is_that_of_the_committed_results():
    root = Path(__file__).parents[2]
    page = results_page(studies(read_results(root / "results")), Path("results"))
    assert page == (root / "docs" / "results.md").read_text(encoding="utf-8"), "Run `make results`."


def test_the_widest_leads_are_judged_only_from_all_the_data_whatever_the_epochs():
    options = {"order": ("woz", "sst", "srl"), "scale": "paper", "epochs": 3, "gamma": 0.05}

    def lead(**more):
        runs = [ending_at(78, **options, **more), ending_at(71, method="lamol", **options, **more)]
        _, _, word, difference, *_ = widest_leads(studies((run, []) for run in runs)).rows[0]
        return word, difference.value, round(difference.published, 1)

    assert lead() == ("confirmed", 7, 7.2)
    assert lead(limit=100) == ("not run here", None, 7.2)
