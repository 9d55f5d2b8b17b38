"""Every fast path against the plain way, on each architecture."""

import copy
from functools import cache
from unittest.mock import Mock

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from askfirst.lm.engine import attention, head
from askfirst.lm.engine import loss as loss_module
from askfirst.lm.engine.backbone import Backbone
from askfirst.lm.engine.decoding import decode
from askfirst.lm.engine.hardware import choose_hardware
from askfirst.lm.engine.likelihood import likeliest, log_probabilities
from askfirst.lm.engine.loss import backpropagate
from askfirst.lm.engine.sequences import Prompt, Teacher, Weighted
from tests import tiny

VOCABULARY = 24
every_architecture = pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
# Few distinct tokens make shared prefixes, whole and partial, common.
tokens = st.lists(st.integers(1, 3), min_size=2, max_size=14).map(tuple)


@st.composite
def weighted(draw):
    sequence = draw(tokens)
    weights = draw(st.lists(st.sampled_from([0, 0, 0.02, 0.1]), min_size=len(sequence) - 2, max_size=len(sequence) - 2))
    return Weighted(sequence, (*weights, 0.05))


@cache
def pair(architecture):
    plain = tiny.model(architecture, VOCABULARY, spread=0.3)
    return plain, Backbone(copy.deepcopy(plain), tiny.runtime().hardware)


def one_at_a_time(model, batch):
    model.zero_grad()
    total = 0
    for sequence in batch:
        logits = model(torch.tensor([sequence.tokens[:-1]]), use_cache=False).logits[0]
        losses = functional.cross_entropy(logits, torch.tensor(sequence.tokens[1:]), reduction="none")
        total = total + (losses * torch.tensor(sequence.weights)).sum()
    total.backward()
    return total.detach()


@every_architecture
def test_packs_exactly_the_models_that_it_can(architecture):
    assert pair(architecture)[1].packs == (architecture not in tiny.PADDED)


