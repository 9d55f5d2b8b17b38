import hashlib
import json
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from askfirst.data import BENCHMARKS, TaskSource, load_task, reload_test, score
from askfirst.data.benchmarks.convert import detokenise
from askfirst.data.benchmarks.origins import ADDRESSES, CHECKSUMS
from askfirst.errors import InputError

PUBLISHED = {
    "sst": (6920, 872, 1821, "em", 2),
    "srl": (6414, 2183, 2201, "nf1", 0),
    "woz": (2536, 830, 1646, "dsem", 0),
    "e2enlg": (6000, 0, 2000, "rouge", 0),
    "rnnlg.rest": (6228, 0, 1039, "rouge", 0),
    "rnnlg.hotel": (6446, 0, 1075, "rouge", 0),
    "rnnlg.tv": (8442, 0, 1407, "rouge", 0),
    "rnnlg.laptop": (7944, 0, 2649, "rouge", 0),
    "general": (0, 175, 252, "rouge", 0),
    "hwu": (8954, 0, 1076, "em", 64),
    **{name: (1500, 300, 450, "em", 15) for name in BENCHMARKS if name.startswith("clinc.")},
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_counts_are_the_published_ones(real_data, name):
    task = load_task(name)
    assert (len(task.train), len(task.dev), len(task.test), task.metric, len(task.labels)) == PUBLISHED[name]
    assert (task.question is None) == (name in {"srl", "general"})
    assert task.is_benchmark


def test_the_standard_tasks_each_ask_one_question_and_answer_with_an_option(real_data):
    tasks = {name.removeprefix("standard."): load_task(name) for name in BENCHMARKS if name.startswith("standard.")}
    fewer = {"cb": (250, 56), "copa": (400, 100), "rte": (1000, 277), "mnli": (1000, 494)}
    assert len(tasks) == 15
    for name, task in tasks.items():
        assert (len(task.train), len(task.test)) == fewer.get(name, (1000, 500))
        options = set(task.question.partition("Option: ")[2].removesuffix(".").split(", "))
        assert {example.answer for example in task.train + task.test} == options
        assert not task.train[0].context.endswith("Answer:")
        assert set(task.source.checksums) == {f"train/{name}.json", f"dev/{name}.json"}


def test_a_folder_of_o_lora_s_is_a_task(tmp_path):
    (folder := tmp_path / "IMDB").mkdir()
    for split, count in (("train", 20), ("test", 4)):
        rows = [{"label": ("Good", "Bad")[n % 2], "sentence": f"Film {n}\nof {split}\n"} for n in range(count)]
        (folder / f"{split}.json").write_text(json.dumps(rows))
    (folder / "labels.json").write_text('["Good", "Bad"]')
    task = load_task(folder)
    assert (task.name, len(task.train), task.test[1].context, task.test[1].answer) == (
        "IMDB",
        20,
        "Film 1\nof test",
        "Bad",
    )
    assert task.question == "Which label does IMDB give this text? Options: Good, Bad."
    assert reload_test(task.source) == task.test
    assert load_task(folder, question="Liked?").question == "Liked?"
    (folder / "labels.json").write_text("{}")
    with pytest.raises(InputError, match="must be a list of labels"):
        load_task(folder)


def test_the_parts_of_hwu_divide_its_intents(real_data):
    parts = [load_task(f"hwu.{number}") for number in range(1, 9)]
    assert [len(part.labels) for part in parts] == [8] * 8
    assert all({example.answer for example in part.test} == set(part.labels) for part in parts)
    assert {label for part in parts for label in part.labels} == set(load_task("hwu").labels)


@pytest.mark.parametrize("name", ["sst", "srl", "woz", "squad", "e2enlg", "clinc.home"])
def test_gold_answers_score_100(real_data, name):
    task = load_task(name)
    examples = task.test[:200] if task.metric == "rouge" else task.test
    assert score(task.metric, [example.answer for example in examples], examples, benchmark=True) == 100


def test_woz_turns_hold_the_change_of_state(real_data):
    task = load_task("woz.en")
    assert task.name == "woz"
    assert [turn.answer for turn in task.train[:3]] == ["food: eritrean;", "food: chinese;", "area: east;"]
    assert task.train[2].context == "area -- I would like the East part of town."
    assert {"None", "; phone, address"} <= {turn.answer for turn in task.train}
    assert len({turn.group for turn in task.test}) == 400


def test_srl_questions_lose_their_blanks_and_keep_every_answer(real_data):
    first = load_task("srl").train[0]
    assert (first.question, first.answer, len(first.answers)) == ("what rows?", "four boat clubs", 5)


def test_detokenising():
    text = "`` It is n't Ann 's , '' he said -LRB- of $ 5 , or .5 % -RRB- ."
    assert detokenise(text) == "It isn't Ann's, he said (of $5, or .5%)."


def test_squad_is_scored_without_its_training_file(real_data, tmp_path):
    (tmp_path / "squad").mkdir()
    shutil.copy(real_data / "squad/dev-v1.1.json", tmp_path / "squad")
    task = load_task("squad1", data_dir=tmp_path)
    assert len(task.split("test")) == 10570
    with pytest.raises(InputError, match=r"train-v1\.1\.json is missing.*squad\.split"):
        task.split("train")


def test_squad_split_shares_no_context_and_says_what_it_is(real_data):
    task = load_task("squad.split")
    assert len(task.train) + len(task.test) == 10570
    assert not {example.context for example in task.train} & {example.context for example in task.test}
    assert "split by article" in task.notes[0]


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(InputError, match=r"Did you mean clinc\.banking"):
        load_task("clinc.bankng")


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A folder laid out as a data folder, with a tiny `sst` whose checksums stand in for the real ones."""
    monkeypatch.delenv("ASKFIRST_DATA", raising=False)
    folder = tmp_path / "published"
    (folder / "sst").mkdir(parents=True)
    for split in ("train", "dev", "test"):
        file, content = f"sst/{split}_binary_sent.csv", f"label,sentence\n1,fine {split}\n0,dull {split}\n".encode()
        (folder / file).write_bytes(content)
        monkeypatch.setitem(CHECKSUMS, file, hashlib.sha256(content).hexdigest())
    return folder


@pytest.fixture
def requests_served(published, monkeypatch):
    paths = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            paths.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=published)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setitem(ADDRESSES, "sst", f"http://127.0.0.1:{server.server_port}/sst/")
        yield paths
        server.shutdown()


def test_files_are_downloaded_once_and_quietly(requests_served, capfd):
    assert [(e.context, e.answer) for e in load_task("sst").test] == [
        ("fine test", "positive"),
        ("dull test", "negative"),
    ]
    load_task("sst")
    assert len(requests_served) == 3
    assert capfd.readouterr() == ("", "")


def test_a_wrong_download_is_refused_and_not_cached(published, requests_served):
    path = published / "sst/train_binary_sent.csv"
    content = path.read_bytes()
    path.write_text("<html>Sign in to this network</html>")
    with pytest.raises(InputError, match="wrong checksum"):
        load_task("sst")
    path.write_bytes(content)
    assert len(load_task("sst").train) == 2


def test_a_file_gone_from_the_server_is_named(published, requests_served):
    (published / "sst/dev_binary_sent.csv").unlink()
    with pytest.raises(InputError, match=r"dev_binary_sent\.csv \(HTTP 404\)"):
        load_task("sst")


def test_with_no_network_the_message_says_which_file_to_put_where(published):
    with pytest.raises(InputError, match=r"Could not download.*sst/train_binary_sent\.csv.*--data-dir"):
        load_task("sst")


def test_a_data_folder_is_checked_and_nothing_is_downloaded(published, requests_served):
    (published / "sst/dev_binary_sent.csv").write_text("label,sentence\n")
    with pytest.raises(InputError, match="wrong checksum"):
        load_task("sst", data_dir=published)
    (published / "sst/dev_binary_sent.csv").unlink()
    with pytest.raises(InputError, match="is missing"):
        load_task("sst", data_dir=published)
    assert requests_served == []


def test_reloading_needs_only_the_test_file(published):
    task = load_task("sst", data_dir=published)
    source = TaskSource.model_validate_json(task.source.model_dump_json())
    (published / "sst/train_binary_sent.csv").unlink()
    assert reload_test(source) == task.test
    (published / "sst/test_binary_sent.csv").unlink()
    assert reload_test(source) is None


def test_file_options_given_with_a_benchmark_are_reported(published):
    task = load_task("sst", data_dir=published, name="reviews", metric="nF1", answer_column="x")
    assert (task.name, task.metric) == ("reviews", "nf1")
    assert "without --answer-column" in task.notes[0]
