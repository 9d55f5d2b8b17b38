"""Time for each example and peak memory, from the second task to the tenth and with ten times the data.

Each stage is a `learn` in a process of its own. Run nothing else meanwhile.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

from askfirst import Learner
from askfirst.data import BENCHMARKS
from benchmarks.speed import alone
from benchmarks.training import peak_gb

TASKS = [name for name in BENCHMARKS if name.startswith("clinc.")]


def stage(path: Path, task: str, limit: int) -> dict[str, object]:
    """`learning_ms` is the training alone. `stage_ms` adds replay and the scoring of every task so far."""
    [record] = Learner.open(path).learn(task, limit=limit).stages
    return {
        "task": task,
        "examples": record.examples,
        "learning_ms": 1000 * record.training_seconds / record.passes,
        "stage_ms": 1000 * record.seconds / record.passes,
        "peak_gb": peak_gb(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base", default="distilbert/distilgpt2")
    parser.add_argument("--method", default="aqf-rq")
    parser.add_argument("--limit", type=int, default=150)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        stream, large = Path(scratch) / "stream", Path(scratch) / "large"
        settings = {"epochs": 2, "gamma": 0.2, "test_limit": 20, "probes": False, "keep_versions": 1}
        Learner.create(stream, base=given.base, method=given.method, **settings)
        stages = [alone(stage, stream, TASKS[0], given.limit)]
        shutil.copytree(stream, large)
        stages += [alone(stage, stream, task, given.limit) for task in TASKS[1:]]
        larger = alone(stage, large, TASKS[1], 10 * given.limit)
    figures = ("learning_ms", "stage_ms", "peak_gb")
    ratios = {
        name: {figure: later[figure] / stages[1][figure] for figure in figures}
        for name, later in (("tenth to second", stages[-1]), ("ten times the data", larger))
    }
    print(json.dumps({"stages": stages, "larger": larger, "ratios": ratios}, indent=1))


if __name__ == "__main__":
    main()