@every_architecture
@settings(max_examples=12)
@given(batch=st.lists(weighted(), min_size=1, max_size=6), budget=st.sampled_from([1, 20, 1000]))
def test_loss_and_gradients_match_one_example_at_a_time(architecture, batch, budget):
    plain, fast = pair(architecture)
    fast.model.zero_grad()
    fast.token_budget = budget
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(loss_module._LOGITS_IN_CHUNK, "cpu", 5 * VOCABULARY)
        found = backpropagate(fast, batch)
    torch.testing.assert_close(found, one_at_a_time(plain, batch), atol=1e-5, rtol=1e-5)
    for ours, theirs in zip(fast.model.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
@pytest.mark.parametrize("longest_in_fp32", [0, 99])
def test_gradients_in_bf16_are_the_plain_ones_but_for_rounding(monkeypatch, architecture, longest_in_fp32):
    monkeypatch.setattr(attention, "_LONGEST_IN_FP32", longest_in_fp32)
    monkeypatch.setattr(head, "_ROWS_IN_CACHE", 5)
    plain = tiny.model(architecture, VOCABULARY, spread=0.1)
    fast = Backbone(copy.deepcopy(plain), choose_hardware("cpu", "bf16"))
    batch = [Weighted((1, 2, *range(first, VOCABULARY)), (0.1,) * (VOCABULARY - first + 1)) for first in (3, 6, 20)]
    torch.testing.assert_close(backpropagate(fast, batch), one_at_a_time(plain, batch), atol=0, rtol=0.01)
    for ours, theirs in zip(fast.model.parameters(), plain.parameters(), strict=True):
        assert (ours.grad - theirs.grad).norm() < 0.05 * theirs.grad.norm()


@every_architecture
@settings(max_examples=6)
@given(
    prompts=st.lists(st.tuples(tokens, st.integers(1, 22)), min_size=1, max_size=6),
    budget=st.sampled_from([1, 20, 1000]),
    end=st.integers(0, VOCABULARY - 1),
)
def test_greedy_decoding_matches_generate(architecture, prompts, budget, end):
    plain, fast = pair(architecture)
    fast.token_budget = budget
    for (prompt, most), found in zip(prompts, decode(fast, [Prompt(*p) for p in prompts], end), strict=True):
        inputs = torch.tensor([prompt])
        options = {"max_new_tokens": most, "do_sample": False, "eos_token_id": end, "pad_token_id": end}
        expected = plain.generate(inputs, attention_mask=torch.ones_like(inputs), **options)[0, len(prompt) :].tolist()
        assert found.tokens + [end] * found.ended == expected
        weights = (0.0,) * (len(prompt) - 1) + (1.0,) * len(expected)
        log_probability = -float(one_at_a_time(plain, [Weighted((*prompt, *expected), weights)]))
        assert found.log_probability == pytest.approx(log_probability, abs=1e-3)


@pytest.mark.parametrize("architecture", ["gpt2", "mistral", "mamba"])
@settings(max_examples=8)
@given(prompt=tokens, endings=st.lists(tokens, min_size=1, max_size=4))
def test_ranking_endings_matches_scoring_each(architecture, prompt, endings):
    plain, fast = pair(architecture)
    each = [Weighted(prompt + ending, (0.0,) * (len(prompt) - 1) + (1.0,) * len(ending)) for ending in endings]
    expected = [-float(one_at_a_time(plain, [sequence])) for sequence in each]
    assert log_probabilities(fast, [(prompt, ending) for ending in endings]) == pytest.approx(expected, abs=1e-3)


def test_samples_follow_the_top_k_distribution():
    plain, fast = pair("gpt2")
    fast.token_budget = 1000
    best, allowed = plain(torch.tensor([[1, 2]])).logits[0, -1].detach().topk(3)
    drawn = decode(fast, [Prompt((1, 2), 1, seed) for seed in range(3000)], end=-1, top_k=3)
    frequencies = torch.bincount(torch.tensor([sample.tokens[0] for sample in drawn]), minlength=VOCABULARY) / 3000
    assert float(frequencies[allowed].sum()) == pytest.approx(1)
    torch.testing.assert_close(frequencies[allowed], best.softmax(0), atol=0.03, rtol=0)


def test_a_sample_does_not_depend_on_its_batch():
    fast, prompts = pair("gpt2")[1], [Prompt((1, 2), 20, seed) for seed in range(8)]
    together = [sample.tokens for sample in decode(fast, prompts, end=5, top_k=20)]
    assert together == [decode(fast, [prompt], end=5, top_k=20)[0].tokens for prompt in prompts]
    assert len(set(map(tuple, together))) > 4


def test_decoding_stops_at_the_models_last_position():
    results = decode(pair("gpt2")[1], [Prompt((1,) * 125, 50), Prompt((1,) * 128, 50)], end=-1)
    assert [len(result.tokens) for result in results] == [3, 0]


def test_a_padded_model_writes_past_its_own_end_token_without_a_warning(monkeypatch):
    monkeypatch.setattr("transformers.generation.utils.logger.warning", warn := Mock())
    fast = Backbone(tiny.model("bloom", VOCABULARY, spread=0.3), tiny.runtime().hardware)
    [before] = decode(fast, [Prompt((1, 2), 6)], end=-1)
    fast.model.generation_config.eos_token_id = fast.model.config.eos_token_id = before.tokens[0]
    assert decode(fast, [Prompt((1, 2), 6)], end=-1) == [before]
    assert len(before.tokens) == 6 and not warn.called


def test_logits_changed_in_a_way_we_do_not_know_mean_padding():
    model = tiny.model("llama", VOCABULARY, spread=0.3)
    model.lm_head.register_forward_hook(lambda module, inputs, output: output * 2)
    backbone = Backbone(model, tiny.runtime().hardware)
    assert "differ" in backbone.why_padded
    assert model.config._attn_implementation == "eager"


def test_padding_without_a_mask_draws_no_warning(monkeypatch):
    monkeypatch.setattr("transformers.modeling_utils.logger.warning_once", warn := Mock())
    model = tiny.model("gpt2", VOCABULARY)
    model.config.pad_token_id = 1
    model(input_ids=torch.tensor([[2, 1]]))
    assert warn.call_count == 1
    log_probabilities(Backbone(model, tiny.runtime().hardware), [((1,), (1, 1))])
    assert warn.call_count == 1


@pytest.mark.parametrize("architecture", ["gpt2", "gemma2", "bloom"])
def test_a_teachers_sequences_have_the_gradient_of_the_divergence_from_it(architecture):
    (plain, fast), other = pair(architecture), tiny.model(architecture, VOCABULARY, spread=0.3, seed=1)
    teacher = Teacher(Backbone(copy.deepcopy(other), fast.hardware), 2.0)
    hard, taught = Weighted((1, 2, 3, 2), (0.2, 0.1, 0.2)), Weighted((1, 2, 7, 4), (0.1,) * 3, teacher)
    expected = one_at_a_time(plain, [hard])
    ours, theirs = ((model(torch.tensor([[1, 2, 7]])).logits / 2).log_softmax(-1) for model in (plain, other))
    (divergence := 0.1 * 2**2 * functional.kl_div(ours, theirs, reduction="sum", log_target=True)).backward()
    fast.model.zero_grad()
    torch.testing.assert_close(backpropagate(fast, [hard, taught]), expected + divergence.detach())
    for found, wanted in zip(fast.model.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(found.grad, wanted.grad, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("architecture", ["gpt2", "bloom"])
def test_soft_targets_are_the_models_likeliest_tokens_and_match_plain_cross_entropy(architecture):
    plain, fast = pair(architecture)
    fast.token_budget = 1000
    soft, shorter = likeliest(fast, [((1, 2), (3, 4, 5)), ((1,), (7,))], 3)
    plain.zero_grad()
    fast.model.zero_grad()
    logits = plain(torch.tensor([[1, 2, 3, 4]])).logits[0]
    best, chosen = logits.detach().softmax(-1).topk(3)
    assert [[token for token, _ in place] for place in (*shorter, *soft)] == chosen.tolist()

    targets = torch.zeros_like(logits).scatter_(1, chosen, best)
    targets[0] = 0
    targets[range(4), [2, 3, 4, 5]] += 1 - targets.sum(1)
    expected = functional.cross_entropy(logits, targets)
    expected.backward()
    found = backpropagate(fast, [Weighted((1, 2, 3, 4, 5), (0.25,) * 4, soft=soft)])
    torch.testing.assert_close(found, expected.detach(), atol=1e-4, rtol=0)
    torch.testing.assert_close(fast.model.lm_head.weight.grad, plain.lm_head.weight.grad, atol=1e-4, rtol=0)


@pytest.mark.parametrize("architecture", ["gpt2", "bloom"])
@pytest.mark.parametrize("top_k", [1, 5])
def test_the_tokens_noted_in_decoding_are_the_likeliest_along_the_text(architecture, top_k):
    plain, fast = pair(architecture)
    prompts = [Prompt((1, 2, 3)[: 1 + n % 3], 2 + n, seed=n, noted=n % 4) for n in range(8)]
    end = decode(fast, prompts, -1, top_k=top_k)[7].tokens[3]
    written = decode(fast, prompts, end, top_k=top_k)
    assert written[7].ended and not written[4].noted
    for prompt, one in zip(prompts, written, strict=True):
        if prompt.noted:
            text = (*prompt.tokens, *one.tokens, *[end] * one.ended)
            logits = plain(torch.tensor([text[:-1]])).logits[0, len(prompt.tokens) - 1 :].detach()
            best, chosen = logits.softmax(-1).topk(prompt.noted)
            assert one.likeliest().tokens.tolist() == chosen.tolist()
            torch.testing.assert_close(torch.from_numpy(one.likeliest().probabilities), best, atol=1e-4, rtol=0)
