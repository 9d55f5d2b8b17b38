"""Each process's peak memory under `learn --shard`, beside one process's: `python -m benchmarks.sharding OUT [N ...]`

The base learns two small tasks by the default method, the second with replay and the anchor.
An idle process has only imported the libraries.
Arguments after `--` go to `learn`. Figures go to OUT/sharding.jsonl, and those that are there are not measured again.
"""

import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import Rows

LEARN = "woz sst --base HuggingFaceTB/SmolLM2-360M-Instruct --limit 16 --test-limit 8 --epochs 2 --no-probes --json"
# Decoding is slow over gloo, and takes little memory, so there is not much of it.
CONFIG = "keep_base = 0\ntop_up_rounds = 0\ngamma = 0.5"
_PEAK = "peak_gb"


def one_process(arguments: list[str]) -> None:
    """The command line, or with no arguments only its imports, and then the peak memory."""
    import askfirst.learner
    import askfirst.lm.language_model
    from askfirst.cli import main

    del askfirst
    sys.argv[1:] = arguments
    try:
        if arguments:
            main()
    finally:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
        print(f"\n{_PEAK} {peak}", file=sys.stderr)


def measure(processes: int, more: list[str]) -> dict[str, object]:
    launcher = f"-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node {processes}".split()
    with TemporaryDirectory() as scratch:
        (config := Path(scratch, "config.toml")).write_text(CONFIG)
        more = [*more, f"--config={config}"]
        learn = (
            ["learn", f"{scratch}/model", *LEARN.split(), *more, *["--shard"] * (processes > 1)] if processes else []
        )
        command = [sys.executable, *launcher * (processes > 1), "-m", "benchmarks.sharding", "process", *learn]
        started, loopback = time.perf_counter(), {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | loopback)
        assert not done.returncode, done.stderr
        seconds = time.perf_counter() - started
    stages = json.loads(done.stdout)["stages"] if processes else []
    return {
        _PEAK: [float(line.split()[1]) for line in done.stderr.splitlines() if line.startswith(_PEAK)],
        "seconds": seconds,
        **{key: [stage[key] for stage in stages] for key in ("training_seconds", "loss", "hardware")},
    }


def main(folder: str, *rest: str) -> None:
    counts, _, more = " ".join(rest).partition("-- ")
    rows = Rows(Path(folder, "sharding.jsonl"))
    idle, one = (rows.get(f"{count} {more}", measure, count, more.split())[_PEAK][0] for count in (0, 1))
    for count in [1, *map(int, counts.split() or (2, 4))]:
        row = rows.get(f"{count} {more}", measure, count, more.split())
        print(row, f"above the idle {idle:.2f} GB: {(max(row[_PEAK]) - idle) / (one - idle):.2f} of one's", flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "process":
        one_process(sys.argv[2:])
    else:
        main(*sys.argv[1:])
