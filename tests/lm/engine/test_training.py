import copy
import re
from dataclasses import replace

import pytest
import torch
from transformers import BertConfig, T5Config

from askfirst.errors import InputError
from askfirst.lm.engine import training
from askfirst.lm.engine.backbone import Backbone
from askfirst.lm.engine.decoding import decode
from askfirst.lm.engine.hardware import choose_hardware
from askfirst.lm.engine.loading import load_pretrained
from askfirst.lm.engine.lora import add_adapters
from askfirst.lm.engine.loss import backpropagate
from askfirst.lm.engine.optimizer import Optimisation
from askfirst.lm.engine.sequences import Prompt, Weighted
from tests import tiny

SETTINGS = Optimisation(lr=3e-3, epsilon=1e-4, weight_decay=0.1, warmup=0.2, clip=0.5)
BATCHES = [
    [Weighted((1, 2, 3 + row, 9 + step % 3, 5, 6), (0.0, 0.0, 0.05, 0.1, 0.1)) for row in range(4)]
    for step in range(10)
]


def backbone(architecture="gpt2", precision="fp32", device="cpu"):
    return Backbone(tiny.model(architecture, 24), choose_hardware(device, precision))


def plain_loss(model, batch):
    tokens = torch.tensor([sequence.tokens for sequence in batch])
    losses = torch.nn.functional.cross_entropy(model(tokens[:, :-1]).logits.mT, tokens[:, 1:], reduction="none")
    return (losses * torch.tensor([sequence.weights for sequence in batch])).sum()


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_the_loop_matches_plain_adamw_with_clipping(architecture):
    fast, plain, losses = backbone(architecture), tiny.model(architecture, 24), []
    groups = [{"params": [p], "weight_decay": 0.1 * (p.ndim > 1)} for p in plain.parameters()]
    optimizer = torch.optim.AdamW(groups, eps=1e-4)
    for step, batch in enumerate(BATCHES):
        for group in optimizer.param_groups:
            group["lr"] = 3e-3 * min((step + 1) / 2, (10 - step) / 9)
        losses.append(plain_loss(plain, batch))
        losses[-1].backward()
        assert torch.nn.utils.clip_grad_norm_(plain.parameters(), 0.5) > 0.5
        optimizer.step()
        optimizer.zero_grad()
    assert training.train(fast, BATCHES, SETTINGS, 0).losses == pytest.approx(
        [loss.item() for loss in losses], abs=1e-5
    )
    torch.testing.assert_close(fast.model.state_dict(), plain.state_dict(), atol=1e-5, rtol=0)


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "bloom"])
def test_frozen_embeddings_match_a_plain_loop(architecture):
    fast, plain = backbone(architecture), tiny.model(architecture, 24)
    settings = replace(SETTINGS, weight_decay=0.0, new_tokens=(2,), words=(2, 5))
    tables = {plain.get_input_embeddings().weight, plain.get_output_embeddings().weight}
    starts = {weight: weight.detach().clone() for weight in plain.parameters()}
    optimizer = torch.optim.AdamW(plain.parameters(), eps=1e-4, weight_decay=0)
    for step, batch in enumerate(BATCHES):
        optimizer.param_groups[0]["lr"] = settings.rate(step, 10)
        plain_loss(plain, batch).backward()
        for table in tables:
            table.grad[[token for token in range(24) if token not in (2, 5)]] = 0
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 0.5)
        optimizer.step()
        optimizer.zero_grad()
    training.train(fast, BATCHES, settings, 0)
    torch.testing.assert_close(fast.model.state_dict(), plain.state_dict(), atol=1e-5, rtol=0)
    moved = fast.model.get_input_embeddings().weight != starts[plain.get_input_embeddings().weight]
    assert moved.any(1).nonzero()[:, 0].tolist() == [2, 5]


@pytest.mark.parametrize("architecture", ["gpt2", "gemma2"])
def test_bounding_memory_does_not_change_the_result(architecture):
    bounded = backbone(architecture)
    bounded.token_budget = 6
    found = training.train(bounded, BATCHES, replace(SETTINGS, gradient_checkpointing=True), 0).losses
    assert found == pytest.approx(training.train(backbone(architecture), BATCHES, SETTINGS, 0).losses, abs=1e-5)


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "gemma2"])
def test_lora_gradients_match_autograd_and_reach_the_new_tokens(architecture):
    model = tiny.model(architecture, 24)
    add_adapters(model, 2, [2, 5], seed=0)
    plain, fast = copy.deepcopy(model).eval(), Backbone(model, tiny.runtime().hardware)
    del plain.get_input_embeddings().token_adapter.forward  # back to PEFT's own
    assert fast.packs
    plain_loss(plain, BATCHES[0]).backward()
    backpropagate(fast, BATCHES[0])
    expected = {name: weight.grad for name, weight in plain.named_parameters() if weight.requires_grad}
    torch.testing.assert_close({name: w.grad for name, w in fast.trainable().items()}, expected, atol=1e-5, rtol=1e-4)
    assert all(gradient.any() for name, gradient in expected.items() if "trainable_tokens" in name)


