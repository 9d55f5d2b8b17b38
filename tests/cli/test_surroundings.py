"""Commands amid signals, broken streams, other writers and awkward names."""

import io
import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from rich.console import Console

from askfirst import Learner
from askfirst.cli.display import print_json, table
from askfirst.store.files import writing_output
from tests import tiny

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs signals and /dev/full")

SIGNALLING = """
import os, signal
from itertools import count
from askfirst.cli import main
from askfirst.lm.engine import training

calls, backpropagate = count(1), training.backpropagate

def signalled(*arguments, **options):
    if next(calls) == 2 and os.environ.get("RANK") != "0":
        signal.raise_signal(signal.SIGTERM)
    return backpropagate(*arguments, **options)

training.backpropagate = signalled
main()
"""


@pytest.fixture(scope="module")
def model(base, tmp_path_factory):
    path = tmp_path_factory.mktemp("learned") / "model"
    Learner.create(path, base=base, method="finetune", epochs=1, probes=False).learn(tiny.signals(24))
    return path


@pytest.fixture
def learn(base, tmp_path):
    data = tiny.write_csv(tmp_path / "colours.csv", tiny.colours(16).train)
    return ["learn", str(tmp_path / "model"), data, "--base", base, "--epochs=3", "--no-probes", "--device=cpu"]


@pytest.fixture
def ask(model, tmp_path):
    row = {"text": "big \x1b[2Jred", "\x1b[1msize": 1}
    (tmp_path / "rows.jsonl").write_text(json.dumps(row))
    return ["ask", model, "--input", tmp_path / "rows.jsonl", "--context-column", "text"]


@contextmanager
def broken(kind):
    """A stream that cannot be written to."""
    if kind == "full":
        descriptor = os.open("/dev/full", os.O_WRONLY)
    else:
        reader, descriptor = os.pipe()
        os.close(reader)
    with os.fdopen(descriptor, "w") as stream:
        yield stream


def run(*arguments, **streams):
    return subprocess.run([sys.executable, *map(str, arguments)], text=True, **{"stderr": subprocess.PIPE} | streams)


def strict(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def test_sigterm_writes_a_checkpoint_says_so_and_ends_the_process(askfirst, learn):
    done = run("-c", SIGNALLING, *learn)
    assert done.returncode == -signal.SIGTERM
    assert "Saved a checkpoint after step 2." in done.stderr and "the same command goes on" in done.stderr
    handler = signal.getsignal(signal.SIGTERM)
    assert "Resuming after step 2." in askfirst(*learn).err
    assert signal.getsignal(signal.SIGTERM) == handler


def test_a_signal_to_another_process_makes_the_first_write_the_checkpoint(askfirst, learn, tmp_path, monkeypatch):
    (tmp_path / "signalling.py").write_text(SIGNALLING)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1"]
    assert "Saved a checkpoint after step 2." in run(*launch, tmp_path / "signalling.py", *learn).stderr
    assert "Resuming after step 2." in askfirst(*learn).err


@pytest.mark.parametrize("kind", ["full", "pipe"])
def test_a_broken_standard_error_does_not_end_training(askfirst, learn, monkeypatch, kind):
    with broken(kind) as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        assert "colours" in strict(askfirst(*learn, "--json").out)["scores"]


def test_a_broken_standard_error_leaves_the_exit_status(tmp_path):
    with broken("pipe") as stream:
        assert run("-m", "askfirst", "info", tmp_path, stderr=stream).returncode == 2


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_full_standard_output_is_one_message(model, flags):
    with broken("full") as stream:
        done = run("-m", "askfirst", "info", model, *flags, stdout=stream)
    [line] = done.stderr.splitlines()
    assert done.returncode == 2 and "standard output: No space left" in line


def test_a_reader_that_has_left_needs_no_message():
    with broken("pipe") as stream:
        done = run("-m", "askfirst", "--version", stdout=stream, env=os.environ | {"PYTHONUNBUFFERED": ""})
    assert (done.returncode, done.stderr) == (1, "")


def test_answers_survive_streams_that_were_closed_from_the_start(askfirst, ask, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        patch.setattr(sys, "stderr", None)
        askfirst(*ask)


def test_a_name_too_long_is_one_message_wherever_it_is_given(askfirst, model, ask, learn, tmp_path):
    long = str(tmp_path / ("n" * 300))
    for command in (
        ["info", long],
        ["learn", long, *learn[2:]],
        [*learn[:2], f"{long}.csv"],
        [*ask, "--output", f"{long}.csv"],
        ["ask", model, "--input", f"{long}.csv"],
        ["eval", model, long],
        ["export", model, long],
        ["report", model, "--out", f"{long}.html"],
    ):
        [line] = askfirst(*command, code=2).err.splitlines()
        assert "too long" in line


def test_ask_yields_to_another_writer_of_its_output(askfirst, ask, tmp_path):
    with writing_output(tmp_path / "out.csv") as partial:
        partial.write_text("theirs")
        assert "Another process" in askfirst(*ask, "--output", tmp_path / "out.csv", code=2).err
    assert (tmp_path / "out.csv").read_text() == "theirs"


def test_json_never_holds_infinity_or_nan(askfirst, ask, capsys, monkeypatch):
    fields = {"confidence": float("nan"), "top": [{"confidence": float("inf")}]}
    monkeypatch.setattr("askfirst.cli.answer_file.fields_of", lambda answer: fields)
    row = strict(askfirst(*ask, "--json").out)
    assert (row["confidence"], row["top"]) == (None, [{"confidence": None}])
    assert "Infinity" not in askfirst(*ask).out
    print_json({"loss": -float("inf"), "text": "Infinity"})
    assert strict(capsys.readouterr().out) == {"loss": None, "text": "Infinity"}


def test_a_terminal_gets_no_escape_codes_and_a_pipe_gets_the_row_as_it_is(askfirst, ask, monkeypatch):
    assert askfirst(*ask).out.count("\x1b") == 2
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", terminal)
        askfirst(*ask)
    assert "\x1b" not in terminal.getvalue() and r"big \x1b[2Jred" in terminal.getvalue()


def test_a_stage_s_widest_table_keeps_a_task_s_name_whole_in_80_columns():
    heads = ["Task", "Score", "Weights alone", "Est. retention", "Replayed", "Generated", "Recites"]
    rows = [["clinc.banking", 93.0, 88.7, 94.7, "75 of 75", 98, "6%"], ["(the base's skills)"]]
    Console(file=(shown := io.StringIO()), width=80).print(table(heads, rows))
    assert "clinc.banking" in shown.getvalue()
