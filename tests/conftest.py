import atexit
import os
from functools import cache
from tempfile import TemporaryDirectory

import pytest
from hypothesis import HealthCheck, settings

from askfirst.memory.encoder import load_encoder
from askfirst.records.settings import Settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Tiny models gain nothing from threads, and the processes that tests start inherit this.
os.environ["OMP_NUM_THREADS"] = "1"


def pytest_configure(config):
    """An encoder takes seconds to convert, so all the workers share one cache."""
    os.environ["ASKFIRST_CACHE"] = str(config.cache.mkdir("askfirst"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Only tests marked `gpu` see one. Many others compare bits, and a GPU adds in no fixed order."""
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("gpu"):
            patch.setenv("CUDA_VISIBLE_DEVICES", "")
            patch.setattr("torch.cuda.is_available", lambda: False)
            patch.setattr("torch.backends.mps.is_available", lambda: False)
        if not item.get_closest_marker("pretrained"):
            patch.setattr("askfirst.memory.encoder.load_encoder", _with_a_tiny_default)
            patch.setattr(
                "askfirst.research.experiments.keys.encoder_revision", lambda name: None if os.sep == name[0] else "0"
            )
        return (yield)


def _with_a_tiny_default(name, revision, runtime):
    return load_encoder(_tiny_encoder() if name == Settings().encoder else name, revision, runtime)


@cache
def _tiny_encoder():
    from tests import tiny

    folder = TemporaryDirectory()
    atexit.register(folder.cleanup)
    return tiny.save_encoder(folder.name)


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    """The folder of a tiny random GPT-2."""
    from tests import tiny

    return tiny.save_base(tmp_path_factory.mktemp("base"))


def pytest_make_parametrize_id(val):
    """A compressed file holds the time of day, and parallel workers must agree on every test's name."""
    return "bytes" if isinstance(val, bytes) else None
