"""`make bench`: each way of training and decoding in turn, in one run. Run nothing else meanwhile."""

import argparse
import json
import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from askfirst.cli.display import out, table
from askfirst.errors import InputError
from benchmarks import decoding, training
from benchmarks.training import BATCH, Job

PARTS = ("training", "length", "decoding")


def alone(work: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    print(f"{work.__name__} {arguments[1:] or ''}", file=sys.stderr)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments, **options).result()


def measure_training(job: Job) -> dict[str, Any]:
    peak = alone(training.matmul_peak, job)
    ways = {
        "authors": alone(training.authors, job, 4, True),
        "authors, our batch": alone(training.authors, job, BATCH, False),
        "paper": alone(training.ours, job, "paper"),
        "fused": alone(training.ours, job, "fused"),
        "default, later stage": alone(training.later_stage, job),
    }
    if find_spec("trl"):
        ways |= {
            "TRL, grouped": alone(training.trl, job, False, False),
            "TRL, packed": alone(training.trl, job, True, False),
            "TRL, our allocator": alone(training.trl, job, True, True),
        }
    for way in ways.values():
        way["ratio"] = way["examples_per_second"] / ways["authors"]["examples_per_second"]
        way["default_ratio"] = ways["default, later stage"]["examples_per_second"] / way["examples_per_second"]
        if "flops" in way:
            way["share_of_peak"] = way.pop("flops") / way["seconds"] / peak
    return {"matmul_peak_gflops": peak / 1e9, "ways": ways}


def show(result: dict[str, Any]) -> None:
    out.print(f"{result['base']} on {result['hardware']}")
    if found := result.get("training"):
        out.print(f"Matmul peak: {found['matmul_peak_gflops']:.0f} GFLOP/s")
        rows = [
            (
                name,
                f"{way['examples_per_second']:.2f}",
                f"{way['ratio']:.2f}×",
                f"{way['default_ratio']:.2f}×",
                f"{way['share_of_peak']:.0%}" if "share_of_peak" in way else "",
                way["peak_gb"],
                way["settings"],
            )
            for name, way in found["ways"].items()
        ]
        out.print(table(["Way", "Examples/s", "To authors", "Default to it", "Of peak", "GB", "Settings"], rows))
    if found := result.get("length"):
        long, short = found["squad.split"], found["sst"]
        out.print(f"Tokens/s: SQuAD {long:.0f}, SST {short:.0f} ({long / short:.0%}); peak {found['peak_gb']:.1f} GB")
    for name, found in result.get("decoding", {}).items():
        plain = ", ".join(f"{rate:.1f} at {size}" for size, rate in found["generate_per_second"].items())
        out.print(f"{name}: {found['per_second']:.1f}/s, {found['ratio']:.2f}× generate at its best ({plain})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--base", default="openai-community/gpt2", help="a model of GPT-2's architecture")
    parser.add_argument("--batches", type=int, default=8, help="timed batches of our size; use 50 or more on a GPU")
    parser.add_argument("--model", type=Path, help="a model that has learned srl, woz and sst; else one is trained")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args()
    os.environ |= {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    job, parts = Job(given.base, given.batches * BATCH, given.device, given.precision), given.only or PARTS
    result: dict[str, Any] = {"base": job.base, "hardware": str(job.hardware), "examples": job.examples}
    if "training" in parts:
        result["training"] = measure_training(job)
    if "length" in parts:
        result["length"] = alone(training.long_against_short, job)
    if "decoding" in parts:
        result["decoding"] = alone(decoding.against_generate, job, given.model)
    if given.json:
        print(json.dumps(result, indent=1))
    else:
        show(result)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"Error: {error}")
