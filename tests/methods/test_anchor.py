import math

import pytest
import torch
from transformers.pytorch_utils import Conv1D

from askfirst.lm.engine import moments
from askfirst.lm.engine.backbone import Backbone
from askfirst.lm.engine.hardware import choose_hardware
from askfirst.lm.engine.optimizer import Optimisation
from tests import tiny

SETTINGS = Optimisation(lr=1e-3, epsilon=1e-8, weight_decay=0, warmup=0.1, clip=1)
OLD, NEW = [(1, 4, 5, 6), (2, 7, 8, 9)], [(3, 11, 12, 13), (10, 14, 15, 16)]


def moved(model):
    noise = torch.Generator().manual_seed(0)
    for weight in model.parameters():
        weight.data += (torch.randn(weight.shape, generator=noise) * 0.01 * (weight.ndim > 1)).to(weight.device)


def plain_moment(model, layer, sequences):
    seen = []
    with layer.register_forward_pre_hook(lambda layer, inputs: seen.append(inputs[0].detach().flatten(0, -2))):
        model(torch.tensor(sequences))
    rows = seen[0].double() / seen[0].norm(dim=1, keepdim=True)
    return rows.T @ rows * rows.shape[1] / len(rows)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=tiny.on_a_gpu)])
@pytest.mark.parametrize("architecture", ["gpt2", "llama", "bloom"])
@pytest.mark.parametrize("block", [None, 20])
def test_a_pull_follows_its_formula(monkeypatch, device, architecture, block):
    if block:
        monkeypatch.setattr(moments, "_block_size", lambda widths: block)
    fast, plain = Backbone(tiny.model(architecture, 24), choose_hardware(device, "fp32")), tiny.model(architecture, 24)
    layers = [layer for layer in plain.base_model.modules() if isinstance(layer, torch.nn.Linear | Conv1D)]
    before = [(plain_moment(plain, one, OLD), plain_moment(plain, one, NEW), one.weight.data.clone()) for one in layers]
    anchor = tiny.anchor(fast, OLD, NEW, SETTINGS)
    moved(fast.model), moved(plain)
    for done in range(1, 8):
        anchor.after_step(done, 20)
    share = 1 - math.exp(-5 * sum(SETTINGS.rate(step, 20) for step in range(4)) / (20 * 1e-3 / 2))
    for layer, (old, new, start) in zip(layers, before, strict=True):
        if block:
            place = torch.arange(len(old)) // block
            old, new = (moment * (place[:, None] == place) for moment in (old, new))
        noticed, move = ((old + 3 * new + 0.1 * torch.eye(len(old))).inverse() @ old).float(), layer.weight.data - start
        layer.weight.data -= share * (noticed @ move if isinstance(layer, Conv1D) else move @ noticed.T)
    torch.testing.assert_close(fast.model.cpu().state_dict(), plain.state_dict(), atol=2e-5, rtol=0)


def test_reading_the_data_shows_progress():
    events = []
    tiny.anchor(Backbone(tiny.model("gpt2", 24), choose_hardware("cpu", "fp32")), OLD, NEW, SETTINGS, events.append)
    finished = [(event.activity, event.total) for event in events if event.done == event.total]
    assert finished == [("reading the old data", len(OLD)), ("reading the new data", len(NEW))]


def test_pulls_undo_a_move_for_the_old_data_and_spare_it_for_the_new():
    backbone = Backbone(tiny.model("gpt2", 24), choose_hardware("cpu", "fp32"))
    layer, seen = backbone.model.base_model.h[0].attn.c_attn, []
    with layer.register_forward_pre_hook(lambda layer, inputs: seen.append(inputs[0][0])):
        anchor = tiny.anchor(backbone, OLD, NEW, SETTINGS)
    start = layer.weight.data.clone()
    moved(backbone.model)
    before = [(inputs @ (layer.weight.data - start)).norm() for inputs in seen]
    for done in range(1, 101):
        anchor.after_step(done, 100)
    old, new = ((inputs @ (layer.weight.data - start)).norm() / was for inputs, was in zip(seen, before, strict=True))
    assert old < 0.2 and new > 0.7


def test_only_a_large_model_is_cut_into_blocks():
    assert moments._block_size([768, 768, 768, 3072] * 12) == 3072
    assert moments._block_size(([4096] * 6 + [14336]) * 32) == 224


def test_an_overflow_in_the_samples_leaves_the_weights_finite():
    backbone = Backbone(tiny.model("gpt2", 24), choose_hardware("cpu", "fp32"))
    with backbone.model.base_model.h[0].ln_2.register_forward_hook(lambda layer, inputs, output: output * math.inf):
        anchor = tiny.anchor(backbone, OLD, NEW, SETTINGS)
    moved(backbone.model)
    anchor.after_step(4, 20)
    assert all(weight.isfinite().all() for weight in backbone.model.parameters())
