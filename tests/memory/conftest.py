import numpy
import pytest

from askfirst import Learner
from askfirst.memory.arrays import unit
from tests import tiny


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return tiny.save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture
def events():
    return []


@pytest.fixture
def new(tmp_path, events):
    return Learner.create(tmp_path / "new", method="memory", listener=events.append)


def notes_of(events):
    return " ".join(getattr(event, "text", "") for event in events)


def blobs(count, labels=4, noise=1.0, seed=0, width=64):
    """Each row's label, and unit vectors that lie around one point for each label."""
    middles = numpy.random.default_rng(0).standard_normal((labels, width))
    truth = numpy.arange(count) % labels
    vectors = middles[truth] + noise * numpy.random.default_rng(seed + 1).standard_normal((count, width))
    return truth, unit(vectors).astype(numpy.float32)
