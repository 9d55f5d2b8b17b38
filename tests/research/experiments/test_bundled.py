"""Every bundled experiment on the real benchmarks at smoke scale, through to its report."""

import os
import re

import pytest
from tokenizers import ByteLevelBPETokenizer
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast, set_seed

from askfirst.data import load_task
from askfirst.research.experiments.definition import BUNDLED, read_experiment
from askfirst.research.experiments.results import find_runs
from askfirst.research.experiments.scales import scale_of
from tests import tiny
from tests.research.experiments.lab import command

pytestmark = pytest.mark.skipif(
    not os.environ.get("ASKFIRST_DATA"), reason="set ASKFIRST_DATA to the benchmarks' folder"
)

ONE_ORDER = "--order srl,woz,sst"
HWU = ",".join(f"hwu.{number}" for number in range(1, 9))
FOUR, FIFTEEN = (",".join(read_experiment(f"standard-{size}").blocks[0].orders[0]) for size in (4, 15))
FEW = "--set limit=12 --set test_limit=4"
CASES = {
    "headline": ("--method aqf-rq --method multitask --gamma 0.2 --guard", 4, "Table 3"),
    "full-size": (
        "--method aqf-rq-plus --set epochs=1 --set batch_size=4 --set top_up_rounds=1 --set objective=fused",
        1,
        "sst",
    ),
    "table2": ("--order squad --order e2enlg --format bqca", 4, "squad.split is SQuAD"),
    "table3": (f"{ONE_ORDER} --method finetune --method aqf-rq --gamma 0.2 --begin task", 4, "Table 3"),
    "table4": (f"{ONE_ORDER} --method lamol --gamma 0.05 --begin gen --set objective=paper", 1, "Table 4"),
    "table5": (f"{ONE_ORDER} --method lamol-real --method l2kd --format bqca --set objective=paper", 2, "Table 5"),
    "figure3": ("--method aqf-rq --begin gen --set objective=fused", 1, "Figure 3"),
    "plus": ("--order woz,sst,srl --method aqf-rq-plus --method aqf-rq --set objective=fused", 2, "Beside aqf-rq-plus"),
    "ablation": (
        f"--method aqf-rq-plus --method without-anchor --order srl,woz-400 --seed 0 --set objective=fused {FEW}",
        2,
        "dev split",
    ),
    "long-stream": ("--method aqf-rq --set objective=fused", 1, "clinc."),
    "intents": (f"--order {HWU} --set limit=64 --set test_limit=4 --set objective=fused", 1, "hwu.8"),
    "standard-4": (f"--order {FOUR} --method o-lora --method aqf-rq-memory --set objective=fused", 2, "o-lora"),
    "standard-15": (f"--order {FIFTEEN} --method o-lora --set objective=fused", 1, "standard.multirc"),
    "blurred": ("--method aqf-rq-plus --set objective=paper", 1, "blurred by 33%"),
}


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """One cache, and a tiny random GPT-2 whose tokens are mostly words, which keeps sequences short."""
    folder, words = tmp_path_factory.mktemp("smoke"), ByteLevelBPETokenizer()
    examples = [example for name in ("sst", "woz", "e2enlg", "rnnlg.tv") for example in load_task(name).train[::20]]
    texts = [f" {example.question} {example.context} {example.answer}" for example in examples]
    words.train_from_iterator(texts, vocab_size=2000, special_tokens=["<|endoftext|>"], show_progress=False)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words._tokenizer, eos_token="<|endoftext|>")
    set_seed(0)
    size = {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 192}
    model = GPT2LMHeadModel(GPT2Config(vocab_size=len(tokenizer), bos_token_id=0, eos_token_id=0, **size))
    for part in (model, tokenizer):
        part.save_pretrained(folder / "base")
    encoder = f"encoder={tiny.save_encoder(folder / 'encoder')}"
    return ["--set", encoder, "--scale", "smoke", "--base", folder / "base", "--cache", folder / "cache"]


@pytest.mark.parametrize("name", BUNDLED)
def test_from_the_command_to_the_report(name, bench, tmp_path):
    narrowing, count, expected = CASES[name]
    result = command("experiment", name, "--out", tmp_path, *bench, *narrowing.split())
    assert result.exit_code == 0, result.stderr
    runs = [run for run, _ in find_runs(tmp_path)]
    assert len(runs) == count and all(list(run.untrained) == run.order for run in runs)
    assert {scale_of(run.stages) for run in runs} == {"custom" if name == "intents" else "smoke"}
    if "objective" not in narrowing:
        assert {run.settings.objective for run in runs} == {"fused", "paper"}

    assert command("report", tmp_path).exit_code == 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert expected in page and "What each score covers" in page


def test_a_dry_run_lists_shared_stages_once_and_writes_nothing(bench, tmp_path):
    narrowing = ["--method", "aqf-rq", "--set", "objective=fused", "--cache", tmp_path / "cache"]
    result = command("experiment", "headline", "--dry-run", *bench, *narrowing)
    assert "Runs: 2. Stages: 6, of which 5 differ and 5 need training." in result.stdout
    assert re.search(r"gamma +0.2, 0.05", result.stdout)
    assert not list(tmp_path.iterdir())


def test_each_ablation_has_its_own_later_stages(bench, tmp_path):
    narrowing = f"--seed 0 --set objective=fused {FEW}".split()
    result = command("experiment", "ablation", "--dry-run", *bench, "--cache", tmp_path, *narrowing)
    # The two short orders have one first stage each, and on CLINC only without-from-label has another.
    different = 2 * (1 + 6) + (2 + 3 * 4)
    assert f"of which {different} differ" in result.stdout
