import csv
import re
import runpy
import shlex
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from askfirst import Learner
from askfirst.cli import main
from tests import tiny
from tests.serve.running import Server

ROOT = Path(__file__).parent.parent


def test_the_tutorials_commands_work(base, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text("utf-8"), re.DOTALL))
    # A tiny random model stands in, and cannot be expected to satisfy the guard.
    script = script.replace("distilbert/distilgpt2", shlex.quote(base)).replace(
        "--min-retention 80", "--min-retention 0"
    )
    script = re.sub("(askfirst learn .*)", rf"\1 --encoder {tiny.save_encoder(Path('encoder'))}", script)
    for program, *arguments in map(shlex.split, script.splitlines()):
        if program == "python":
            runpy.run_path(str(ROOT / arguments[0]))
        elif program == "rm":
            Path(arguments[0]).unlink()
        elif program == "curl":
            url, body = next(one for one in arguments if one.startswith("http")), arguments[-1]
            with Server("support") as server:
                status, reply = server.call(urlsplit(url).path, body)
        elif arguments != ["serve", "support"]:
            monkeypatch.setattr(sys, "argv", [program, *arguments])
            with pytest.raises(SystemExit, match=r"^0$"):
                main()

    history = Learner.open("support").history
    assert [task.name for task in history.tasks] == ["tickets", "refunds"]
    assert history.stages[-1].scores["tickets"] is None
    rows = list(csv.DictReader(Path("routed.csv").read_text("utf-8-sig").splitlines()))
    assert (len(rows), rows[7]["id"]) == (40, "007")
    assert {row["answer"] for row in rows} <= set(history.tasks[0].labels)
    assert status == 200 and reply["answer"] in history.tasks[0].labels
    assert Path("served/README.md").exists()
    assert Path("support-report.html").exists()
