"""The converted encoder, against the original."""

import shutil

import numpy
import pytest

from askfirst.memory.encoder import Encoder, Placement
from askfirst.memory.onnx_encoder import GRAPH, OnnxEncoder
from askfirst.memory.original_encoder import OriginalEncoder
from tests import tiny

TEXTS = [row.context[: 3 + 2 * number] for number, row in enumerate(tiny.signals().train)] + ["red " * 900]


def test_it_is_converted_once_and_again_only_if_damaged(encoder, tmp_path, monkeypatch):
    monkeypatch.setenv("ASKFIRST_CACHE", str(tmp_path))
    found = (converted := Encoder(encoder, None, Placement("cpu"))).vectors(TEXTS)
    assert isinstance(converted.runner, OnnxEncoder)
    wanted = OriginalEncoder(encoder, None, "cpu", False).vectors(TEXTS)
    assert numpy.square(found - wanted).mean() < 0.02 * wanted.var(0).mean()
    with monkeypatch.context() as patch:
        patch.setattr("askfirst.memory.encoder._original", pytest.fail)
        assert (Encoder(encoder, None, Placement("cpu")).vectors(TEXTS) == found).all()
    next(tmp_path.rglob(GRAPH)).write_bytes(b"cut short")
    assert (Encoder(encoder, None, Placement("cpu")).vectors(TEXTS) == found).all()


def test_a_text_s_vector_does_not_depend_on_its_batch(encoder):
    runner = Encoder(encoder, None, Placement("cpu")).runner
    alone = numpy.concatenate([runner.vectors([text]) for text in TEXTS])
    numpy.testing.assert_allclose(runner.vectors(TEXTS), alone, atol=1e-6)


@pytest.mark.parametrize("fault", ["export", "cache"])
def test_one_that_cannot_be_converted_runs_as_it_is(encoder, tmp_path, monkeypatch, fault):
    own = shutil.copytree(encoder, tmp_path / "encoder")
    monkeypatch.setenv("ASKFIRST_CACHE", str(tmp_path if fault == "export" else own / "config.json"))
    monkeypatch.setattr("torch.onnx.export", lambda *given, **more: 1 / 0)
    loaded = Encoder(str(own), None, Placement("cpu"))
    assert isinstance(loaded.runner, OriginalEncoder) and loaded.vectors(TEXTS).shape == (len(TEXTS), 32)
