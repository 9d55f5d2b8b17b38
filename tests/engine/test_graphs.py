"""Recorded passes against ordinary ones. On a CPU a "recording" is the pass itself, so only CUDA's part is left."""

import random
from types import SimpleNamespace

import pytest
import torch
from torch.cuda import CUDAGraph

from askfirst.engine import graphs, training
from askfirst.engine.backbone import Backbone
from askfirst.engine.hardware import choose_hardware
from askfirst.engine.lora import add_adapters
from askfirst.engine.loss import backpropagate
from askfirst.engine.optimizer import Optimisation
from askfirst.engine.sequences import Weighted
from tests import tiny

DEVICES = ["cpu", pytest.param("cuda", marks=tiny.on_a_gpu)]


class Repeater:
    def record(self, *passes):
        for run in passes:
            run()
        return list(passes)


def batch(seed, rows):
    chance = random.Random(seed)
    made = [(1, 2, *chance.choices(range(3, 24), k=chance.randint(1, 40))) for _ in range(rows)]
    return [Weighted(tokens, tuple(chance.random() / 50 for _ in tokens[1:])) for tokens in made]


def gradients(backbone):
    return {name: weight.grad.clone() for name, weight in backbone.trainable().items()}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("architecture", "lora"), [("gpt2", 0), ("llama", 0), ("gemma2", 0), ("llama", 2)])
def test_a_replayed_pass_gives_the_ordinary_gradient(device, architecture, lora):
    model = tiny.model(architecture, 24)
    if lora:
        add_adapters(model, lora, [1, 2], 0)
    backbone = Backbone(model, choose_hardware(device, "fp32"))
    replayed = graphs.Graphs(backbone, Repeater() if device == "cpu" else graphs.Recorder(backbone.device))
    # Shapes return with fewer rows, a small budget adds up several passes, and the last batch fits no recording.
    for seed, (rows, budget) in enumerate([(8, 512), (20, 999), (3, 512), (19, 999), (20, 100), (300, 99999)]):
        backbone.token_budget = budget
        backbone.model.zero_grad()
        loss, expected = backpropagate(backbone, batch(seed, rows)), gradients(backbone)
        replayed.zero_gradients()
        torch.testing.assert_close(backpropagate(backbone, batch(seed, rows), graphs=replayed), loss)
        torch.testing.assert_close(gradients(backbone), expected, atol=1e-4, rtol=1e-3)
    assert len(replayed.recorded) > 1


@pytest.mark.parametrize("device", DEVICES[1:])
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("held", [{}, {"dropout": 0.1}, {"words": (2, 3), "new_tokens": (1,), "still_layers": 1}])
def test_training_from_graphs_follows_ordinary_training(monkeypatch, device, precision, held):
    settings = Optimisation(lr=3e-3, epsilon=1e-4, weight_decay=0.1, warmup=0.2, clip=0.5, **held)
    batches = [batch(step % 3, 8 + step // 30) for step in range(60)]
    losses, replays, replay = [], [], CUDAGraph.replay
    penalty = SimpleNamespace(
        loss=lambda weights: sum(weight.square().mean() for weight in weights.values()) / 100,
        after_step=lambda done, steps: None,
    )
    monkeypatch.setattr(CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    for fewest in (1, 1000):
        monkeypatch.setattr(graphs, "_FEWEST_STEPS", fewest)
        backbone = Backbone(tiny.model("gpt2", 24), choose_hardware(device, precision))
        losses.append(training.train(backbone, batches, settings, 0, hooks=[penalty]).losses)
    assert len(replays) == 2 * len(batches)
    assert losses[0] == pytest.approx(losses[1], rel=0.05 if "dropout" in held else 0.01)
    assert sum(losses[0][21:30]) < 0.98 * sum(losses[0][:9])


@pytest.mark.parametrize("device", DEVICES[1:])
def test_a_model_that_waits_for_the_gpu_is_not_recorded(device):
    backbone = Backbone(tiny.model("gpt2", 24), choose_hardware(device, "fp32"))
    backbone.model.base_model.ln_f.register_forward_hook(lambda layer, inputs, output: output * bool(output.any()))
    loss, expected = backpropagate(backbone, batch(0, 8)), gradients(backbone)
    replayed = graphs.Graphs(backbone, graphs.Recorder(backbone.device))
    replayed.zero_gradients()
    torch.testing.assert_close(backpropagate(backbone, batch(0, 8), graphs=replayed), loss)
    torch.testing.assert_close(gradients(backbone), expected, atol=1e-4, rtol=1e-3)
    assert not replayed.recorded
