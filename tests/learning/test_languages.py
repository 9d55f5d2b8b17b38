"""The choice of an encoder for texts that are not in Latin script."""

import shutil

import pytest

from askfirst import Example, InputError, Learner, Task
from askfirst.learning import languages
from tests import tiny


def written_with(word):
    rows = [Example("Which signal?", f"{word} {word} {row.context[-5:]} {at}", row.answers) for at, row in ROWS]
    return Task("more", tuple(rows))


ROWS = list(enumerate(tiny.signals().train))


@pytest.fixture
def encoders(tmp_path, monkeypatch):
    english = str(tiny.save_encoder(tmp_path / "english"))
    multilingual = str(shutil.copytree(english, tmp_path / "multilingual"))
    monkeypatch.setattr(languages, "ENGLISH", english)
    monkeypatch.setattr(languages, "MULTILINGUAL", multilingual)
    return english, multilingual


@pytest.mark.parametrize(
    ("word", "named", "chosen"),
    [("посылка", False, 1), ("荷物が届かない", False, 1), ("Größenänderung", False, 0), ("посылка", True, 0)],
)
def test_a_new_model_takes_the_encoder_that_reads_its_script(tmp_path, encoders, word, named, chosen):
    learner = Learner.create(tmp_path / "m", method="memory", encoder=encoders[0])
    learner.learn(written_with(word), **({"encoder": encoders[0]} if named else {}))
    assert learner.history.settings.encoder == encoders[chosen]


def test_a_later_file_in_another_script_is_refused(tmp_path, encoders):
    learner = Learner.create(tmp_path / "m", method="memory", encoder=encoders[0])
    learner.learn(tiny.signals())
    with pytest.raises(InputError, match="not in Latin script"):
        learner.learn(written_with("посылка"))
    assert len(learner.history.stages) == 1
