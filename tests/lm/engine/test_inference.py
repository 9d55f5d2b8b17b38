"""A model that is prepared for inference, and the server's way of decoding, answer as the plain ones do."""

import random
from types import SimpleNamespace

import pytest
import torch

from askfirst import InputError
from askfirst.lm.engine.continuous_batching import ContinuousBatch
from askfirst.lm.engine.inference import _has_onednn, inference_product, linear
from askfirst.lm.engine.resuming import quiet
from askfirst.lm.engine.sequences import Prompt
from askfirst.lm.language_model import LanguageModel
from askfirst.records.settings import Settings
from tests import tiny

PROMPTS = [Prompt((5, 9, 3, 7, 40), 5), Prompt((5, 9, 8), 5)]


def model_of(architecture, precision="fp32", **settings):
    network = tiny.model(architecture, spread=0.1)
    return LanguageModel(network, tiny.tokenizer(), Settings(**settings), tiny.runtime(precision))


@pytest.mark.parametrize(
    ("architecture", "options"),
    [*((name, {}) for name in tiny.ARCHITECTURES), ("gpt2", {"lora": 2}), ("llama", {"lora": 2, "precision": "bf16"})],
    ids=str,
)
def test_preparing_changes_no_answer(architecture, options):
    model = model_of(architecture, **options)
    with torch.no_grad():
        for weight in model.backbone.trainable().values():
            weight.add_(torch.randn_like(weight), alpha=0.05)
    before, weights = model.decode(PROMPTS, quiet), len(list(model.backbone.model.parameters()))
    model.backbone.prepare_for_inference()
    assert (len(list(model.backbone.model.parameters())) < weights) == (architecture not in tiny.PADDED)
    for old, new in zip(before, model.decode(PROMPTS, quiet), strict=True):
        assert (new.tokens, new.log_probability) == (old.tokens, pytest.approx(old.log_probability, abs=1e-4))


def test_a_model_that_reads_a_layers_weights_itself_is_left_alone():
    model = model_of("gpt2")
    mlp = model.backbone.model.transformer.h[0].mlp
    mlp.forward = lambda rows: rows @ mlp.c_fc.weight @ mlp.c_proj.weight
    before = model.decode(PROMPTS, quiet)
    model.backbone.prepare_for_inference()
    assert model.decode(PROMPTS, quiet) == before
    with pytest.raises(InputError, match="cannot be converted to int8"):
        model.backbone.prepare_for_inference(int8=True)


@pytest.mark.parametrize("changed", [False, True], ids=["gone", "other arguments"])
@pytest.mark.parametrize("name", ["_linear_pointwise", "_reorder_linear_weight"])
def test_products_need_none_of_torchs_private_calls(monkeypatch, request, name, changed):
    calls = {
        one: getattr(torch.ops.mkldnn, one, None) for one in {"_linear_pointwise", "_reorder_linear_weight"} - {name}
    }
    monkeypatch.setattr(
        torch.ops, "mkldnn", SimpleNamespace(**calls, **({name: torch.ops.aten.relu} if changed else {}))
    )
    _has_onednn.cache_clear()
    request.addfinalizer(_has_onednn.cache_clear)
    weight, bias, rows = torch.randn(24, 64), torch.randn(24), torch.randn(4, 64)
    for found in (linear(rows, weight, bias), inference_product(weight, bias, torch.float32, int8=False)(rows)):
        assert torch.allclose(found, rows @ weight.T + bias, atol=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("onednn", {False, _has_onednn()})
def test_int8_is_near_the_exact_product_and_the_same_in_any_batch(monkeypatch, onednn):
    monkeypatch.setattr("askfirst.lm.engine.inference._has_onednn", lambda: onednn)
    torch.manual_seed(0)
    weight, bias, rows = torch.randn(27, 70), torch.randn(27), torch.randn(40, 70)
    # The first row and output have the largest sums that there can be.
    weight[0], rows[0], rows[1], rows[2] = 1, 1, 100 * rows[1], 0
    product, exact = inference_product(weight, bias, torch.float32, int8=True), rows @ weight.T + bias
    assert ((product(rows) - exact).norm(dim=1) < 0.04 * exact.norm(dim=1)).all()
    assert torch.equal(product(rows), torch.cat([product(row[None]) for row in rows]))


def test_int8_logits_keep_the_small_features_beside_an_outlier_in_any_batch():
    backbone = model_of("gpt2").backbone
    hidden = torch.randn(5, backbone.width)
    hidden[:, 0] = backbone.model.lm_head.weight.data[:, 0] = 0
    exact, hidden[:, 0] = backbone.head().logits(hidden), 200
    backbone.prepare_for_inference(int8=True)
    found = backbone.head().logits(hidden)
    assert (found - exact).norm() < 0.04 * exact.norm()
    assert torch.equal(found, torch.cat([backbone.head().logits(row[None]) for row in hidden]))


@pytest.mark.parametrize("architecture", ["gpt2", "mistral", "gemma2", "bloom"])
def test_rows_that_join_a_continuous_batch_at_any_step_are_decoded_as_they_would_be_alone(architecture):
    model, rng = model_of(architecture, token_budget=64), random.Random(0)
    prompts = [Prompt(tuple(rng.choices(range(3, 9), k=rng.choice([2, 7, 90]))), rng.randrange(40)) for _ in range(24)]
    prompts.insert(1, prompts[0])
    # These share all or part of a prompt that is still under way.
    prompts[9:9] = [Prompt((3, 4, 5, 6, 7)[:length], 60) for length in (5, 4, 5, 2, 5, 3, 1)]
    alone = [model.decode([prompt], quiet)[0] for prompt in prompts]
    model.backbone.prepare_for_inference()
    batch, rows, sizes = ContinuousBatch(model.backbone, model.layout.end), [], []
    for start in range(0, len(prompts), 3):
        rows += batch.add(prompts[start : start + 3])
        sizes += [batch.step() for _ in range(rng.choice([1, 4, 45]))]
    while batch.step():
        pass
    assert (max(sizes) > 3) == model.backbone.packs
    for old, new in zip(alone, (row.result for row in rows), strict=True):
        assert (new.tokens, new.log_probability) == (old.tokens, pytest.approx(old.log_probability, abs=1e-3))


def test_a_long_list_holds_up_no_other_caller_and_can_be_abandoned():
    model = model_of("gpt2")
    batch = ContinuousBatch(model.backbone, -1)
    many, [one] = batch.add([Prompt((5, 9), 3)] * 500), batch.add([Prompt((7, 8), 3)])
    assert [batch.step() for _ in range(2)] == [64, 64]
    for row in many:
        row.abandon()
    assert [batch.step(), one.finished, batch.step()] == [64, True, 0]
