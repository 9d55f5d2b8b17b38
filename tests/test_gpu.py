"""Whole streams on a GPU."""

import pytest

from askfirst import Learner
from tests import tiny

pytestmark = tiny.on_a_gpu


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        ("gpt2", {}),
        ("llama", {"format": "chat", "keep_base": 0.05}),
        ("llama", {"gradient_checkpointing": True, "precision": "fp16"}),
    ],
)
def test_a_stream_is_learned_and_remembered(tmp_path, architecture, options):
    base = tiny.save_base(tmp_path / "base", architecture, spread=0.1)
    learner = Learner.create(tmp_path / "model", base=base, epochs=20, lr=5e-3, gamma=0.5, top_k=8, **options)
    result = learner.learn(tiny.signals(96), tiny.animals(96))
    assert "CPU" not in result.stages[-1].hardware
    assert min(result.scores.values()) > 70


def test_the_label_memory_and_the_weights_both_answer_and_move_to_another_base(tmp_path):
    base, encoder = tiny.save_base(tmp_path / "base", spread=0.1), tiny.save_encoder(tmp_path / "encoder")
    settings = {"epochs": 20, "lr": 5e-3, "top_k": 8, **tiny.FROM_NOTHING}
    learner = Learner.create(tmp_path / "model", base=base, encoder=encoder, gamma=0.5, **settings)
    result = learner.learn(tiny.signals(96), tiny.animals(96))
    assert min(*result.scores.values(), result.stages[-1].weights_alone["signals"]) > 70
    moved = learner.rebase(tmp_path / "moved", base=tiny.save_base(tmp_path / "llama", "llama", spread=0.1), **settings)
    assert moved.ask("one big old wet red", task="signals") == "stop"


@pytest.mark.parametrize("options", [{"method": "o-lora"}, {"method": "ewc"}, {"method": "l2kd"}, {"lora": 8}])
def test_a_second_stage_has_the_loss_that_it_has_on_a_cpu(tmp_path, options):
    base, losses = tiny.save_base(tmp_path / "base", spread=0.1), []
    for device in ("cpu", "cuda"):
        learner = Learner.create(tmp_path / device, base=base, device=device, precision="fp32", epochs=10, lr=2e-3)
        losses.append(learner.learn(tiny.colours(96), tiny.animals(96), **options).stages[-1].loss)
    assert losses[1] == pytest.approx(losses[0], rel=0.2)
