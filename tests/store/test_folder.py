import json

import pytest

from askfirst import InputError, Learner
from askfirst.store.folder import MANIFEST, ModelFolder
from askfirst.store.models import current_model
from tests import tiny


@pytest.fixture
def path(base, tmp_path):
    learner = Learner.create(tmp_path / "model", base=base, method="finetune", epochs=1, probes=False, keep_versions=2)
    learner.learn(tiny.colours(8), tiny.animals(8))
    return tmp_path / "model"


def names(path):
    return [task.name for task in Learner.open(path).history.tasks]


def test_a_second_writer_is_refused_while_readers_go_on(path):
    with ModelFolder(path).locked():
        with pytest.raises(InputError, match="Another process"):
            Learner.open(path).learn(tiny.signals(8))
        with pytest.raises(InputError, match="Another process"):
            Learner.open(path).undo()
        assert Learner.open(path).evaluate(tiny.colours()).scores["colours"] is not None


def test_a_reader_follows_a_writer_that_prunes_its_version(path):
    reader, attempts = ModelFolder(path), []

    def load():
        attempts.append(reader.version)
        if len(attempts) == 1:
            Learner.open(path).learn(tiny.signals(8), keep_versions=1)
        return reader.files()

    assert reader.read(load).name.startswith("0003-")
    assert len(attempts) == 2


def test_undo_never_deletes_the_only_stage(path):
    Learner.open(path).undo()
    with pytest.raises(InputError, match="no earlier stage"):
        Learner.open(path).undo()
    assert names(path) == ["colours"]


def test_undo_stops_at_what_was_pruned(path):
    Learner.open(path).learn(tiny.signals(8))
    assert len(list((path / "versions").iterdir())) == 2
    Learner.open(path).undo()
    with pytest.raises(InputError, match="no older version"):
        Learner.open(path).undo()
    assert names(path) == ["colours", "animals"]


def test_a_folder_that_is_not_ours_is_never_written_into(base, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    for target in (tmp_path, tmp_path / "thesis.txt"):
        with pytest.raises(InputError, match="not an askfirst model"):
            Learner.create(target, base=base)
    assert [file.name for file in tmp_path.iterdir()] == ["thesis.txt"]


def test_it_holds_only_json_and_safetensors(path):
    assert {file.suffix for file in path.rglob("*") if file.is_file()} - {".lock"} == {".json", ".safetensors"}


def test_a_stored_setting_that_is_unknown_here_is_no_damage(path):
    manifest = json.loads((path / MANIFEST).read_text())
    manifest["created_with"]["from_the_future"] = 1
    (path / MANIFEST).write_text(json.dumps(manifest))
    assert names(path) == ["colours", "animals"]


def test_export_fills_an_empty_folder_and_spares_its_neighbours(path, tmp_path):
    for name in ("out", "out.partial"):
        (tmp_path / name).mkdir()
    inode = (tmp_path / "out").stat().st_ino
    Learner.open(path).export(tmp_path / "out")
    assert (tmp_path / "out").stat().st_ino == inode
    assert (tmp_path / "out" / "model.safetensors").exists()
    assert (tmp_path / "out.partial").exists()


def test_a_quantized_model_is_not_exported(path, tmp_path, monkeypatch):
    learner = Learner.open(path)
    model = current_model(ModelFolder(path), tiny.runtime(), print)
    model.weights.backbone.model.is_quantized = True
    monkeypatch.setattr("askfirst.learner.current_model", lambda *ignored: model)
    with pytest.raises(InputError, match="quantized base"):
        learner.export(tmp_path / "out")


def test_a_newer_format_is_named_as_such(path):
    (path / MANIFEST).write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="newer askfirst"):
        Learner.open(path)


@pytest.mark.parametrize("content", ["", "[]", "{}", '{"format_version": "one"}', '{"format_version": 1}'])
def test_a_damaged_manifest_is_named_as_such(path, content):
    (path / MANIFEST).write_text(content)
    with pytest.raises(InputError, match="damaged"):
        Learner.open(path)


@pytest.mark.parametrize("name", ["model.safetensors", "history.json", "tokenizer.json"])
def test_a_damaged_version_is_named_and_can_be_undone(path, name):
    file = ModelFolder(path).files() / name
    file.write_bytes(file.read_bytes()[:-1] + b"!")
    with pytest.raises(InputError, match=f"damaged: versions/0002-.*/{name}.*askfirst undo"):
        Learner.open(path).ask("red", task="colours")
    Learner.open(path).undo()
    assert names(path) == ["colours"]


def test_a_folder_takes_the_format_of_the_release_that_changes_it(path, monkeypatch):
    monkeypatch.setattr("askfirst.store.folder.FORMAT_VERSION", 4)
    assert ModelFolder(path).format_version == 3
    Learner.open(path).learn(tiny.signals(8))
    assert json.loads((path / MANIFEST).read_text())["format_version"] == 4
