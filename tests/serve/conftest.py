import shutil

import pytest

from askfirst import Learner
from tests import tiny
from tests.serve.running import Server


@pytest.fixture(scope="session")
def desk(tmp_path_factory):
    """A model that knows a task with labels, which has a label memory, and one with free answers."""
    folder = tmp_path_factory.mktemp("served")
    parts = {"base": tiny.save_base(folder / "base", spread=0.1), "encoder": tiny.save_encoder(folder / "encoder")}
    learner = Learner.create(folder / "desk", **parts, epochs=12, lr=0.01, probes=False, precision="fp32")
    learner.learn(tiny.signals(), tiny.colours())
    return folder / "desk"


@pytest.fixture
def own_desk(desk, tmp_path):
    return shutil.copytree(desk, tmp_path / "desk")


@pytest.fixture(scope="module")
def server(desk):
    with Server(desk) as running:
        yield running
