import pytest

from askfirst.data import METRICS
from askfirst.methods.recipes import RECIPES
from askfirst.store.weights import save_weights
from tests import tiny
from tests.research.experiments.lab import Lab


@pytest.fixture(scope="session")
def writer(tmp_path_factory, base):
    """A tiny base that writes well-formed samples. With a random one, every kind of replay would come out empty."""
    folder = tmp_path_factory.mktemp("writer")
    settings = {"epochs": 10, "lr": 0.005, "batch_size": 4} | tiny.FROM_NOTHING
    save_weights(tiny.trained([tiny.colours(40, seed=5)], base=base, **settings), folder)
    return str(folder)


@pytest.fixture
def lab(tmp_path, writer):
    return Lab(tmp_path, writer)


@pytest.fixture(autouse=True)
def _forget_plugins(monkeypatch):
    monkeypatch.setattr("askfirst.methods.plugins._LOADED", {})
    before = [(registry, dict(registry)) for registry in (RECIPES, METRICS)]
    yield
    for registry, content in before:
        registry.clear()
        registry.update(content)
