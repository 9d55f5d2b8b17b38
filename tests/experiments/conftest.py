import pytest

from askfirst.method.recipes import RECIPES
from askfirst.tasks import METRICS
from tests.experiments.lab import Lab


@pytest.fixture
def lab(tmp_path, base):
    return Lab(tmp_path, base)


@pytest.fixture(autouse=True)
def _forget_plugins(monkeypatch):
    monkeypatch.setattr("askfirst.plugins._LOADED", {})
    before = [(registry, dict(registry)) for registry in (RECIPES, METRICS)]
    yield
    for registry, content in before:
        registry.clear()
        registry.update(content)
