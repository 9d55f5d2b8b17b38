"""Whole commands, `aqf-rq-plus` and the default in turn: `python -m benchmarks.stages OUT [STREAM ...]`

Each is timed from the command line's start to its end, so run nothing else meanwhile. The dev split is scored
afterwards, off the clock. Rows go to OUT/stages.jsonl, and one that is there already is not run again.
"""

import json
import shutil
import sys
from pathlib import Path

from askfirst.cli.display import out, table
from askfirst.records.settings import Settings
from benchmarks.commands import Rows, askfirst, mean

METHODS = ("aqf-rq-plus", Settings().method)
STREAMS = {
    "small": ("srl woz sst --limit 1000 --test-limit 500 --epochs 3", (0, 1)),
    "intents": ("clinc.banking clinc.home clinc.travel --limit 300", (0,)),
}


def measure(model: Path, arguments: str, method: str, seed: int) -> dict[str, object]:
    shutil.rmtree(model, ignore_errors=True)
    run = askfirst(
        "learn", model, *arguments.split(), "--base=distilbert/distilgpt2", "--method", method, "--seed", seed
    )
    dev, stages = askfirst("eval", model, "--split=dev", "--test-limit=500").result, run.result["stages"]
    return {
        "hardware": stages[-1]["hardware"],
        "seconds": run.seconds,
        "training_seconds": sum(stage["training_seconds"] for stage in stages),
        "peak_gb": run.peak_gb,
        "epochs": [stage["epochs"] for stage in stages],
        "scores": run.result["scores"],
        "weights_alone": run.result["scores"] | stages[-1]["weights_alone"],
        "dev_weights_alone": dev["scores"] | dev["weights_alone"],
        "recites": {name: share for stage in stages for name, share in stage["copied"].items()},
    }


def main(folder: Path, streams: list[str]) -> None:
    rows = Rows(folder / "stages.jsonl")
    for stream in streams or STREAMS:
        arguments, seeds = STREAMS[stream]
        for seed in seeds:
            shown = []
            for method in METHODS:
                name = f"{stream}-{method}-{seed}"
                row = rows.get(name, measure, folder / name, arguments, method, seed)
                scores = (mean(row[key]) for key in ("scores", "weights_alone", "dev_weights_alone", "recites"))
                shown.append([method, row["seconds"], json.dumps(row["epochs"]), *scores, f"{row['peak_gb']:.2f}"])
            heads = ["Method", "Seconds", "Epochs", "Test", "Weights alone", "The same on dev", "Recites", "GB"]
            out.print(table(heads, shown, f"{stream}, seed {seed}: {shown[1][1] / shown[0][1]:.2f} of the time"))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
