"""The label memory alone on CLINC: its time and memory, its calibration, and how well it spots off-topic texts.

    python -m benchmarks.label_memory [--times 10]

It learns 600 rows of each of the ten domains, and then so many times the rows. Run nothing else meanwhile.
"""

import argparse
import json
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy

from askfirst import Learner, Task, load_task
from askfirst.data import BENCHMARKS
from askfirst.data.benchmarks.download import data_folder, fetch
from benchmarks.speed import alone
from benchmarks.training import peak_gb

DOMAINS = [name for name in BENCHMARKS if name.startswith("clinc.")]
BINS = 15


def learn(path: Path, times: int) -> dict[str, float]:
    """Further copies of a row each end in their own number, so that no text is read only once for all."""
    started, tasks = time.perf_counter(), []
    for name in DOMAINS:
        rows = load_task(name).subset(600, None, 0).train
        copies = [replace(row, context=f"{row.context} {copy}") for copy in range(1, times) for row in rows]
        tasks.append(Task(name, (*rows, *copies)))
    Learner.create(path, method="memory").learn(*tasks)
    return {"rows": 6000 * times, "seconds": time.perf_counter() - started, "peak_gb": peak_gb()}


def quality(path: Path) -> dict[str, float]:
    """Accuracy and expected calibration error on the test split, and familiarity's AUROC against `oos_test`."""
    learner, tests = Learner.open(path), [example for name in DOMAINS for example in load_task(name).test]
    answers = list(learner.ask_many(example.context for example in tests))
    right = numpy.array([found.answer == example.answer for found, example in zip(answers, tests, strict=True)])
    confidence = numpy.array([found.confidence for found in answers])
    gaps = numpy.bincount(numpy.minimum(confidence * BINS, BINS - 1).astype(int), confidence - right)
    off_topic = json.loads(fetch("clinc/data_full.json", data_folder(None)).read_bytes())["oos_test"]
    usual = numpy.array([found.familiarity for found in answers])
    odd = numpy.array([found.familiarity for found in learner.ask_many(text for text, _ in off_topic)])[:, None]
    return {
        "accuracy": right.mean(),
        "calibration_error": abs(gaps).sum() / len(tests),
        "auroc": (odd < usual).mean() + (odd == usual).mean() / 2,
        "on_topic_below_0.05": (usual < 0.05).mean(),
        "off_topic_below_0.05": (odd < 0.05).mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--times", type=int, default=10)
    times = parser.parse_args().times
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(small := alone(learn, Path(scratch, "small"), 1)), flush=True)
        print(json.dumps(alone(quality, Path(scratch, "small"))), flush=True)
        large = alone(learn, Path(scratch, "large"), times)
    print(json.dumps(large | {"ratio": large["seconds"] / small["seconds"]}))


if __name__ == "__main__":
    main()
