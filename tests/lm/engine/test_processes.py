"""Several processes give one process's figures, under the default method and with a task that has labels."""

import json
import os

import pytest
import torch
from accelerate import PartialState

from askfirst import Learner
from askfirst.errors import InputError
from askfirst.events import Progress
from askfirst.lm.engine import training
from askfirst.lm.engine.processes import Processes
from tests import tiny
from tests.lm.engine.launching import launched

# 33 examples in batches of 8 leave a last batch of one, so the second process's share of it is empty.
SETTINGS = {
    "epochs": 16,
    "lr": 2e-3,
    "adam_epsilon": 1e-4,
    "lm_weight": 1.0,
    "top_k": 6,
    "top_up_rounds": 1,
    "gamma": 0.5,
}


def on_two_processes(path, files, config):
    learn = ["-m", "askfirst", "learn", path, *files, "--config", config, "--device=cpu", "--precision=fp32", "--json"]
    done = launched(*learn)
    return json.loads(done.stdout)["stages"], done.stderr


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("processes")
    models = {"base": tiny.save_base(folder / "base", spread=0.1), "encoder": tiny.save_encoder(folder / "encoder")}
    settings = SETTINGS | models
    (folder / "config.toml").write_text("\n".join(f"{key} = {json.dumps(value)}" for key, value in settings.items()))
    files = [tiny.write_csv(folder / f"{task.name}.csv", task.train) for task in (tiny.signals(37), tiny.animals(37))]
    alone = Learner.create(folder / "alone", device="cpu", precision="fp32", **settings).learn(*files).stages
    assert alone[0].examples % 8 == 1
    assert alone[1].replay["signals"].kept
    return settings, files, folder / "config.toml", alone


def confidences(path):
    """The probabilities of labels, which the memory has a part in."""
    texts = [example.context for example in tiny.signals().test]
    answers = list(Learner.open(path, precision="fp32").ask_many(texts, task="signals"))
    assert all(one.familiarity is not None for one in answers)
    return {(one.context, one.answer): one.confidence for one in answers}


def assert_same(stages, alone):
    for found, expected in zip(stages, alone, strict=True):
        assert found["loss"] == pytest.approx(expected.loss, abs=1e-4)
        assert found["scores"] == expected.scores
        assert found["replay"] == expected.model_dump()["replay"]
        assert "2 processes" in found["hardware"]


def test_two_processes_train_replay_and_score_as_one(job, tmp_path):
    _, files, config, alone = job
    assert_same(on_two_processes(tmp_path / "model", files, config)[0], alone)
    two, one = (confidences(path) for path in (tmp_path / "model", config.parent / "alone"))
    assert two == pytest.approx(one, abs=1e-3)


def test_a_stage_begun_by_one_process_is_finished_by_two(job, tmp_path, monkeypatch):
    settings, files, config, alone = job
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)

    def interrupt(event):
        if isinstance(event, Progress) and event.done == 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Learner.create(tmp_path / "model", device="cpu", precision="fp32", listener=interrupt, **settings).learn(*files)
    stages, said = on_two_processes(tmp_path / "model", files, config)
    assert said.count("Resuming after step 7") == 1
    assert_same(stages, alone)


SLOW_MAIN = """
import time
from datetime import timedelta

import torch
from askfirst.lm.engine.processes import Processes

processes = Processes.join(lambda: torch.device("cpu"))
torch.distributed.barrier()
torch.distributed.distributed_c10d._set_pg_timeout(timedelta(seconds=0.2))


def save():
    time.sleep(1 if processes.is_main else 0)
    return "saved"


assert processes.on_main(save) == "saved"
save()
processes.all_reduce([total := torch.ones(1)])
assert total == 2
assert processes.map(lambda share: [save() for _ in share], [0, 1]) == ["saved"] * 2
"""


def test_a_slow_main_process_outlasts_the_groups_own_time_limit(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_MAIN)
    launched(tmp_path / "slow.py")


@pytest.mark.parametrize(
    ("device", "environment", "cause"),
    [
        ("cpu", {"WORLD_SIZE": "2"}, "RANK is not set"),
        ("cuda", {"WORLD_SIZE": "2", "RANK": "1"}, "MASTER_ADDR is not set"),
        ("cuda", {"WORLD_SIZE": "2", "RANK": "1", "MASTER_ADDR": "127.0.0.1"}, "LOCAL_RANK"),
        ("cpu", {"WORLD_SIZE": "two", "RANK": "1", "MASTER_ADDR": "127.0.0.1"}, "'two'"),
    ],
)
def test_several_processes_without_a_group_are_refused(monkeypatch, device, environment, cause):
    monkeypatch.setattr(os, "environ", environment)
    monkeypatch.setattr(PartialState, "_shared_state", {})
    with pytest.raises(InputError, match=f"no group of processes to join: .*{cause}.*torchrun"):
        Processes.join(lambda: torch.device(device))
