"""Processes that divide the weights among them end with one process's figures, and with an ordinary folder."""

import json
import shutil
import socket
import subprocess
from contextlib import ExitStack

import psutil
import pytest
import torch
from safetensors.torch import load_file

from askfirst import InputError, Learner
from askfirst.events import Progress
from askfirst.lm.engine import training
from askfirst.store.folder import ModelFolder
from tests import tiny
from tests.lm.engine.launching import TORCHRUN, launched, on_loopback

# 33 examples in batches of 8 leave a last batch of one, so that some processes have no share of it. With this budget,
# their other shares take unequal numbers of passes.
SETTINGS = {"epochs": 8, "lr": 4e-3, "adam_epsilon": 1e-4, "lm_weight": 1.0, "top_k": 6, "top_up_rounds": 1}
SETTINGS |= {"gamma": 0.5, "token_budget": 32, "min_retention": 0}
CASES = {
    "default": ("gpt2", {}),
    "lora": ("llama", {"lora": 4, "epochs": 3}),
    "paper": ("llama", {"method": "aqf-rq", "objective": "paper", "gradient_checkpointing": True}),
    "base's skills": ("gpt2", {"keep_base": 0.1, "epochs": 2}),
    "padded": ("bloom", {"method": "aqf-rq-plus", "epochs": 2, "probes": False}),
    "no replay": ("gpt2", {"method": "finetune", "epochs": 1}),
}
REPLICATED = {
    "ewc replicated": ("gpt2", {"method": "ewc", "epochs": 2, "probes": False}),
    "lora replicated": ("llama", {"lora": 4, "epochs": 2, "probes": False}),
}
LEARNING = """
import json, sys
from askfirst import InputError, Learner
from askfirst.lm.engine.training import Optimizer

step = Optimizer.step


def checked(self, *arguments, **options):
    held = [(one.shard.values.numel(), one.weight.numel()) for one in self._learning.values()]
    assert not shard or sum(own for own, _ in held) <= 0.55 * sum(whole for _, whole in held)
    step(self, *arguments, **options)


Optimizer.step = checked
for path, files, precision, settings in json.loads(sys.argv[1]):
    opened, shard = Learner.create if settings else Learner.open, "replicated" not in path
    try:
        opened(path, device="cpu", precision=precision, **settings).learn(*files, shard=shard)
    except InputError as error:
        print(error)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sharding")
    (folder / "learning.py").write_text(LEARNING)
    tiny.save_encoder(folder / "encoder")
    for architecture in ("gpt2", "llama", "bloom"):
        tiny.save_base(folder / architecture, architecture, spread=0.1)
    for task in (tiny.signals(37), tiny.animals(37)):
        tiny.write_csv(folder / f"{task.name}.csv", task.train)
    return folder


def files_in(folder):
    return [str(folder / f"{name}.csv") for name in ("signals", "animals")]


def settings_of(case, folder):
    architecture, own = (CASES | REPLICATED)[case]
    return SETTINGS | {"base": str(folder / architecture), "encoder": str(folder / "encoder")} | own


def alone(case, folder):
    if not (path := folder / f"{case} alone").exists():
        Learner.create(path, device="cpu", precision="fp32", **settings_of(case, folder)).learn(*files_in(folder))
    return path


def learned(folder, processes, *jobs):
    return launched(folder / "learning.py", json.dumps(jobs, default=str), processes=processes).stdout


def assert_same(path, expected):
    ours, theirs = (Learner.open(one, precision="fp32") for one in (path, expected))
    for found, wanted in zip(ours.history.stages, theirs.history.stages, strict=True):
        assert found.loss == pytest.approx(wanted.loss, abs=2e-4)
        assert (found.scores, found.replay, found.retention) == (wanted.scores, wanted.replay, wanted.retention)
    asked = [(one.question, one.context) for one in tiny.signals().test + tiny.animals().test]
    for found, wanted in zip(ours.ask_many(asked), theirs.ask_many(asked), strict=True):
        assert (found.answer, found.confidence) == (wanted.answer, pytest.approx(wanted.confidence, abs=2e-3))
    assert sorted(ModelFolder(path).versions[-1].checksums) == sorted(ModelFolder(expected).versions[-1].checksums)


@pytest.fixture(scope="module")
def on_two(folder):
    """One launch serves many cases, since it takes longer than any of them."""
    jobs = [(folder / f"{case} 2", files_in(folder), "fp32", settings_of(case, folder)) for case in CASES | REPLICATED]
    usual = settings_of("default", folder)
    jobs += [(folder / name, files_in(folder), "fp32", usual | {"method": name}) for name in ("ewc", "o-lora", "l2kd")]
    jobs += [
        (folder / f"{case} bf16", files_in(folder), "bf16", settings_of(case, folder)) for case in ("default", "lora")
    ]
    many = [tiny.write_csv(folder / f"task{seed}.csv", tiny.colours(4, seed).train) for seed in range(17)]
    jobs += [(folder / "many", many, "fp32", usual | {"method": "finetune", "epochs": 1, "probes": False})]
    return learned(folder, 2, *jobs)


@pytest.mark.parametrize("case", CASES | REPLICATED)
def test_two_stages_on_two_processes_end_as_on_one(folder, on_two, case):
    assert_same(folder / f"{case} 2", alone(case, folder))
    hardware = Learner.open(folder / f"{case} 2").history.stages[-1].hardware
    assert hardware.endswith("2 processes, sharded" if case in CASES else "2 processes")


@pytest.mark.parametrize("case", ["default", "lora"])
def test_half_precision_learns_alike_and_saves_full_precision(folder, on_two, case):
    half, full = (Learner.open(path).history.stages[0].loss for path in (folder / f"{case} bf16", alone(case, folder)))
    assert half == pytest.approx(full, rel=0.05)
    files = ModelFolder(folder / f"{case} bf16").files().glob("[ma][od][da]*.safetensors")
    assert {tensor.dtype for file in files for tensor in load_file(file).values()} == {torch.float32}


@pytest.mark.parametrize(
    ("method", "part"), [("ewc", "OnlineEWC"), ("o-lora", "OrthogonalAdapters"), ("l2kd", "Distillation")]
)
def test_a_part_that_needs_whole_weights_is_refused_before_any_work(folder, on_two, method, part):
    assert f"{method} cannot be sharded, as its part {part}" in on_two
    assert not Learner.open(folder / method).history.stages


def test_one_call_learns_more_tasks_than_a_block_of_tokens_holds(folder, on_two):
    learner = Learner.open(folder / "many")
    assert len(learner.history.tasks) == 17 and learner.learn(tiny.animals(8)).stages


def test_one_process_has_nothing_to_divide(folder, tmp_path):
    with pytest.raises(InputError, match="torchrun"):
        Learner.create(tmp_path / "model", **settings_of("default", folder)).learn(*files_in(folder), shard=True)


def test_three_processes_finish_what_one_began(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)

    def interrupt(event):
        if isinstance(event, Progress) and event.activity == "learning animals" and event.done == 4:
            raise KeyboardInterrupt

    cases, jobs = ("default", "lora"), []
    for case in cases:
        begun = Learner.create(tmp_path / case, precision="fp32", listener=interrupt, **settings_of(case, folder))
        with pytest.raises(KeyboardInterrupt):
            begun.learn(*files_in(folder))
        jobs += [(tmp_path / case, files_in(folder), "fp32", {})]
        jobs += [(tmp_path / f"{case} 3", files_in(folder), "fp32", settings_of(case, folder))]
    assert not learned(folder, 3, *jobs)
    for case in cases:
        assert_same(tmp_path / case, alone(case, folder))
        assert_same(tmp_path / f"{case} 3", alone(case, folder))


DYING = """
import os, signal
from askfirst.cli import main
from askfirst.lm.engine import training
from askfirst.methods.anchor import Anchor

