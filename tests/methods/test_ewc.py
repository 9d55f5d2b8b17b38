import pytest
import torch

from askfirst.methods.ewc import OnlineEWC


def test_the_penalty_follows_its_definition_as_the_embeddings_grow():
    ewc = OnlineEWC(strength=10, decay=0.5)
    first = {"w": torch.tensor([1.0, 2.0])}
    assert ewc.value(first, {}) is None
    kept = ewc.keep(first, {}, iter([{"w": torch.tensor([1.0, 0.0])}, {"w": torch.tensor([3.0, 2.0])}]))
    grown = {"w": torch.tensor([2.0, 4.0, 9.0])}
    assert ewc.value(grown, kept).item() == pytest.approx(10 / 2 * (5 * 1 + 2 * 4))
    kept = ewc.keep(grown, kept, iter([{"w": torch.ones(3)}]))
    assert kept["fisher/w"].tolist() == [3.5, 2.0, 1.0]
    assert ewc.value(grown, kept).item() == 0