@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_only_the_new_tokens_rows_take_longer_steps(architecture, lora):
    def steps(multiplier):
        model = tiny.model(architecture, 24)
        if lora:
            add_adapters(model, 2, [5, 2, 7], seed=0)
        fast = Backbone(model, tiny.runtime().hardware)
        before = copy.deepcopy(fast.trainable())
        training.train(fast, BATCHES[:1], replace(SETTINGS, new_tokens=(2,), new_token_pace=multiplier), 0)
        return {name: (weight - before[name]).detach() for name, weight in fast.trainable().items()}

    expected = steps(1)
    tables = [name for name in expected if re.search("wte|embed_tokens|lm_head", name)]
    assert len(tables) == (1 if architecture == "gpt2" else 2)
    for name in tables:
        assert expected[name][1 if lora else 2].any()
        expected[name][1 if lora else 2] *= 10
    torch.testing.assert_close(steps(10), expected, atol=1e-6, rtol=0)


class Memory:
    def __init__(self):
        self.saved = []

    def load(self):
        return self.saved[-1] if self.saved else None

    def save(self, tensors):
        self.saved.append(copy.deepcopy(tensors))


@pytest.mark.parametrize("held", [{}, {"words": (3, 6), "new_tokens": (2, 5), "new_token_pace": 3}])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_resumed_run_ends_as_an_uninterrupted_one(monkeypatch, precision, held):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    whole, resumed, memory = backbone(), backbone(precision=precision), Memory()
    settings = replace(SETTINGS, dropout=0.2, **held)
    hooks = [[tiny.anchor(one, [(1, 7, 8)], [(1, 2, 3)], settings)] if held else [] for one in (whole, resumed)]
    expected = training.train(whole, BATCHES, settings, 0, checkpoint=memory, hooks=hooks[0]).losses
    del memory.saved[4:]
    steps = []
    found = training.train(
        resumed, BATCHES, settings, 0, checkpoint=memory, hooks=hooks[1], progress=lambda done, *_: steps.append(done)
    )
    assert steps == [5, 6, 7, 8, 9, 10]
    assert found.losses == pytest.approx(expected, abs=0 if precision == "fp32" else 0.1)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=tiny.on_a_gpu)])
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_half_precision_follows_fp32(device, precision, architecture):
    half, full = backbone(architecture, precision, device), backbone(architecture)
    assert half.packs
    expected = training.train(full, BATCHES * 3, SETTINGS, 0).losses
    assert training.train(half, BATCHES * 3, SETTINGS, 0).losses == pytest.approx(expected, abs=0.05)
    assert {weight.dtype for weight in half.model.parameters()} == {torch.float32}
    assert decode(half, [Prompt((1, 2, 3, 9), 2)], end=0)[0].tokens == [5, 6]


def test_fp16_skips_a_step_that_overflows_and_goes_on():
    huge = [[Weighted(sequence.tokens, (1e3,) * 5) for sequence in BATCHES[0]]]
    losses = training.train(backbone(precision="fp16"), huge + [BATCHES[0]] * 5, SETTINGS, 0).losses
    assert losses[1] == pytest.approx(plain_loss(tiny.model("gpt2", 24), BATCHES[0]).item(), abs=0.01)
    assert losses[-1] < losses[1]


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=tiny.on_a_gpu)])
def test_a_step_never_waits_for_the_gpu(device):
    def forbid_waiting(done, steps, loss):
        torch.cuda.set_sync_debug_mode("error" if done < len(BATCHES) - 1 else "default")

    try:
        losses = training.train(backbone("gpt2", "auto", device), BATCHES, SETTINGS, 0, progress=forbid_waiting).losses
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert losses[-1] < losses[0]


@pytest.mark.parametrize(("flags", "expected"), [({"avx2": True}, "fp32"), ({"avx512_bf16": True}, "bf16")])
def test_bf16_is_chosen_only_where_the_cpu_has_it(monkeypatch, flags, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: flags)
    assert choose_hardware("cpu").precision == expected


@pytest.mark.parametrize(("device", "precision"), [("cuda:99", "auto"), ("gpu", "auto"), ("cpu", "int4")])
def test_hardware_that_is_not_there_is_refused(device, precision):
    with pytest.raises(InputError, match="Use auto"):
        choose_hardware(device, precision)


@pytest.mark.parametrize(("config", "reason"), [(BertConfig(), "an encoder,"), (T5Config(), "an encoder-decoder")])
def test_other_kinds_of_model_are_refused_with_the_reason(tmp_path, config, reason):
    config.save_pretrained(tmp_path)
    with pytest.raises(InputError, match=reason):
        load_pretrained(str(tmp_path))


def test_pickled_weights_are_never_opened(tmp_path):
    tiny.save_base(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    torch.save(tiny.model().state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="safetensors"):
        load_pretrained(str(tmp_path))


def test_half_precision_checkpoints_get_fp32_master_weights(tmp_path):
    tiny.save_base(tmp_path)
    tiny.model().bfloat16().save_pretrained(tmp_path)
    assert load_pretrained(str(tmp_path))[0].dtype == torch.float32


def test_no_kernels_are_fetched_from_the_hub(tmp_path):
    model, _ = load_pretrained(tiny.save_base(tmp_path, "llama"))
    assert not model.use_kernels