training.CHECKPOINT_SECONDS, pull = 0, Anchor.after_step


def after_step(self, done, steps):
    if done == 6 and os.environ["RANK"] == os.environ["DYING_RANK"]:
        os.kill(os.getpid(), signal.SIGKILL)
    pull(self, done, steps)


Anchor.after_step = after_step
main()
"""


def on_two_nodes(folder, path, dying_rank):
    """Each node's exit status and messages."""
    settings = settings_of("default", folder)
    (folder / "config.toml").write_text("\n".join(f"{key} = {json.dumps(value)}" for key, value in settings.items()))
    (folder / "dying.py").write_text(DYING)
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = ["--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    learn = [folder / "dying.py", "learn", path, *files_in(folder), "--config", folder / "config.toml", "--shard"]
    options = {"stderr": subprocess.STDOUT, "env": on_loopback() | {"DYING_RANK": dying_rank}}
    with ExitStack() as stack:
        logs = [stack.enter_context((folder / f"node {rank}").open("w")) for rank in range(2)]
        nodes = [
            subprocess.Popen(
                [*TORCHRUN, *meeting, f"--node-rank={rank}", *learn, "--precision=fp32"], stdout=log, **options
            )
            for rank, log in enumerate(logs)
        ]
        for node in nodes:
            stack.callback(end, node)
        statuses = [node.wait(timeout=300) for node in nodes]
    return statuses, [(folder / f"node {rank}").read_text() for rank in range(2)]


def end(node):
    if node.poll() is None:
        for process in (*psutil.Process(node.pid).children(), node):
            process.kill()


def test_a_killed_node_ends_the_other_and_the_stage_resumes_on_two_or_on_one(folder, tmp_path):
    statuses, said = on_two_nodes(folder, path := tmp_path / "model", dying_rank="1")
    assert all(statuses) and "Another process has ended" in said[0]
    assert {file.suffix for file in (path / "unfinished").rglob("*") if file.is_file()} == {".json", ".safetensors"}

    notes = []
    Learner.open(shutil.copytree(path, tmp_path / "one"), precision="fp32", listener=notes.append).learn(
        *files_in(folder)
    )
    statuses, said = on_two_nodes(folder, path, dying_rank="none")
    assert not any(statuses), said
    assert "Resuming after step 5" in said[0] and "Resuming after step 5" in str(notes)
    for finished in (path, tmp_path / "one"):
        assert_same(finished, alone("default", folder))
