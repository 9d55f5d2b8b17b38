from types import SimpleNamespace

import pytest
import torch

from askfirst.methods.ewc import OnlineEWC
from askfirst.training.part import with_state


def test_the_penalty_follows_its_definition_as_the_embeddings_grow(monkeypatch):
    def end_stage(weights, gradients):
        monkeypatch.setattr("askfirst.methods.ewc.example_gradients", lambda stage, training: iter(gradients))
        backbone = SimpleNamespace(trainable=lambda: weights)
        ewc.after_stage(SimpleNamespace(model=SimpleNamespace(backbone=backbone)), None)

    [ewc], first = with_state([OnlineEWC(strength=10, decay=0.5)], {}), {"w": torch.tensor([1.0, 2.0])}
    assert ewc.loss(first) is None
    end_stage(first, [{"w": torch.tensor([1.0, 0.0])}, {"w": torch.tensor([3.0, 2.0])}])
    grown = {"w": torch.tensor([2.0, 4.0, 9.0])}
    assert ewc.loss(grown).item() == pytest.approx(10 / 2 * (5 * 1 + 2 * 4))
    end_stage(grown, [{"w": torch.ones(3)}])
    assert ewc.state["fisher/w"].tolist() == [3.5, 2.0, 1.0]
    assert ewc.loss(grown).item() == 0
