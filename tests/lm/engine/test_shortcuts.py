"""Sampled softmax, frozen layers and early stopping, each against the plain way."""

import copy
from dataclasses import replace

import pytest
import torch

from askfirst.lm.engine import training
from askfirst.lm.engine.backbone import Backbone
from askfirst.lm.engine.hardware import choose_hardware
from askfirst.lm.engine.loss import backpropagate
from askfirst.lm.engine.probabilities import AnswerProbabilities
from askfirst.lm.engine.sampled_softmax import Candidates
from askfirst.lm.engine.sequences import Weighted
from askfirst.lm.engine.stopping import Stopping
from tests import tiny
from tests.lm.engine.test_training import BATCHES, SETTINGS, Memory, backbone, plain_loss

VOCABULARY = 200
BATCH = [Weighted((1, 2, 3 + row, 90, 5), (0.0, 0.1, 0.1, 0.2), watched=row) for row in range(3)]


def pair(architecture):
    plain = tiny.model(architecture, VOCABULARY, spread=0.3)
    return plain, Backbone(copy.deepcopy(plain), tiny.runtime().hardware)


def logits_of(model):
    return model(torch.tensor([sequence.tokens[:-1] for sequence in BATCH])).logits


def candidates_of(fast, size=32):
    return Candidates.of(fast, [sequence.tokens for sequence in BATCH], size)


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "gemma2", "phi"])
def test_a_sampled_softmax_s_gradient_is_that_of_a_softmax_over_its_tokens(architecture):
    plain, fast = pair(architecture)
    draw = candidates_of(fast).draw(BATCH, seed=0)
    assert len(draw.tokens) == 32
    offsets = torch.full((VOCABULARY,), -torch.inf).index_copy(0, draw.tokens, draw.offsets)
    targets = torch.tensor([sequence.tokens[1:] for sequence in BATCH])
    losses = torch.nn.functional.cross_entropy((logits_of(plain) + offsets).mT, targets, reduction="none")
    (expected := (losses * torch.tensor([sequence.weights for sequence in BATCH])).sum()).backward()
    torch.testing.assert_close(backpropagate(fast, BATCH, candidates=draw), expected.detach(), atol=1e-5, rtol=1e-5)
    for ours, theirs in zip(fast.model.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-5, rtol=1e-4)


def test_a_sampled_softmax_estimates_the_normaliser_without_bias():
    plain, fast = pair("gpt2")
    candidates, probs = candidates_of(fast), logits_of(plain).detach().flatten(0, 1).softmax(-1)
    draws = [candidates.draw(BATCH, seed) for seed in range(2000)]
    assert probs[:, draws[0].tokens].sum(1).mean() < 0.8
    estimates = torch.stack([probs[:, draw.tokens] @ draw.offsets.exp() for draw in draws])
    torch.testing.assert_close(estimates.mean(0), torch.ones(len(probs)), atol=0.03, rtol=0)


def test_a_sampled_softmax_has_every_soft_target_and_gives_way_to_a_step_that_needs_most_tokens():
    candidates = candidates_of(pair("gpt2")[1])
    draw = candidates.draw([replace(BATCH[0], soft=[[(150, 0.1), (151, 0.2)]])], 0)
    assert {2, 3, 90, 5, 150, 151} <= set(draw.tokens[draw.offsets == 0].tolist())
    assert candidates.draw([Weighted(tuple(range(120)), (0.1,) * 119)], 0) is None


