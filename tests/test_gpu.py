"""Whole streams on a GPU, under the default method and with a task that has labels."""

import pytest

from askfirst import Learner
from tests import tiny

pytestmark = tiny.on_a_gpu


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        ("gpt2", {}),
        ("llama", {"format": "chat", "keep_base": 0}),
        ("llama", {"gradient_checkpointing": True, "precision": "fp16"}),
    ],
)
def test_a_stream_is_learned_and_remembered(tmp_path, architecture, options):
    base = tiny.save_base(tmp_path / "base", architecture, "format" in options, spread=0.1)
    options = options | {"encoder": tiny.save_encoder(tmp_path / "encoder")}
    learner = Learner.create(tmp_path / "model", base=base, epochs=20, lr=5e-3, gamma=0.5, top_k=8, **options)
    result = learner.learn(tiny.signals(96), tiny.animals(96))
    assert "CPU" not in result.stages[-1].hardware
    assert min(result.scores.values()) > 70