@pytest.mark.parametrize("architecture", ["gpt2", "mamba"])
@pytest.mark.parametrize("own", [False, True])
def test_an_open_rest_is_one_more_class_and_leaves_the_targets_own_model_at_rest(architecture, own):
    plain, fast = pair(architecture)
    giver = plain if own else tiny.model(architecture, VOCABULARY, spread=0.3, seed=1)
    probs, tokens = logits_of(giver).detach().softmax(-1).topk(3)
    soft = [
        [list(zip(t.tolist(), s.tolist(), strict=True)) for t, s in zip(*row, strict=True)]
        for row in zip(tokens, probs, strict=True)
    ]
    batch = [replace(sequence, soft=places, open_rest=True) for sequence, places in zip(BATCH, soft, strict=True)]
    ours = logits_of(plain).softmax(-1).gather(-1, tokens)
    losses = -(probs * ours.log()).sum(-1) - (1 - probs.sum(-1)) * (1 - ours.sum(-1)).log()
    (expected := (losses * torch.tensor([sequence.weights for sequence in BATCH])).sum()).backward()
    torch.testing.assert_close(backpropagate(fast, batch), expected.detach(), atol=1e-5, rtol=1e-5)
    for found, wanted in zip(fast.model.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(found.grad, wanted.grad, atol=1e-4, rtol=1e-3)
    assert (max(weight.grad.abs().max() for weight in fast.model.parameters()) < 1e-3) == own


@pytest.mark.parametrize("checkpointing", [False, True])
@pytest.mark.parametrize("architecture", ["gpt2", "llama", "bloom"])
def test_frozen_layers_match_a_plain_loop(architecture, checkpointing):
    fast, plain = backbone(architecture), tiny.model(architecture, 24)
    settings = replace(SETTINGS, weight_decay=0.0, frozen_layers=1, new_tokens=(2,), words=(2,))
    second_layer = getattr(plain.base_model, "layers" if architecture == "llama" else "h")[1]
    second_layer.register_forward_pre_hook(lambda layer, inputs: (inputs[0].detach(), *inputs[1:]))
    optimizer = torch.optim.AdamW(plain.parameters(), eps=1e-4, weight_decay=0)
    for step, batch in enumerate(BATCHES):
        optimizer.param_groups[0]["lr"] = settings.rate(step, 10)
        plain_loss(plain, batch).backward()
        plain.get_output_embeddings().weight.grad[[token for token in range(24) if token != 2]] = 0
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 0.5)
        optimizer.step()
        optimizer.zero_grad()
    training.train(fast, BATCHES, replace(settings, gradient_checkpointing=checkpointing), 0)
    torch.testing.assert_close(fast.model.state_dict(), plain.state_dict(), atol=1e-5, rtol=0)
    assert all(weight.requires_grad for weight in fast.model.parameters())


@pytest.mark.parametrize("architecture", ["gpt2", "mamba"])
def test_the_probabilities_are_those_of_the_watched_answers(architecture):
    plain, fast = pair(architecture)
    probs, answers = logits_of(plain).detach().softmax(-1), AnswerProbabilities(fast.device)
    backpropagate(fast, BATCH, answers=answers)
    expected = probs[1, 3, 5] + probs[2, 2, 90] * probs[2, 3, 5]
    assert answers.totals.tolist() == pytest.approx([float(expected), 2], rel=1e-3)


@pytest.mark.parametrize(
    ("means", "epochs"),
    [([], 9), ([0.3, 0.85], 3), ([0.3, 0.85, 0.7], 3), ([0.6, 0.7], 9), ([0.6, 0.61], 3), ([0.1, 0.1, 0.1], 9)],
)
def test_training_ends_an_epoch_after_the_answers_are_learned_or_level_off(means, epochs):
    totals = [(4 * mean, 4) for mean in means for _ in range(2)]
    assert Stopping(epoch=2, enough=0.8).steps(totals, most=18) == 2 * epochs


@pytest.mark.parametrize(("guessing", "means", "epochs"), [(0.82, [0.8, 0.83, 0.83, 0.92], 5), (0.5, [0.5] * 3, 9)])
def test_answers_that_are_only_guessed_are_not_learned(guessing, means, epochs):
    assert Stopping(1, 0.8, guessing).steps([(mean, 1) for mean in means], most=9) == epochs


@pytest.mark.parametrize("interrupted", [3, 10, -3])
def test_a_run_that_stops_early_resumes_exactly(monkeypatch, interrupted):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    whole, resumed, memory = backbone(), backbone(), Memory()
    batches = [[replace(sequence, watched=2) for sequence in batch] for batch in BATCHES * 10]
    candidates = Candidates.of(whole, [sequence.tokens for sequence in BATCHES[0]], 20)
    settings = replace(
        SETTINGS, lr=0.01, warmup=0.05, stopping=Stopping(5, 0.5), frozen_layers=1, candidates=candidates
    )
    expected = training.train(whole, batches, settings, 0, checkpoint=memory).losses
    assert 10 < len(expected) < len(batches) and len(expected) % 5 == 0
    del memory.saved[interrupted:]
    assert training.train(resumed, batches, settings, 0, checkpoint=memory).losses == expected
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)


def test_a_run_that_may_stop_holds_its_rate_until_the_last_epoch():
    settings = replace(SETTINGS, lr=1.0, warmup=0.1, stopping=Stopping(4, 0.8))
    assert [settings.rate(step, 16) for step in range(16)] == [0.5, *[1] * 12, 0.75, 0.5, 0.25]


def test_only_half_precision_on_a_cpu_pads_rows_and_by_little():
    half, full = choose_hardware("cpu", "bf16"), choose_hardware("cpu", "fp32")
    assert not any(map(full.spare_rows, range(1024)))
    assert len({rows + half.spare_rows(rows) for rows in range(64, 1024)}) < 40
    assert all(half.spare_rows(rows) <= rows / 8 for rows in range(64, 1024))
